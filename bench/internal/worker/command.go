// Package worker runs a contender in a process of its own.
//
// The driver sends a Command as one line on standard input. The worker answers
// "ok START END", two readings of sys.Now around the work, or "error TEXT". The
// Java harness speaks the same lines.
package worker

import (
	"fmt"
	"strings"
)

// Op is what a Command asks for.
type Op string

// The ops. Those that take samples write one for each message to Path, as
// little-endian 32-bit nanoseconds, unless Path is empty. A longer delay counts as the largest value.
const (
	OpenWriter   Op = "writer"   // at Path
	OpenReader   Op = "reader"   // at Path, of a finished queue
	OpenFollower Op = "follower" // at Path, waiting for messages
	Write        Op = "write"    // Count messages at full speed
	Sync         Op = "sync"     // make what was written durable, if the contender can
	Read         Op = "read"     // Count messages; without waiting, there must be no more
	Send         Op = "send"     // a message each Interval; samples run from when it was due until it was written
	Receive      Op = "receive"  // samples run from when a message was due until it was read
	Ping         Op = "ping"     // write, then read; samples are round trips
	Pong         Op = "pong"     // read, then write
	Close        Op = "close"
)

// Command is one request to a worker.
type Command struct {
	Op       Op
	Size     int
	Count    int
	Start    int64 // by sys.Now; the worker spins until then
	Interval int64 // nanoseconds
	EndsOnly bool  // see load.Source.TrustEnds
	Sampled  bool  // on opening: make room for Count samples
	Path     string
}

func (c Command) String() string {
	return fmt.Sprintf("%s %d %d %d %d %t %t\t%s", c.Op, c.Size, c.Count, c.Start, c.Interval, c.EndsOnly, c.Sampled, c.Path)
}

func parseCommand(line string) (c Command, err error) {
	line, c.Path, _ = strings.Cut(line, "\t")
	_, err = fmt.Sscan(line, &c.Op, &c.Size, &c.Count, &c.Start, &c.Interval, &c.EndsOnly, &c.Sampled)
	return c, err
}

// Span is when a worker began and ended its work, by sys.Now.
type Span struct{ Start, End int64 }

// Nanos returns the length of the span.
func (s Span) Nanos() int64 { return s.End - s.Start }
