package main

import (
	"archive/zip"
	"os"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/require"
)

// TestChronicleScripts runs each script beside the queues that Java wrote for the tests of package chronicle.
func TestChronicleScripts(t *testing.T) {
	fixtures, err := zip.OpenReader("../../chronicle/testdata/fixtures.zip")
	require.NoError(t, err)
	t.Cleanup(func() { fixtures.Close() })
	testscript.Run(t, testscript.Params{
		Dir: "testdata/chronicle",
		Setup: func(env *testscript.Env) error {
			env.Setenv("GORACE", noRaceSleep)
			env.Setenv("TZ", "UTC")
			return os.CopyFS(env.WorkDir, fixtures)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": scriptExits},
	})
}
