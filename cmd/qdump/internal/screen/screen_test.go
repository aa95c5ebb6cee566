package screen

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/cmd/qdump/internal/humanize"
)

func TestEscape(t *testing.T) {
	const harmless = "C:\\dir é 世界 \ufffd 👩\u200d🚀"
	assert.Equal(t, harmless, Escape(harmless))
	assert.Equal(t, `\x00\t\r\n\x1b[2J\x7f\xff\xe4\xb8\u009b\u202e\u2028\U000e0041`,
		Escape("\x00\t\r\n\x1b[2J\x7f\xff\xe4\xb8\u009b\u202e\u2028\U000e0041"))
}

func TestTableLinesUpWideAndEscapedText(t *testing.T) {
	assert.Equal(t, "NAME    N\n世界   10\na\\nb  100\nbare\n", Table("lr", [][]string{{"NAME", "N"}, {"世界", "10"}, {"a\nb", "100"}, {"bare"}}))
	assert.Equal(t, "a世", clip("a世界", 4))
	assert.Equal(t, "👩\u200d🚀a", clip("👩\u200d🚀ab", 3))
}

func TestSparkline(t *testing.T) {
	assert.Equal(t, "▁▂▅█", Sparkline([]float64{1e9, 0, 1, 50, 100}, 4))
	assert.Empty(t, Sparkline([]float64{1}, -3))
}

func TestBarFitsItsTerminal(t *testing.T) {
	assert.Equal(t, "job ██░░░░░░  25%  1 MiB of 4 MiB, 4s left", bar("job", humanize.Size, 1<<20, 4<<20, time.Second, 57))
	for columns := range 120 {
		assert.LessOrEqual(t, Width(bar("job", humanize.Size, 9, 0, time.Hour, columns)), columns)
	}
}

func TestProgressGivesWayToText(t *testing.T) {
	t.Setenv("TERM", "xterm")
	keys, device, err := pty.Open()
	require.NoError(t, err)
	defer keys.Close()
	defer device.Close()
	console, shown := NewConsole(device), bufio.NewReader(keys)

	stop := console.Progress("job", humanize.Size, func() (int64, int64) { return 1, 2 })
	text, err := shown.ReadString('%')
	require.NoError(t, err)
	assert.Regexp(t, `^\rjob █+░+  50%$`, text)
	fmt.Fprintln(console, "a note")
	stop()
	text, err = shown.ReadString('\n')
	require.NoError(t, err)
	assert.Contains(t, text, eraseLine+"a note")
}

func TestNoProgressOffATerminal(t *testing.T) {
	f, err := os.Create(filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	defer f.Close()
	defer NewConsole(f).Progress("job", humanize.Size, func() (int64, int64) {
		t.Error("measured for a file")
		return 0, 0
	})()
	time.Sleep(redrawEvery * 3 / 2)
}
