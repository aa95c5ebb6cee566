package tailer_test

import (
	"os/exec"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/internal/store"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/tailer"
)

func TestReadsAreInlined(t *testing.T) {
	testq.SkipIfEmulated(t, "it runs the compiler")
	out, err := exec.CommandContext(t.Context(), "go", "build", "-gcflags=-m", ".").CombinedOutput()
	require.NoError(t, err, "%s", out)
	for _, want := range []string{"can inline (*Tailer).TryNext\n", "can inline (*Tailer).Next\n", "inlining call to store.(*Cursor).Next\n"} {
		assert.Contains(t, string(out), want)
	}
}

func TestMessageHasTheFieldsOfTheStoresMessage(t *testing.T) {
	public, stored := reflect.TypeFor[tailer.Message](), reflect.TypeFor[store.Message]()
	require.Equal(t, stored.NumField(), public.NumField())
	for i := range public.NumField() {
		assert.Equal(t, stored.Field(i).Name, public.Field(i).Name)
		assert.Equal(t, stored.Field(i).Type, public.Field(i).Type)
	}
}
