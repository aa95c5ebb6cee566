package main

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/chronq/chronq/internal/layout"
)

// noRaceSleep spares each process the second that the race detector sleeps at exit.
const noRaceSleep = "atexit_sleep_ms=0"

// TestMain puts the test binary on the PATH as qdump.
func TestMain(m *testing.M) {
	os.Setenv("GORACE", noRaceSleep)
	testscript.Main(m, map[string]func(){"qdump": main})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script",
		Setup: func(env *testscript.Env) error {
			env.Setenv("GORACE", noRaceSleep)
			env.Setenv("TZ", "UTC")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": scriptExits, "write": scriptWrite, "lines": scriptLines, "capture": scriptCapture,
			"compress": scriptCompress, "spoil": scriptSpoil, "newer": scriptNewer,
		},
	})
}

// exits CODE PROGRAM ARG... runs a program that must end with that code.
func scriptExits(ts *testscript.TestScript, _ bool, args []string) {
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
		ts.Fatalf("got %v, want exit status %s", err, args[0])
	}
}

// write FILE TEXT writes text that has Go's escapes.
func scriptWrite(ts *testscript.TestScript, _ bool, args []string) {
	text, err := strconv.Unquote(`"` + strings.ReplaceAll(args[1], `"`, `\"`) + `"`)
	ts.Check(err)
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(text), 0o600))
}

// compress FILE TEXT is write through gzip or, unless the name ends in .gz, zstd.
func scriptCompress(ts *testscript.TestScript, _ bool, args []string) {
	scriptWrite(ts, false, args)
	text := []byte(ts.ReadFile(args[0]))
	var out bytes.Buffer
	var w io.WriteCloser = gzip.NewWriter(&out)
	if !strings.HasSuffix(args[0], ".gz") {
		w, _ = zstd.NewWriter(&out)
	}
	_, err := w.Write(text)
	ts.Check(errors.Join(err, w.Close(), os.WriteFile(ts.MkAbs(args[0]), out.Bytes(), 0o600)))
}

// lines FILE N writes N numbered lines.
func scriptLines(ts *testscript.TestScript, _ bool, args []string) {
	n, err := strconv.Atoi(args[1])
	ts.Check(err)
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(numbered(0, n)), 0o600))
}

// numbered returns the lines "line 0000000" and so on, from first up to next.
func numbered(first, next int) string {
	var text []byte
	for i := first; i < next; i++ {
		text = fmt.Appendf(text, "line %07d\n", i)
	}
	return string(text)
}

// spoil DIR TEXT changes one bit where a segment holds that text.
func scriptSpoil(ts *testscript.TestScript, _ bool, args []string) {
	files, _ := filepath.Glob(filepath.Join(ts.MkAbs(args[0]), "*.cq"))
	for _, file := range files {
		data := []byte(ts.ReadFile(file))
		if i := bytes.Index(data, []byte(args[1])); i >= 0 {
			data[i] ^= 1
			ts.Check(os.WriteFile(file, data, 0o600))
			return
		}
	}
	ts.Fatalf("no segment holds %q", args[1])
}

// capture NAME REGEXP sets a variable to the first group of a match in the last standard output.
func scriptCapture(ts *testscript.TestScript, _ bool, args []string) {
	m := regexp.MustCompile(args[1]).FindStringSubmatch(ts.ReadFile("stdout"))
	if m == nil {
		ts.Fatalf("no match for %s", args[1])
	}
	ts.Setenv(args[0], m[1])
}

// newer DIR rewrites the first segment's header as a later version of the format would have it.
func scriptNewer(ts *testscript.TestScript, _ bool, args []string) {
	files, _ := filepath.Glob(filepath.Join(ts.MkAbs(args[0]), "*.cq"))
	data := []byte(ts.ReadFile(files[0]))
	const versionAt, sumAt = 8, layout.HeaderSize - 4
	data[versionAt]++
	binary.LittleEndian.PutUint32(data[sumAt:], crc32.Checksum(data[:sumAt], crc32.MakeTable(crc32.Castagnoli)))
	ts.Check(os.WriteFile(files[0], data, 0o600))
}
