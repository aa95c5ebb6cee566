package typed

import (
	"context"
	"errors"
	"unsafe"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/stage"
	"github.com/chronq/chronq/tailer"
)

// smallStruct is the size up to which a copy on the stack costs next to nothing.
const smallStruct = 256

// Writer appends values of one type. Make one for each type that an appender is to write. It is safe for concurrent use.
type Writer[T any] struct {
	appender *appender.Appender
	t        *Type[T]
}

// NewWriter describes t to the appender's queue. If the tag means something else there, it returns ErrIncompatible and says what differs.
func NewWriter[T any](a *appender.Appender, t *Type[T]) (*Writer[T], error) {
	if err := t.description.storeIn(a); err != nil {
		return nil, err
	}
	return &Writer[T]{a, t}, nil
}

// Append encodes v straight into the queue's mapping, publishes it and returns its index.
func (w *Writer[T]) Append(v T) (index uint64, err error) {
	if t := w.t; t.fixed != nil && t.fixed.plain && unsafe.Sizeof(v) <= smallStruct {
		// The struct's bytes are its encoding. Append copies and checksums them in one pass, which takes a quarter less time than AppendInPlace.
		msg := struct {
			_, header uint32 // the first puts the header right before a value of any alignment
			v         T
		}{header: t.header, v: v}
		return w.appender.Append(bytesOf(&msg)[HeaderSize:][:HeaderSize+unsafe.Sizeof(v)])
	}
	return w.appender.AppendInPlace(w.t.maxSize(&v), func(window []byte) (int, error) { return w.t.encode(window, &v) })
}

// Sink is what a SinkWriter needs of a *sink.Sink.
type Sink interface {
	Emit(ctx context.Context, msg []byte) error
	InitCheckpoint(ctx context.Context, name string, value []byte) (current []byte, err error)
}

// SinkWriter emits values of one type to a sink, which may be a shared one. It is safe for concurrent use.
type SinkWriter[T any] struct {
	sink Sink
	t    *Type[T]
}

// NewSinkWriter is NewWriter for a sink. It waits, until ctx ends, for the description to reach the sink's queue.
func NewSinkWriter[T any](ctx context.Context, s Sink, t *Type[T]) (*SinkWriter[T], error) {
	err := t.description.store(func(name string, value []byte) ([]byte, error) { return s.InitCheckpoint(ctx, name, value) })
	if err != nil {
		return nil, err
	}
	return &SinkWriter[T]{s, t}, nil
}

// Emit is the sink's Emit for v.
func (w *SinkWriter[T]) Emit(ctx context.Context, v T) (err error) {
	buf := buffers.Get().(*[]byte)
	defer buffers.Put(buf)
	if *buf, err = w.t.Marshal((*buf)[:0], v); err != nil {
		return err
	}
	return w.sink.Emit(ctx, *buf)
}

// Stage is a stage whose inputs and outputs are typed. The zero value is ready: make its writers with [NewStageWriter], then call Run.
type Stage struct {
	outputs []Description
	emit    func(msg []byte) // nil unless a handler is running
	started bool
	buf     []byte
}

// StageWriter emits values of one type from the handlers of a Stage.
type StageWriter[T any] struct {
	stage *Stage
	t     *Type[T]
}

// NewStageWriter adds t to the types that s describes to its output. It panics if s is running.
func NewStageWriter[T any](s *Stage, t *Type[T]) *StageWriter[T] {
	if s.started {
		panic("typed: NewStageWriter was called while the stage was running")
	}
	s.outputs = append(s.outputs, t.description)
	return &StageWriter[T]{s, t}
}

var errNoInput = errors.New("a StageWriter can emit only from a handler of its stage")

// Emit makes v an output of the input that is being handled.
func (w *StageWriter[T]) Emit(v T) (err error) {
	s := w.stage
	if s.emit == nil {
		return errNoInput
	}
	if s.buf, err = w.t.Marshal(s.buf[:0], v); err == nil {
		s.emit(s.buf)
	}
	return err
}

// Run is [stage.Run] with a Reader for a handler. Before it handles any input, it describes the types of its writers to the output.
func (s *Stage) Run(ctx context.Context, inDir, outDir, name string, r *Reader, opts ...stage.Option) error {
	s.started = true
	defer func() { s.started, s.emit = false, nil }()
	describe := stage.WithSetup(func(a *appender.Appender) error {
		for _, d := range s.outputs {
			if err := d.storeIn(a); err != nil {
				return err
			}
		}
		return nil
	})
	return stage.Run(ctx, inDir, outDir, name, func(in tailer.Message, emit func([]byte)) error {
		s.emit = emit
		err := r.Handle(in)
		s.emit = nil
		return err
	}, append([]stage.Option{describe}, opts...)...)
}
