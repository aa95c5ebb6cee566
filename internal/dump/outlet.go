package dump

import (
	"context"
	"time"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/sys"
)

// readerPatience is how long a run that was stopped waits for a pipe's reader to take more.
const readerPatience = time.Second

// outlet writes output, and commits a message once it has really gone out: when
// it is wholly written and, into a pipe, when the reader has taken it too.
type outlet struct {
	Output
	commit  func(core.Position) error // nil without a name
	written int64
	marks   []mark // not yet committed; their ends count from the start of the output
}

// write takes marks whose ends count from the start of p.
func (o *outlet) write(p []byte, marks []mark) error {
	if len(p) == 0 {
		return nil
	}
	if o.commit != nil {
		for _, m := range marks {
			o.marks = append(o.marks, mark{o.written + m.end, m.pos})
		}
	}
	n, err := o.Write(p)
	o.written += int64(n)
	return err
}

// cover records that what has been written accounts for every message through pos.
func (o *outlet) cover(pos core.Position) {
	if o.commit == nil {
		return
	}
	if n := len(o.marks); n > 0 && o.marks[n-1].end == o.written {
		o.marks = o.marks[:n-1]
	}
	o.marks = append(o.marks, mark{o.written, pos})
}

func (o *outlet) owesCommit() bool { return len(o.marks) > 0 }

// settle commits what has gone out so far.
func (o *outlet) settle() error {
	if !o.owesCommit() {
		return nil
	}
	n, end := 0, o.written-o.unread()
	for n < len(o.marks) && o.marks[n].end <= end {
		n++
	}
	if n == 0 {
		return nil
	}
	pos := o.marks[n-1].pos
	o.marks = append(o.marks[:0], o.marks[n:]...)
	return o.commit(pos)
}

// finish waits for the reader to take the rest or go away, and commits what it took.
// Once ctx has ended, it waits only while the reader keeps taking.
func (o *outlet) finish(ctx context.Context) error {
	if !o.owesCommit() {
		return nil
	}
	unread, since := o.unread(), time.Now()
	for pause := time.Millisecond; unread > 0 && (ctx.Err() == nil || time.Since(since) < readerPatience); pause = min(2*pause, 50*time.Millisecond) {
		if sys.AwaitHangUp(o.file, pause) {
			break
		}
		if now := o.unread(); now < unread {
			unread, since = now, time.Now()
		}
	}
	return o.settle()
}
