package contender

import (
	"context"

	"github.com/chronq/chronq/bench/internal/load"
	"github.com/chronq/chronq/sink"
)

// emits writes each message through a Sink.
type emits struct{ sink *sink.Sink }

func openSink(q Queue) (Writer, error) {
	s, err := sink.Open(q.Dir)
	return emits{s}, err
}

func (e emits) Write(src *load.Source, n int) error {
	ctx := context.Background()
	for range n {
		if err := e.sink.Emit(ctx, src.Next()); err != nil {
			return err
		}
	}
	return nil
}

func (e emits) Close() error { return e.sink.Close(context.Background()) }
