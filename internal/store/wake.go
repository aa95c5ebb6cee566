package store

import (
	"errors"
	"io/fs"
	"path/filepath"
	"sync/atomic"

	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/sys"
)

const wakeFile = "wake"

// WakeFile is the shared memory through which an appender wakes sleeping tailers. It holds nothing of lasting worth.
type WakeFile struct {
	Visible WakeWord // for tailers that wait for an append
	Durable WakeWord // for tailers that wait for a sync
	file    *sys.File
}

// OpenWakeFile maps the queue's wake file. Only the appender may create it.
func (d *Dir) OpenWakeFile(create bool) (*WakeFile, error) {
	if d.only != "" {
		return nil, fs.ErrNotExist
	}
	path := filepath.Join(d.Path, wakeFile)
	f, err := sys.OpenWritable(path)
	if create && errors.Is(err, fs.ErrNotExist) {
		f, err = d.Access.Create(path)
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
	return &WakeFile{WakeWord{sys.Word(f.Mem, layout.WakeVisible)}, WakeWord{sys.Word(f.Mem, layout.WakeDurable)}, f}, nil
}

// Stale reports whether the file was deleted or cut short, so that no later appender will use this mapping's words.
func (w *WakeFile) Stale() bool {
	st, err := w.file.Stat()
	return err != nil || st.Deleted || st.Size < layout.WakeFileSize
}

// Holds reports whether the recovered value r is a fault in the wake file.
func (w *WakeFile) Holds(r any) bool { return sys.FaultIn(r, w.file.Mem) }

// Close unmaps the file.
func (w *WakeFile) Close() { w.file.Close() }

// A WakeWord is a futex word. It is odd while a tailer may be asleep, and waking the tailers adds one.
// If its file is cut short it stops working, and tailers wake by their timeouts alone.
type WakeWord struct{ word *uint32 }

// UnsharedWakeWord returns a word on which no tailer sleeps.
func UnsharedWakeWord() WakeWord { return WakeWord{new(uint32)} }

// Armed reports whether a tailer has asked to be woken. The caller guards against faults.
func (w WakeWord) Armed() bool { return atomic.LoadUint32(w.word)&1 != 0 }

// Wake wakes the tailers that sleep on the word, if there are any. Each word has one waker at a time.
func (w WakeWord) Wake() {
	armed := false
	if _ = sys.Guard(func() { armed = w.Armed() }); armed {
		sys.FutexAddOneAndWake(w.word)
	}
}

// arm asks to be woken, and returns the value that the word keeps until then.
func (w WakeWord) arm() (armed uint32, err error) {
	for err == nil {
		if err = sys.Guard(func() { armed = atomic.LoadUint32(w.word) }); err != nil || armed&1 != 0 {
			break
		}
		err = sys.FutexSetLowBit(w.word)
	}
	return armed, err
}

// changed reports whether the word no longer has the value that arm returned.
func (w WakeWord) changed(armed uint32) bool {
	same := false
	_ = sys.Guard(func() { same = atomic.LoadUint32(w.word) == armed })
	return !same
}
