package screen

import (
	"bytes"
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"
)

const (
	enterFull = "\x1b[?1049h\x1b[?25l" // the alternate screen, without a cursor
	leaveFull = "\x1b[?25h\x1b[?1049l"
	ctrlC     = 3
)

// Full is a terminal taken over for a live view.
type Full struct {
	// Quit is closed when the user presses q.
	Quit <-chan struct{}

	in, out *os.File
	saved   *term.State // nil if there is no keyboard
}

// TakeOver clears the terminal out and, if in is a terminal too, listens for keys.
func TakeOver(in, out *os.File) *Full {
	quit := make(chan struct{})
	f := &Full{Quit: quit, in: in, out: out}
	if f.saved, _ = term.MakeRaw(int(in.Fd())); f.saved != nil {
		go listen(in, quit)
	}
	fmt.Fprint(out, enterFull)
	return f
}

func listen(in *os.File, quit chan<- struct{}) {
	defer close(quit)
	self, _ := os.FindProcess(os.Getpid()) // it cannot fail on Unix
	for keys := make([]byte, 64); ; {
		n, err := in.Read(keys)
		if err != nil || bytes.ContainsAny(keys[:n], "qQ") {
			return
		}
		// In raw mode the terminal no longer sends the signal itself.
		if bytes.IndexByte(keys[:n], ctrlC) >= 0 {
			_ = self.Signal(os.Interrupt)
		}
	}
}

// Draw replaces the screen with what view returns for the room there is.
func (f *Full) Draw(view func(columns, rows int) string) error {
	columns, rows := Size(f.out)
	lines := strings.Split(strings.TrimSuffix(view(columns, rows-1), "\n"), "\n")
	frame := "\x1b[H"
	for _, line := range lines[:min(len(lines), rows-1)] {
		frame += clip(line, columns-1) + "\x1b[K\r\n"
	}
	_, err := fmt.Fprintf(f.out, "%s\x1b[J\x1b[%d;1H%s", frame, rows, clip("q quits", columns-1))
	return err
}

// Close gives the terminal back as it was.
func (f *Full) Close() {
	fmt.Fprint(f.out, leaveFull)
	if f.saved != nil {
		_ = term.Restore(int(f.in.Fd()), f.saved)
	}
}
