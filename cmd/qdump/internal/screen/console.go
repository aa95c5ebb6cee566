package screen

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/chronq/chronq/cmd/qdump/internal/humanize"
)

const (
	eraseLine = "\r\x1b[K"
	// A job that ends before the first redraw never shows a bar.
	redrawEvery = 200 * time.Millisecond
)

// IsTerminal reports whether f is a terminal.
func IsTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// CanDraw reports whether f is a terminal that can move its cursor.
func CanDraw(f *os.File) bool { return IsTerminal(f) && os.Getenv("TERM") != "dumb" }

// Size returns the columns and rows of the terminal f, or 80 by 24 if it does not say.
func Size(f *os.File) (columns, rows int) {
	columns, rows, err := term.GetSize(int(f.Fd()))
	if err != nil || columns <= 0 || rows <= 0 {
		return 80, 24
	}
	return columns, rows
}

// Console writes lines of text to a file that may also show a progress bar. It is safe for concurrent use.
type Console struct {
	file     *os.File
	mu       sync.Mutex
	barShown bool
}

// NewConsole returns a Console on f.
func NewConsole(f *os.File) *Console { return &Console{file: f} }

// Write erases the bar, which comes back with the next redraw, and writes p.
func (c *Console) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.barShown {
		c.barShown = false
		fmt.Fprint(c.file, eraseLine)
	}
	return c.file.Write(p)
}

// Progress shows a bar, on a terminal only, until stop is called. It calls
// measure from another goroutine, and writes the amounts with unit.
func (c *Console) Progress(label string, unit func(int64) string, measure func() (done, total int64)) (stop func()) {
	if !CanDraw(c.file) {
		return func() {}
	}
	quit, gone := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(gone)
		start, tick := time.Now(), time.NewTicker(redrawEvery)
		defer tick.Stop()
		for {
			select {
			case <-quit:
				return
			case <-tick.C:
			}
			done, total := measure()
			columns, _ := Size(c.file)
			c.mu.Lock()
			c.barShown = true
			fmt.Fprint(c.file, "\r", bar(label, unit, done, total, time.Since(start), columns-1), "\x1b[K")
			c.mu.Unlock()
		}
	}()
	return func() {
		close(quit)
		<-gone
		_, _ = c.Write(nil)
	}
}

func bar(label string, unit func(int64) string, done, total int64, elapsed time.Duration, columns int) string {
	share := min(1, float64(done)/float64(max(total, 1)))
	figures := fmt.Sprintf("%3d%%  %s of %s", int(share*100), unit(done), unit(total))
	if share > 0 && share < 1 {
		left := time.Duration(float64(elapsed) * (1 - share) / share)
		figures += ", " + humanize.Age(left.Truncate(time.Second)+time.Second) + " left"
	}
	// The figures get a fixed share, so that the bar keeps its length as they change.
	width := min(40, columns-len(label)-46)
	if width < 5 {
		return clip(label+" "+figures, columns)
	}
	full := int(share * float64(width))
	return clip(label+" "+strings.Repeat("█", full)+strings.Repeat("░", width-full)+" "+figures, columns)
}
