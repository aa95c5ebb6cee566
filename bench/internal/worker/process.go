package worker

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/chronq/chronq/bench/internal/sys"
)

// patience is far longer than any command takes, apart from its pacing. A follower that misses a
// message would otherwise wait for ever.
const patience = 2 * time.Minute

// Process is the driver's handle on a worker.
type Process struct {
	cmd     *exec.Cmd
	in      io.WriteCloser
	answers *bufio.Scanner
}

// Start runs cmd as a worker.
func Start(cmd *exec.Cmd) (*Process, error) {
	cmd.Stderr = os.Stderr
	in, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	return &Process{cmd, in, bufio.NewScanner(out)}, cmd.Start()
}

// Do sends c and waits for the answer.
func (p *Process) Do(c Command) (span Span, err error) {
	defer time.AfterFunc(patience+time.Duration(int64(c.Count)*c.Interval), p.Kill).Stop()
	if _, err := fmt.Fprintln(p.in, c); err != nil {
		return span, fmt.Errorf("%s: %w", c.Op, err)
	}
	if !p.answers.Scan() {
		return span, fmt.Errorf("%s: the worker died, or gave no answer in %v", c.Op, patience)
	}
	answer := p.answers.Text()
	if _, err := fmt.Sscanf(answer, "ok %d %d", &span.Start, &span.End); err != nil {
		return span, fmt.Errorf("%s: %s", c.Op, strings.TrimPrefix(answer, "error "))
	}
	return span, nil
}

// Pin gives the worker one processor to stay on or, if not alone, all of them again.
func (p *Process) Pin(alone bool) error { return sys.Pin(p.cmd.Process.Pid, alone) }

// Kill ends the worker at once; Stop must still follow.
func (p *Process) Kill() { _ = p.cmd.Process.Kill() } // it may have ended by itself

// Stop lets the worker finish and waits for it.
func (p *Process) Stop() error { return errors.Join(p.in.Close(), p.cmd.Wait()) }

// Samples reads the nanoseconds that a worker wrote to path.
func Samples(path string) ([]uint32, error) {
	raw, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	samples := make([]uint32, len(raw)/4)
	for i := range samples {
		samples[i] = binary.LittleEndian.Uint32(raw[4*i:])
	}
	return samples, nil
}
