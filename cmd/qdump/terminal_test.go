package main

import (
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/term"

	"github.com/chronq/chronq/internal/testq"
)

// terminal is a qdump with a pseudo-terminal for all three streams.
type terminal struct {
	*process
	keys, device *os.File
	screen       testq.Buffer
	mode         *term.State // before qdump started
}

func startOnTerminal(t *testing.T, args ...string) *terminal {
	keys, device, err := pty.Open()
	require.NoError(t, err)
	t.Cleanup(func() {
		device.Close()
		keys.Close()
	})
	tt := &terminal{keys: keys, device: device}
	tt.mode, err = term.GetState(int(device.Fd()))
	require.NoError(t, err)
	require.NoError(t, pty.Setsize(keys, &pty.Winsize{Rows: 24, Cols: 80}))
	tt.process = startWith(t, func(cmd *exec.Cmd) {
		cmd.Stdin, cmd.Stdout, cmd.Stderr = device, device, device
		cmd.Env = append(os.Environ(), "TERM=xterm")
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	}, args...)
	tt.stdin = keys
	go func() { _, _ = io.Copy(&tt.screen, keys) }()
	return tt
}

func TestTerminalShowsIndexAndTimeAndEscapes(t *testing.T) {
	t.Parallel()
	dir := testq.Dir(t)
	run(t, "plain é\x00\x1b]0;title\a\r\n\xff\u009b\u202e end\x00\u202eevil\x00", "append", dir, "-z")
	const when = `\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{9}`

	text := startOnTerminal(t, dir, "--to", "1")
	waitForText(t, &text.screen, "end\r\n")
	assert.Regexp(t, `^0  `+when+`  plain é\r\n1  `+when+`  \\x1b]0;title\\x07\\r\\n\\xff\\u009b\\u202e end\r\n$`, text.screen.String())

	json := startOnTerminal(t, dir, "-o", "jsonl", "--from", "2")
	waitForText(t, &json.screen, `"text":"\u202eevil"}`)

	hex := startOnTerminal(t, dir, "-o", "hex", "--to", "0")
	waitForText(t, &hex.screen, "|plain ..|")
	assert.Regexp(t, `^0  `+when+`  8 B\r\n00000000  70 6c 61 69 6e 20 c3 a9 `, hex.screen.String())
}

func TestTypedLinesEndWithCtrlDOrCtrlC(t *testing.T) {
	t.Parallel()
	for key, code := range map[string]int{"\x04": 0, "\x03": 130} {
		dir := testq.Dir(t)
		p := startOnTerminal(t, "append", dir, "--batch-timeout", "0")
		waitForText(t, &p.screen, "Ctrl-D ends")
		p.send("typed\n")
		waitForMessages(t, dir, 1)
		p.send(key)
		assert.Equal(t, code, p.wait())
		waitForText(t, &p.screen, "appended 1 message to")
	}
}

func TestTopIsLiveAndGivesTheTerminalBack(t *testing.T) {
	t.Parallel()
	for key, code := range map[string]int{"q": 0, "\x03": 130} {
		dir := testq.Dir(t)
		run(t, "a\n", "append", dir)
		run(t, "", "tailers", "set", dir, "mailer", "start")
		p := startOnTerminal(t, "top", dir, "--interval", "20ms")
		waitForText(t, &p.screen, "q quits")
		run(t, numbered(0, 1233), "append", dir)
		waitForText(t, &p.screen, "1,234 (indexes 0 to 1233)")
		p.send(key)
		assert.Equal(t, code, p.wait())

		waitForText(t, &p.screen, "\x1b[?1049l")
		assert.Regexp(t, `Rate +[1-9][\d,]* messages/s +▁*[▂-█]`, p.screen.String())
		assert.Regexp(t, `mailer +1,234 .*[▂-▇]█`, p.screen.String())
		mode, err := term.GetState(int(p.keys.Fd()))
		require.NoError(t, err)
		assert.Equal(t, p.mode, mode)
	}
}

func TestALongJobShowsABarAndTakesItAway(t *testing.T) {
	t.Parallel()
	dir := testq.Dir(t)
	p := startOnTerminal(t, dir, "--count", "--wait")
	waitForText(t, &p.screen, "reading ░░░")
	testq.Write(t, dir, 0)
	assert.Zero(t, p.wait())
	waitForText(t, &p.screen, "\r\x1b[K0\r\n")
}
