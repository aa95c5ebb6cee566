package dump

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"syscall"

	"github.com/chronq/chronq/cmd/qdump/internal/stream"
)

// ErrClosedPipe reports that the reader of an Output has gone. It is not EPIPE, which a network connection gives too.
var ErrClosedPipe = errors.New("standard output is closed")

// Output is a file for data, which may be a pipe.
type Output struct {
	file   *os.File
	isPipe bool
}

// NewOutput returns an Output on f.
func NewOutput(f *os.File) Output {
	info, err := f.Stat()
	return Output{f, err == nil && info.Mode()&fs.ModeNamedPipe != 0}
}

func (o Output) Write(p []byte) (int, error) {
	n, err := o.file.Write(p)
	if errors.Is(err, syscall.EPIPE) {
		err = ErrClosedPipe
	}
	return n, err
}

// WhileOpen returns a context that ends with ErrClosedPipe when the reader of a pipe goes away,
// which an idle writer would never notice. It leaves a goroutine waiting until then.
func (o Output) WhileOpen(ctx context.Context) context.Context {
	if !o.isPipe {
		return ctx
	}
	ctx, stop := context.WithCancelCause(ctx)
	go func() {
		if stream.AwaitHangUp(o.file, stream.Forever) {
			stop(ErrClosedPipe)
		}
	}()
	return ctx
}

// widen lets formatting go on while the reader works through earlier chunks.
func (o Output) widen() {
	if o.isPipe {
		stream.WidenPipe(o.file)
	}
}

// unread returns how many bytes the reader has yet to take, if that is known.
func (o Output) unread() int64 {
	if !o.isPipe {
		return 0
	}
	return stream.BytesInPipe(o.file)
}
