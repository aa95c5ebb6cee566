package contender

import (
	"github.com/grandecola/bigqueue"

	"github.com/chronq/chronq/bench/internal/load"
)

type bigQueue struct{ *bigqueue.BigQueue }

func openBigQueue(q Queue) (bigQueue, error) {
	// With a limit, it unmaps old arenas in the middle of an Enqueue.
	b, err := bigqueue.NewBigQueue(q.Dir, bigqueue.SetMaxInMemArenas(0))
	return bigQueue{b}, err
}

func openBigQueueWriter(q Queue) (Writer, error) { return openBigQueue(q) }
func openBigQueueReader(q Queue) (Reader, error) { return openBigQueue(q) }

func (b bigQueue) Write(src *load.Source, n int) error {
	for range n {
		if err := b.Enqueue(src.Next()); err != nil {
			return err
		}
	}
	return nil
}

func (b bigQueue) Read(want *load.Source, n int) error {
	for range n {
		msg, err := b.Peek()
		if err != nil {
			return emptyIf(err, bigqueue.ErrEmptyQueue)
		}
		if !want.CheckEnds(msg) && !want.Check(msg) {
			return load.ErrWrong
		}
		if err := b.Dequeue(); err != nil {
			return err
		}
	}
	return nil
}
