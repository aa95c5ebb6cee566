package dump

import (
	"context"
	"time"

	"github.com/chronq/chronq/cmd/qdump/internal/stream"
	"github.com/chronq/chronq/queue"
)

// readerTimeout is how long a run that was stopped waits for a pipe's reader to take more.
const readerTimeout = time.Second

// committer writes output, and commits a message once it has really gone out: when
// it is wholly written and, into a pipe, when the reader has taken it too.
type committer struct {
	Output
	commit  func(queue.Position) error // nil without a name
	written int64
	marks   []mark // not yet committed; their ends count from the start of the output
}

// write takes marks whose ends count from the start of p.
func (c *committer) write(p []byte, marks []mark) error {
	if len(p) == 0 {
		return nil
	}
	if c.commit != nil {
		for _, m := range marks {
			c.marks = append(c.marks, mark{c.written + m.end, m.pos})
		}
	}
	n, err := c.Write(p)
	c.written += int64(n)
	return err
}

// cover records that what has been written accounts for every message through pos.
func (c *committer) cover(pos queue.Position) {
	if c.commit == nil {
		return
	}
	if n := len(c.marks); n > 0 && c.marks[n-1].end == c.written {
		c.marks = c.marks[:n-1]
	}
	c.marks = append(c.marks, mark{c.written, pos})
}

func (c *committer) hasUncommitted() bool { return len(c.marks) > 0 }

// commitDelivered commits what has gone out so far.
func (c *committer) commitDelivered() error {
	if !c.hasUncommitted() {
		return nil
	}
	n, end := 0, c.written-c.unread()
	for n < len(c.marks) && c.marks[n].end <= end {
		n++
	}
	if n == 0 {
		return nil
	}
	pos := c.marks[n-1].pos
	c.marks = append(c.marks[:0], c.marks[n:]...)
	return c.commit(pos)
}

// finish waits for the reader to take the rest or go away, and commits what it took.
// Once ctx has ended, it waits only while the reader keeps taking.
func (c *committer) finish(ctx context.Context) error {
	if !c.hasUncommitted() {
		return nil
	}
	unread, since := c.unread(), time.Now()
	for pause := time.Millisecond; unread > 0 && (ctx.Err() == nil || time.Since(since) < readerTimeout); pause = min(2*pause, 50*time.Millisecond) {
		if stream.AwaitHangUp(c.file, pause) {
			break
		}
		if now := c.unread(); now < unread {
			unread, since = now, time.Now()
		}
	}
	return c.commitDelivered()
}
