package examples_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheReadmeShowsProgramsThatRun(t *testing.T) {
	readme, err := os.ReadFile("../README.md")
	require.NoError(t, err)
	blocks := regexp.MustCompile("(?s)<!-- (\\S+) -->\n```go\n(.*?)```").FindAllStringSubmatch(string(readme), -1)
	require.Len(t, blocks, strings.Count(string(readme), "```go"))
	require.NotEmpty(t, blocks)
	for _, block := range blocks {
		source, err := os.ReadFile(filepath.Join("..", block[1]))
		require.NoError(t, err)
		assert.Contains(t, strings.ReplaceAll(string(source), "\n\t", "\n"), block[2])
	}

	dir := t.TempDir()
	out, err := exec.Command("go", "build", "-o", dir, "./producer", "./consumer").CombinedOutput()
	require.NoError(t, err, "%s", out)
	var printed []byte
	for _, name := range []string{"producer", "producer", "consumer", "consumer"} {
		cmd := exec.Command(filepath.Join(dir, name))
		cmd.Dir = dir
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", out)
		printed = append(printed, out...)
	}
	assert.Equal(t, "0 buy 100\n1 buy 100\n", string(printed))
}
