package chronicle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"time"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/packed"
	"github.com/chronq/chronq/queue"
)

// DefaultImportName is the name of the checkpoint that Import keeps, unless it is given another.
const DefaultImportName = "chronicle-import"

// ErrOtherSource says that the checkpoint of an import does not fit the Chronicle queue that it was given.
var ErrOtherSource = errors.New("the queue was imported from another Chronicle queue")

// ImportOptions changes how Import works. The zero value copies all that is there, and returns.
type ImportOptions struct {
	// Follow goes on copying new messages until the context ends.
	Follow bool
	// From leaves out the messages with a lower Chronicle index. It is also the way past damage.
	From uint64
	// Name is the name of the import's checkpoint. To copy several Chronicle queues into one, give each its own.
	Name string
	// Appender has the options with which the chronq queue is opened.
	Appender []appender.Option
	// Progress, if it is not nil, is told after each append how many messages this call has copied, and of how many.
	Progress func(copied, total uint64)
}

// Imported says what one call of Import did.
type Imported struct {
	Messages uint64
	Tailers  []PlacedTailer // the named tailers that it created or moved, or could not
}

// PlacedTailer says where one of Java's named tailers goes on in the chronq queue.
type PlacedTailer struct {
	Name string
	Next uint64 // a chronq index
	Err  error  // why it could not be placed, such as queue.ErrBadName
}

const (
	// importBatchSize is how many bytes of messages go into one append.
	importBatchSize = 256 << 10
	// placeInterval is how often a following import moves the named tailers.
	placeInterval = time.Second
)

// Import copies the messages of the Chronicle queue in from to the chronq queue in to, which it creates if need be.
// Each message keeps its bytes, and gets the start of its cycle as its time. All that was copied is durable when Import
// returns, even with an error.
//
// Each append carries a checkpoint, so after any stop or crash another call goes on behind the last message that the
// queue has. No message is copied twice or left out.
//
// Each of Java's named tailers becomes a named tailer that reads the same message next. A later call moves it
// forward if Java's has gone further, and never back.
func Import(ctx context.Context, from, to string, opts ImportOptions) (done Imported, err error) {
	r, err := Open(from)
	if err != nil {
		return done, err
	}
	defer r.Close()
	if IsQueue(to) {
		return done, fmt.Errorf("%q is a Chronicle queue: the copy needs a directory of its own", to)
	}
	a, err := appender.Open(to, opts.Appender...)
	if err != nil {
		return done, err
	}
	im := &importer{ImportOptions: opts, reader: r, appender: a, from: from, to: to, placed: map[string]uint64{}, finished: map[uint64]File{}}
	im.Name = cmp.Or(im.Name, DefaultImportName)
	if err = im.resume(); err == nil {
		err = im.copy(ctx)
		err = errors.Join(err, im.placeTailers())
	}
	return im.done, errors.Join(err, a.Close())
}

type importer struct {
	ImportOptions
	reader   *Reader
	appender *appender.Appender
	from, to string

	progress progress
	total    uint64
	done     Imported
	placed   map[string]uint64 // for each of Java's tailers, the Chronicle index at which it was last placed
	finished map[uint64]File   // the files that were copied to their end, by cycle

	batch, value []byte
}

// resume moves the reader behind the last message that was copied.
func (im *importer) resume() error {
	if value, ok := im.appender.Checkpoint(im.Name); ok {
		if !im.progress.parse(value) {
			return fmt.Errorf("%w: the checkpoint %q in %q is not that of an import", queue.ErrUnsupported, im.Name, im.to)
		}
		if err := im.checkSource(); err != nil {
			return err
		}
	}
	next := max(im.progress.next(), im.From)
	im.reader.MoveTo(next)
	if im.Progress != nil {
		s, _ := Info(im.from) // reading meets the same errors
		im.total = s.Count(next, math.MaxUint64)
	}
	return nil
}

// checkSource makes sure that the Chronicle queue is the one that was copied so far. It may have moved, so its path
// cannot tell. It must have the last message that was copied, unless that was deleted together with all before it.
func (im *importer) checkSource() error {
	index := im.progress.next() - 1
	oldest, err := im.reader.dir.openFirst(0)
	if oldest == nil {
		return err
	}
	if oldest.Close(); oldest.first > index {
		return nil
	}
	im.reader.MoveTo(index)
	msg, ok, err := im.reader.TryNext()
	if err != nil && im.From > index {
		return nil
	}
	if err == nil && ok {
		err = im.reader.file.guard(0, func() error {
			ok = msg.Index == index && crc32.ChecksumIEEE(msg.Data) == im.progress.lastChecksum
			return nil
		})
	}
	if err == nil && !ok {
		err = fmt.Errorf("%w: %q does not have the last message that was copied to %q, with index %d", ErrOtherSource, im.from, im.to, index)
	}
	return err
}

// copy appends batch after batch. It returns nil at the end of the queue, unless it follows.
func (im *importer) copy(ctx context.Context) error {
	placed := time.Now()
	for pause := shortestPause; ctx.Err() == nil; {
		before := im.done.Messages
		if err := im.copyBatch(); err != nil {
			return err
		}
		if im.Follow && time.Since(placed) >= placeInterval {
			if err := im.placeTailers(); err != nil {
				return err
			}
			placed = time.Now()
		}
		switch {
		case im.done.Messages > before:
			pause = shortestPause
		case !im.Follow:
			return nil
		default:
			pause = sleep(ctx, pause)
		}
	}
	return ctx.Err()
}

// copyBatch appends the next messages of one cycle, if there are any, together with the checkpoint.
func (im *importer) copyBatch() error {
	r := im.reader
	if len(r.ahead) == 0 {
		if err := r.readAhead(); len(r.ahead) == 0 {
			return err
		}
	}
	first := r.next
	var lastChecksum uint32
	// Nothing is appended after a fault, for the messages that were being copied may be incomplete.
	err := r.file.guard(r.ahead[0].start, func() error {
		var last []byte
		for im.batch = im.batch[:0]; len(im.batch) < importBatchSize; {
			if len(r.ahead) == 0 && (r.scan() != nil || len(r.ahead) == 0) { // the next batch meets the error again
				break
			}
			if size := r.ahead[0].end - r.ahead[0].start; size > queue.MaxMessageSize {
				if r.next > first {
					break
				}
				return fmt.Errorf("the message with index %d in %q is %w for chronq, at %d bytes", r.next, r.file.Path(), queue.ErrTooLarge, size)
			}
			msg, _, _ := r.TryNext()
			im.batch = packed.Append(im.batch, msg.Data)
			last = im.batch[len(im.batch)-len(msg.Data):]
		}
		lastChecksum = crc32.ChecksumIEEE(last)
		return nil
	})
	if err != nil {
		return err
	}
	count, copyFirst := r.next-first, im.appender.NextIndex()
	skipped := im.From > im.progress.next()
	after := im.progress.extended(run{first, r.next, copyFirst, copyFirst + count}, skipped)
	after.lastChecksum = lastChecksum
	im.value = after.append(im.value[:0])
	if _, _, err := im.appender.AppendPackedAt(r.TimeOf(first), im.batch, appender.Checkpoint{Name: im.Name, Value: im.value}); err != nil {
		return err
	}
	im.progress = after
	if im.done.Messages += count; im.Progress != nil {
		im.Progress(im.done.Messages, max(im.total, im.done.Messages))
	}
	return nil
}
