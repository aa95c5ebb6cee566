package contender

import (
	"context"
	"unsafe"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/bench/internal/load"
	"github.com/chronq/chronq/internal/packed"
	"github.com/chronq/chronq/tailer"
)

// Appends writes each message with Append.
type Appends struct{ *appender.Appender }

func appendsWith(opts ...appender.Option) func(Queue) (Writer, error) {
	return func(q Queue) (Writer, error) {
		a, err := appender.Open(q.Dir, opts...)
		return Appends{a}, err
	}
}

func (a Appends) Write(src *load.Source, n int) error {
	for range n {
		if _, err := a.Append(src.Next()); err != nil {
			return err
		}
	}
	return nil
}

// Syncs writes each message with Append and then Sync.
type Syncs struct{ *appender.Appender }

func openSyncing(q Queue) (Writer, error) {
	a, err := appender.Open(q.Dir)
	return Syncs{a}, err
}

func (s Syncs) Write(src *load.Source, n int) error {
	for range n {
		if _, err := s.Append(src.Next()); err != nil {
			return err
		}
		if err := s.Sync(); err != nil {
			return err
		}
	}
	return nil
}

// Batches writes with AppendBatch, as many messages at a time as the window holds.
type Batches struct {
	*appender.Appender
	Largest int // the size of the largest message

	src  *load.Source
	left int
}

func batchesWith(opts ...appender.Option) func(Queue) (Writer, error) {
	return func(q Queue) (Writer, error) {
		a, err := appender.Open(q.Dir, opts...)
		return &Batches{Appender: a, Largest: q.Size}, err
	}
}

func (b *Batches) Write(src *load.Source, n int) error {
	for b.src, b.left = src, n; b.left > 0; {
		_, count, err := b.AppendBatch(4+b.Largest, b)
		if err != nil {
			return err
		}
		b.left -= count
	}
	return nil
}

// WriteMessages implements appender.BatchAppender.
func (b *Batches) WriteMessages(addr unsafe.Pointer, maxBytes, maxMsgs int) uint64 {
	return appender.Pack(b.src.Fill(unsafe.Slice((*byte)(addr), maxBytes), min(b.left, maxMsgs)))
}

// Tries reads with TryNext.
type Tries struct{ *tailer.Tailer }

func (t Tries) Read(want *load.Source, n int) error {
	for range n {
		msg, ok, err := t.TryNext()
		switch {
		case err != nil:
			return err
		case !ok:
			return ErrEmpty
		case !want.CheckEnds(msg.Data) && !want.Check(msg.Data):
			return load.ErrWrong
		}
	}
	return nil
}

// Waits reads with Next.
type Waits struct{ *tailer.Tailer }

func (w Waits) Read(want *load.Source, n int) error {
	ctx := context.Background()
	for range n {
		msg, err := w.Next(ctx)
		if err != nil {
			return err
		}
		if !want.CheckEnds(msg.Data) && !want.Check(msg.Data) {
			return load.ErrWrong
		}
	}
	return nil
}

// wholeBatches reads the first message of a batch as any other, and the rest with RestOfBatch.
type wholeBatches struct {
	Reader
	tailer *tailer.Tailer
}

func openBatchTailer(q Queue) (Reader, error) {
	t, err := tailer.Open(q.Dir)
	if q.Follow {
		return wholeBatches{Waits{t}, t}, err
	}
	return wholeBatches{Tries{t}, t}, err
}

func (b wholeBatches) Read(want *load.Source, n int) error {
	for n > 0 {
		if err := b.Reader.Read(want, 1); err != nil {
			return err
		}
		rest, count := b.tailer.RestOfBatch()
		for msg := range packed.All(rest) {
			if !want.CheckEnds(msg) && !want.Check(msg) {
				return load.ErrWrong
			}
		}
		n -= 1 + count
	}
	return nil
}

func openTailer(q Queue) (Reader, error) {
	t, err := tailer.Open(q.Dir)
	if q.Follow {
		return Waits{t}, err
	}
	return Tries{t}, err
}

func openSpinningTailer(q Queue) (Reader, error) {
	if !q.Follow {
		return openTailer(q)
	}
	t, err := tailer.Open(q.Dir, tailer.BusySpin())
	return Waits{t}, err
}
