package contender

import (
	"errors"
	"os"
	"path/filepath"
	"sync/atomic"
	"unsafe"

	"github.com/edsrzf/mmap-go"

	"github.com/chronq/chronq/bench/internal/load"
	"github.com/chronq/chronq/bench/internal/sys"
)

// A bare record is a word, padded to eight bytes, and then the message: 72 bytes for 64.
const bareHeader = 8

func bareSize(messageSize int) int { return bareHeader + (messageSize+7)&^7 }

// mapping is a whole file in shared memory.
type mapping struct{ mem mmap.MMap }

func createMapping(dir string, size int) (mapping, error) {
	f, err := os.Create(filepath.Join(dir, "bare"))
	if err != nil {
		return mapping{}, err
	}
	defer f.Close()
	if err := sys.Reserve(f, int64(size)); err != nil {
		return mapping{}, err
	}
	mem, err := mmap.Map(f, mmap.RDWR, 0)
	return mapping{mem}, err
}

func openMapping(dir string) (mapping, error) {
	f, err := os.Open(filepath.Join(dir, "bare"))
	if err != nil {
		return mapping{}, err
	}
	defer f.Close()
	mem, err := mmap.Map(f, mmap.RDONLY, 0)
	return mapping{mem}, err
}

func (m *mapping) Close() error { return m.mem.Unmap() }

func word(mem []byte, offset int) *atomic.Uint32 {
	return (*atomic.Uint32)(unsafe.Pointer(&mem[offset]))
}

type bareWriter struct {
	mapping
	offset int
}

func openBareWriter(q Queue) (Writer, error) {
	m, err := createMapping(q.Dir, q.Count*bareSize(q.Size)+bareHeader)
	return &bareWriter{mapping: m}, err
}

func (w *bareWriter) Write(src *load.Source, n int) error {
	mem, offset := w.mem, w.offset
	for range n {
		msg := src.Next()
		copy(mem[offset+bareHeader:], msg)
		word(mem, offset).Store(uint32(len(msg)))
		offset += bareSize(len(msg))
	}
	w.offset = offset
	return nil
}

type bareReader struct {
	mapping
	offset int
	follow bool
}

func openBareReader(q Queue) (Reader, error) {
	m, err := openMapping(q.Dir)
	return &bareReader{mapping: m, follow: q.Follow}, err
}

func (r *bareReader) Read(want *load.Source, n int) error {
	for n > 0 {
		size := int(word(r.mem, r.offset).Load())
		if size == 0 {
			if r.follow {
				continue
			}
			return ErrEmpty
		}
		if msg := r.mem[r.offset+bareHeader:][:size]; !want.CheckEnds(msg) && !want.Check(msg) {
			return load.ErrWrong
		}
		r.offset += bareSize(size)
		n--
	}
	return nil
}

// slot is one bare record whose word counts the messages that it has held. It
// works only where the writer waits for an answer to each.
type slot struct {
	mapping
	size  int
	count uint32
}

func openSlotWriter(q Queue) (Writer, error) {
	m, err := createMapping(q.Dir, bareSize(q.Size))
	return &slot{mapping: m}, err
}

func openSlotReader(q Queue) (Reader, error) {
	if !q.Follow {
		return nil, errors.New("a slot can only be followed")
	}
	m, err := openMapping(q.Dir)
	return &slot{mapping: m, size: q.Size}, err
}

func (s *slot) Write(src *load.Source, n int) error {
	for range n {
		copy(s.mem[bareHeader:], src.Next())
		s.count++
		word(s.mem, 0).Store(s.count)
	}
	return nil
}

func (s *slot) Read(want *load.Source, n int) error {
	for range n {
		for word(s.mem, 0).Load() == s.count {
		}
		s.count++
		if msg := s.mem[bareHeader:][:s.size]; !want.CheckEnds(msg) && !want.Check(msg) {
			return load.ErrWrong
		}
	}
	return nil
}

type emptyWriter struct{}

func (emptyWriter) Write(*load.Source, int) error { return nil }
func (emptyWriter) Close() error                  { return nil }
