package checks

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A guide's sh blocks run in order in one bash -e. It starts in a directory that
// holds only a go.mod that requires chronq, with qdump on its PATH. A comment on
// the line before a block changes what is done with it:
//
//	<!-- file: PATH -->       the block is written to PATH
//	<!-- not run: REASON -->  the block is skipped
//	<!-- prints -->           the output so far must contain each of the block's lines

// block is a fenced block of a guide.
type block struct {
	line              int
	comment, language string
	text              string
}

var fenced = regexp.MustCompile("(?ms)^(?: *<!-- ([^\n]*?) -->\n+)?( *)```([a-z]*)[^\n]*\n(.*?)^ *```$")

func parseBlocks(page string) (blocks []block) {
	for _, at := range fenced.FindAllStringSubmatchIndex(page, -1) {
		m := fenced.FindStringSubmatch(page[at[0]:at[1]])
		var text strings.Builder
		for line := range strings.Lines(m[4]) {
			text.WriteString(strings.TrimPrefix(line, m[2])) // a block in a list is indented
		}
		blocks = append(blocks, block{1 + strings.Count(page[:at[0]], "\n"), m[1], m[3], text.String()})
	}
	return blocks
}

// script turns blocks into a bash script. It keeps a copy of each file to write in the
// directory aside, and at each "prints" block saves the output so far there.
func script(blocks []block, aside string) (string, error) {
	var b strings.Builder
	commands := 0
	for _, block := range blocks {
		saved := filepath.Join(aside, fmt.Sprint(block.line))
		fmt.Fprintf(&b, "echo %d >%q\n", block.line, filepath.Join(aside, "reached"))
		switch path, isFile := strings.CutPrefix(block.comment, "file: "); {
		case isFile:
			if err := os.WriteFile(saved, []byte(block.text), 0o600); err != nil {
				return "", err
			}
			fmt.Fprintf(&b, "mkdir -p %q; cat %q >%q\n", filepath.Dir(path), saved, path)
		case block.comment == "prints":
			fmt.Fprintf(&b, "cp %q %q\n", filepath.Join(aside, "output"), saved)
		case strings.HasPrefix(block.comment, "not run: "):
		case block.comment != "":
			return "", fmt.Errorf("line %d: unknown comment %q", block.line, block.comment)
		case block.language == "sh":
			b.WriteString(block.text)
			commands++
		case block.language == "go":
			return "", fmt.Errorf("line %d: Go code must be written to a file, or say why it is not run", block.line)
		}
	}
	if commands == 0 {
		return "", errors.New("the guide runs nothing")
	}
	fmt.Fprintf(&b, "echo end >%q\n", filepath.Join(aside, "reached"))
	return b.String(), nil
}

// runGuide runs a page in dir, with bin first on the PATH.
func runGuide(t *testing.T, page, dir, bin string) error {
	blocks, aside := parseBlocks(page), t.TempDir()
	text, err := script(blocks, aside)
	if err != nil {
		return err
	}
	output, err := os.Create(filepath.Join(aside, "output"))
	require.NoError(t, err)
	defer output.Close()

	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, "bash", "-e", "-c", text)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, output, output
	cmd.Env = append(cmd.Environ(), "PATH="+bin+string(os.PathListSeparator)+os.Getenv("PATH"))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	require.NoError(t, cmd.Start())
	err = cmd.Wait()
	_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // ends what the guide left in the background, if anything

	read := func(name string) string {
		b, _ := os.ReadFile(filepath.Join(aside, name)) // a missing file fails the checks below
		return string(b)
	}
	if reached := strings.TrimSpace(read("reached")); err != nil || reached != "end" {
		return errors.Join(fmt.Errorf("stopped at line %s, having printed:\n%s", reached, read("output")), err)
	}
	for _, block := range blocks {
		if block.comment != "prints" {
			continue
		}
		got := read(fmt.Sprint(block.line))
		for want := range strings.Lines(block.text) {
			if want = strings.TrimSpace(want); !strings.Contains(got, want) {
				return fmt.Errorf("line %d: %q is not in the output so far:\n%s", block.line, want, got)
			}
		}
	}
	return nil
}

// newModule returns a directory with a module that uses this copy of chronq. It
// starts from chronq's own requirements, so that nothing has to be downloaded.
func newModule(t *testing.T) string {
	dir := t.TempDir()
	chronq, err := filepath.Abs(root)
	require.NoError(t, err)
	for _, name := range []string{"go.mod", "go.sum"} {
		text, err := os.ReadFile(filepath.Join(root, name))
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), text, 0o600))
	}
	goTool(t, nil, "mod", "edit", "-module", "guide", "-require", module+"@v0.0.0", "-replace", module+"="+chronq, filepath.Join(dir, "go.mod"))
	return dir
}

func TestGuides(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds and runs programs")
	}
	guides, err := filepath.Glob(filepath.Join(root, "docs", "guides", "*.md"))
	require.NoError(t, err)
	bin := t.TempDir()
	goTool(t, nil, "build", "-o", bin, "./cmd/qdump")
	for _, path := range guides {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".md"), func(t *testing.T) {
			page, err := os.ReadFile(path)
			require.NoError(t, err)
			if err := runGuide(t, string(page), newModule(t), bin); err != nil {
				t.Fatal(err)
			}
		})
	}
}

func TestABrokenGuideFails(t *testing.T) {
	for page, want := range map[string]string{
		"<!-- file: a/b -->\n~text\nhi\n~\n~sh\nx=a/b\n~\n1. Then:\n   ~sh\n   cat $x\n   ~\n<!-- prints -->\n~text\nhi\n~\n": "",
		"<!-- not run: it fails -->\n~sh\nfalse\n~\n~sh\ntrue\n~\n":                                                           "",

		"~sh\ntrue\n~\n~sh\nfalse\ntrue\n~\n":                            "stopped at line 4",
		"~sh\nexit 0\n~\n~sh\ntrue\n~\n":                                 "stopped at line 1",
		"~sh\necho a\n~\n<!-- prints -->\n~text\nb\n~\n~sh\necho b\n~\n": `"b" is not in the output`,
		"<!-- skip -->\n~sh\ntrue\n~\n":                                  "unknown comment",
		"~go\npackage main\n~\n":                                         "Go code must be written to a file",
		"~text\nwords\n~\n":                                              "runs nothing",
	} {
		err := runGuide(t, strings.ReplaceAll(page, "~", "```"), t.TempDir(), t.TempDir())
		if want == "" {
			assert.NoError(t, err, page)
		} else {
			assert.ErrorContains(t, err, want, page)
		}
	}
}
