package worker

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strings"

	"github.com/chronq/chronq/bench/internal/contender"
	"github.com/chronq/chronq/bench/internal/load"
	"github.com/chronq/chronq/bench/internal/sys"
)

// Serve answers commands for a Go contender until in ends.
func Serve(c contender.Contender, in io.Reader, out io.Writer) error {
	s := server{contender: c}
	lines := bufio.NewScanner(in)
	for lines.Scan() {
		span, err := s.answer(lines.Text())
		if err != nil {
			fmt.Fprintln(out, "error", strings.ReplaceAll(err.Error(), "\n", "; "))
		} else {
			fmt.Fprintln(out, "ok", span.Start, span.End)
		}
	}
	return errors.Join(lines.Err(), s.close())
}

type server struct {
	contender contender.Contender
	writer    contender.Writer
	reader    contender.Reader
	follow    bool
	src, want *load.Source
	samples   []byte
}

func (s *server) answer(line string) (Span, error) {
	c, err := parseCommand(line)
	if err != nil {
		return Span{}, err
	}
	sys.SpinUntil(c.Start)
	span := Span{Start: sys.Now()}
	err = s.do(c)
	span.End = sys.Now()
	if err == nil {
		err = s.finish(c)
	}
	return span, err
}

func (s *server) do(c Command) error {
	switch c.Op {
	case OpenWriter, OpenReader, OpenFollower:
		return s.open(c)
	case Write:
		return s.writer.Write(s.src, c.Count)
	case Sync:
		if w, ok := s.writer.(interface{ Sync() error }); ok {
			return w.Sync()
		}
		return nil
	case Read:
		return s.reader.Read(s.want, c.Count)
	case Send, Receive:
		return s.pace(c)
	case Ping, Pong:
		return s.bounce(c)
	case Close:
		return s.close()
	}
	return fmt.Errorf("unknown op %q", c.Op)
}

// finish does what is left of a command once the clock has stopped.
func (s *server) finish(c Command) error {
	switch {
	case c.Path != "" && (c.Op == Send || c.Op == Receive || c.Op == Ping):
		return os.WriteFile(c.Path, s.samples[:4*c.Count], 0o600)
	case c.Op == Read && !s.follow && !errors.Is(s.reader.Read(s.want, 1), contender.ErrEmpty):
		return fmt.Errorf("more than %d messages", c.Count)
	}
	return nil
}

func (s *server) open(c Command) error {
	if c.Sampled && len(s.samples) < 4*c.Count {
		s.samples = make([]byte, 4*c.Count)
		for i := range s.samples { // so that no sample waits for a page fault
			s.samples[i] = 1
		}
	}
	q := contender.Queue{Dir: c.Path, Size: c.Size, Count: c.Count, Follow: c.Op == OpenFollower}
	src := load.Fixed(c.Size)
	if c.EndsOnly {
		src.TrustEnds()
	}
	if c.Op == OpenWriter {
		w, err := s.contender.Writer(q)
		if err == nil {
			s.writer, s.src = w, src
		}
		return err
	}
	r, err := s.contender.Reader(q)
	if err == nil {
		s.reader, s.want, s.follow = r, src, q.Follow
	}
	return err
}

// pace measures from when each message was due, so a stall counts against all that it delays.
func (s *server) pace(c Command) (err error) {
	sending := c.Op == Send
	for i := 0; i < c.Count && err == nil; i++ {
		due := c.Start + int64(i)*c.Interval
		if sending {
			sys.SpinUntil(due)
			err = s.writer.Write(s.src, 1)
		} else {
			err = s.reader.Read(s.want, 1)
		}
		s.sample(i, due)
	}
	return err
}

func (s *server) bounce(c Command) error {
	if c.Op == Pong {
		for range c.Count {
			if err := s.reader.Read(s.want, 1); err != nil {
				return err
			}
			if err := s.writer.Write(s.src, 1); err != nil {
				return err
			}
		}
		return nil
	}
	for i := range c.Count {
		sent := sys.Now()
		if err := s.writer.Write(s.src, 1); err != nil {
			return err
		}
		if err := s.reader.Read(s.want, 1); err != nil {
			return err
		}
		s.sample(i, sent)
	}
	return nil
}

func (s *server) sample(i int, since int64) {
	binary.LittleEndian.PutUint32(s.samples[4*i:], uint32(min(sys.Now()-since, math.MaxUint32)))
}

func (s *server) close() (err error) {
	if s.reader != nil {
		err = s.reader.Close()
	}
	if s.writer != nil {
		err = errors.Join(err, s.writer.Close())
	}
	s.reader, s.writer = nil, nil
	return err
}
