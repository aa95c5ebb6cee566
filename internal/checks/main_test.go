package checks

import (
	"io/fs"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	module = "github.com/chronq/chronq"
	root   = "../.."
)

// projectFiles returns the paths of the files with that extension, outside testdata.
func projectFiles(t *testing.T, extension string) (paths []string) {
	require.NoError(t, filepath.WalkDir(root, func(path string, e fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case e.IsDir() && path != root && (strings.HasPrefix(e.Name(), ".") || e.Name() == "testdata" || e.Name() == "dist"):
			return fs.SkipDir
		case filepath.Ext(path) == extension:
			paths = append(paths, path)
		}
		return nil
	}))
	return paths
}

// goTool runs the go command in the project's root, and returns its output.
func goTool(t *testing.T, env []string, args ...string) string {
	// go test reuses a result until a file that the test has looked at changes. It cannot see what a child process reads.
	projectFiles(t, ".go")

	var complaint strings.Builder
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir, cmd.Stderr = root, &complaint
	cmd.Env = append(cmd.Environ(), env...)
	out, err := cmd.Output()
	require.NoError(t, err, complaint.String())
	return string(out)
}
