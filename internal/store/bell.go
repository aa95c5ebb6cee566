package store

import (
	"errors"
	"io/fs"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/sys"
)

const wakeFile = "wake"

// Bells is the shared memory through which an appender wakes sleeping tailers. It holds nothing of lasting worth.
type Bells struct {
	Visible, Durable Bell
	file             *sys.File
}

// OpenBells maps the queue's wake file. Only the appender may create it.
func (d *Dir) OpenBells(create bool) (*Bells, error) {
	if d.only != "" {
		return nil, fs.ErrNotExist
	}
	path := filepath.Join(d.Path, wakeFile)
	f, err := sys.OpenWritable(path)
	if create && errors.Is(err, fs.ErrNotExist) {
		f, err = sys.Create(path, d.Mode)
	}
	if err != nil {
		return nil, err
	}
	if create {
		err = f.Reserve(0, layout.WakeFileSize)
	}
	if err == nil {
		err = f.Map(layout.WakeFileSize, true)
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return &Bells{Bell{sys.Word(f.Mem, layout.WakeVisible)}, Bell{sys.Word(f.Mem, layout.WakeDurable)}, f}, nil
}

// Stale reports whether the file was deleted or cut, so that no later appender will ring these bells.
func (b *Bells) Stale() bool {
	st, err := b.file.Stat()
	return err != nil || st.Deleted || st.Size < layout.WakeFileSize
}

// Holds reports whether the recovered value r is a fault in the wake file.
func (b *Bells) Holds(r any) bool { return sys.FaultIn(r, b.file.Mem) }

// Close unmaps the bells.
func (b *Bells) Close() { b.file.Close() }

// A Bell is a futex word. It is odd while a tailer may be asleep, and ringing adds one.
// If its file is cut, it stops working, and tailers are left with their timeouts.
type Bell struct{ word *uint32 }

// MuteBell returns a bell that nobody else can hear.
func MuteBell() Bell { return Bell{new(uint32)} }

// Armed reports whether a tailer wants the bell rung. The caller guards against faults.
func (b Bell) Armed() bool { return atomic.LoadUint32(b.word)&1 != 0 }

// Ring wakes the tailers that sleep on the bell, if there are any.
func (b Bell) Ring() {
	_ = sys.Guard(func() {
		if v := atomic.LoadUint32(b.word); v&1 != 0 && atomic.CompareAndSwapUint32(b.word, v, v+1) {
			sys.FutexWake(b.word)
		}
	})
}

// Arm asks for the bell to be rung. The tailer must then look at the queue once more before it calls Sleep.
func (b Bell) Arm() (ticket uint32, err error) {
	err = sys.Guard(func() { ticket = atomic.OrUint32(b.word, 1) | 1 })
	return ticket, err
}

// Sleep waits until the bell has been rung since Arm, but may return early. It reports whether it timed out.
func (b Bell) Sleep(ticket uint32, timeout time.Duration) (timedOut bool) {
	return sys.FutexWait(b.word, ticket, timeout)
}
