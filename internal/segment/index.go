package segment

import (
	"sync"
	"sync/atomic"

	"github.com/chronq/chronq/internal/layout"
)

// indexWriter collects index entries in memory, so that a background goroutine can write them.
// Each sync write-protects the index's pages, and an append that wrote there would take the page fault.
type indexWriter struct {
	due  int          // a frame that starts at this offset or later needs an entry
	last atomic.Int64 // the offset of the last frame that got one

	mu      sync.Mutex // guards pending
	pending []layout.Place

	writing  sync.Mutex // guards the rest
	taken    []layout.Place
	encoded  []byte
	unsynced bool // entries were written since the last sync
}

// allocate makes room for the entries of 32 MiB, so that appends seldom have to.
func (x *indexWriter) allocate() {
	x.pending, x.taken = make([]layout.Place, 0, 512), make([]layout.Place, 0, 512)
}

func (x *indexWriter) free() {
	x.writing.Lock()
	defer x.writing.Unlock()
	x.mu.Lock()
	defer x.mu.Unlock()
	x.pending, x.taken, x.encoded = nil, nil, nil
}

// EntryDue returns the offset from which the next frame needs an index entry.
func (w *Writer) EntryDue() int { return w.index.due }

// AddIndexEntry notes the published frame that starts at p for the index, if it needs an entry.
func (w *Writer) AddIndexEntry(p layout.Place) {
	if x := &w.index; p.Offset >= x.due {
		x.due = roundUp(p.Offset+1, layout.Stride)
		x.last.Store(int64(p.Offset))
		x.mu.Lock()
		x.pending = append(x.pending, p)
		x.mu.Unlock()
	}
}

// WriteIndex writes the entries that AddIndexEntry has noted. After an error, the next call tries them again.
func (w *Writer) WriteIndex() error {
	w.mappingMu.RLock()
	defer w.mappingMu.RUnlock()
	x := &w.index
	x.writing.Lock()
	defer x.writing.Unlock()
	x.mu.Lock()
	x.taken, x.pending = append(x.taken, x.pending...), x.pending[:0]
	x.mu.Unlock()
	if len(x.taken) == 0 || w.closed {
		return nil
	}
	first := x.taken[0].Offset / layout.Stride
	x.encoded = x.encoded[:0]
	for _, p := range x.taken {
		blank := (p.Offset/layout.Stride-first)*layout.EntrySize - len(x.encoded) // no frame starts in those strides
		entry := w.EncodeEntry(p)
		x.encoded = append(append(x.encoded, make([]byte, blank)...), entry[:]...)
	}
	if err := w.WriteAt(x.encoded, layout.EntryOffset(first)); err != nil {
		return err
	}
	x.taken, x.unsynced = x.taken[:0], true
	return nil
}

// takeUnsynced reports whether entries were written since the last call.
func (x *indexWriter) takeUnsynced() bool {
	x.writing.Lock()
	defer x.writing.Unlock()
	unsynced := x.unsynced
	x.unsynced = false
	return unsynced
}
