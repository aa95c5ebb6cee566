package dump

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/internal/packed"
)

func TestAppendUnpacked(t *testing.T) {
	for _, end := range []string{"", "\n", "\x00"} {
		var msgs []byte
		want := ">"
		for n := range 40 {
			msg := strings.Repeat(string(rune('A'+n)), n*7%20)
			msgs, want = packed.Append(msgs, []byte(msg)), want+msg+end
			got, count := appendUnpacked([]byte(">"), msgs, end)
			require.Equal(t, want, string(got))
			require.Equal(t, n+1, count)
			_, count = appendUnpacked(nil, msgs[:len(msgs)-1], end)
			require.Equal(t, -1, count)
		}
	}
}
