package contender

import (
	"github.com/tidwall/wal"

	"github.com/chronq/chronq/bench/internal/load"
)

type walLog struct {
	log  *wal.Log
	last uint64 // written or read; its indexes start at 1
}

func openWAL(q Queue) (*walLog, error) {
	log, err := wal.Open(q.Dir, &wal.Options{NoSync: true, NoCopy: true})
	return &walLog{log: log}, err
}

func openWALWriter(q Queue) (Writer, error) { return openWAL(q) }

func openWALReader(q Queue) (Reader, error) {
	// Open reads the newest segment into memory, which for a short log is all the
	// work of reading. So the first Read opens the log, on the clock.
	return &walReader{queue: q}, nil
}

func (w *walLog) Write(src *load.Source, n int) error {
	for range n {
		w.last++
		if err := w.log.Write(w.last, src.Next()); err != nil {
			return err
		}
	}
	return nil
}

func (w *walLog) Close() error { return w.log.Close() }

type walReader struct {
	queue Queue
	*walLog
}

func (r *walReader) Read(want *load.Source, n int) error {
	if r.walLog == nil {
		w, err := openWAL(r.queue)
		if err != nil {
			return err
		}
		r.walLog = w
	}
	for range n {
		r.last++
		msg, err := r.log.Read(r.last)
		if err != nil {
			return emptyIf(err, wal.ErrNotFound)
		}
		if !want.CheckEnds(msg) && !want.Check(msg) {
			return load.ErrWrong
		}
	}
	return nil
}

func (r *walReader) Close() error {
	if r.walLog == nil {
		return nil
	}
	return r.log.Close()
}
