package stage

import (
	"fmt"
	"sync"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/packed"
	"github.com/chronq/chronq/queue"
)

// largeBatch is the size above which the outputs of one input get an append of their own, and their memory is not kept for long.
const largeBatch = 16 * batchBytes

// output collects what the handler emits, and publishes it with the stage's place.
type output struct {
	appender *appender.Appender
	ready    bool // start has been called

	// Only the handler's goroutine uses these.
	batch    []byte // messages behind their lengths
	complete int    // how many bytes of batch belong to inputs whose handler has returned
	handled  place  // after the last of those inputs
	handling bool
	tooLarge error // why emit refused a message of the current input

	// mu keeps the checkpoints in order, since the background goroutine writes one for inputs that had no output.
	mu         sync.Mutex
	checkpoint [1]appender.Checkpoint
	published  place // what the checkpoint says
	answered   place // all outputs before it are published; ahead of published if the last inputs had none
	failure    error
}

// start sets the name of the checkpoint, and the place that it holds now.
func (o *output) start(name string, at place) {
	o.checkpoint[0] = appender.Checkpoint{Name: name, Value: make([]byte, placeSize)}
	o.handled, o.answered, o.published, o.ready = at, at, at, true
}

// begin starts on the outputs of one input.
func (o *output) begin() { o.handling = true }

func (o *output) emit(msg []byte) {
	switch {
	case !o.handling:
		panic("stage: emit was called after its handler had returned")
	case o.tooLarge != nil:
	case len(msg) > queue.MaxMessageSize:
		o.tooLarge = fmt.Errorf("an output of %d bytes is %w: the limit is %d", len(msg), queue.ErrTooLarge, queue.MaxMessageSize)
	case len(o.batch)-o.complete+packed.PrefixSize+len(msg) > queue.MaxBatchSize:
		o.tooLarge = fmt.Errorf("its outputs together are %w: the limit is %d bytes", queue.ErrTooLarge, queue.MaxBatchSize)
	default:
		o.batch = packed.Append(o.batch, msg)
	}
}

// end accepts what was emitted since begin as the answer to the inputs before p.
func (o *output) end(p place) error {
	o.handling = false
	if o.tooLarge != nil {
		return o.tooLarge
	}
	if len(o.batch) > largeBatch { // together with earlier outputs, it might be too large for one append
		if err := o.publish(); err != nil {
			return err
		}
	}
	o.complete, o.handled = len(o.batch), p
	return nil
}

// publish appends the complete outputs. If there are none it writes nothing: handling those inputs
// again would repeat no output, and a stage that drops most inputs should not fill its queue with checkpoints.
func (o *output) publish() (err error) {
	o.mu.Lock()
	if o.complete > 0 {
		err = o.append(o.batch[:o.complete], o.handled)
	}
	if err == nil {
		o.answered = o.handled
	}
	o.mu.Unlock()
	if err != nil || o.complete == 0 {
		return err
	}
	rest := o.batch[o.complete:]
	if cap(o.batch) > largeBatch && len(o.batch) < cap(o.batch)/16 {
		o.batch = nil
	}
	o.batch, o.complete = append(o.batch[:0], rest...), 0
	return nil
}

// savePlace writes the checkpoint if inputs without outputs have left it behind, and returns it. Any goroutine may call it.
func (o *output) savePlace() (_ place, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.published != o.answered {
		err = o.append(nil, o.answered)
	}
	return o.published, err
}

// append publishes msgs and the place p together. The caller holds mu.
func (o *output) append(msgs []byte, p place) error {
	if o.failure != nil { // a failed append may have published its messages, so it must not be tried again
		return o.failure
	}
	p.put(o.checkpoint[0].Value)
	if _, _, o.failure = o.appender.AppendPacked(msgs, o.checkpoint[:]...); o.failure == nil {
		o.published = p
	}
	return o.failure
}

// finish makes the complete outputs and the stage's place durable.
func (o *output) finish() error {
	if err := o.publish(); err != nil {
		return err
	}
	if _, err := o.savePlace(); err != nil {
		return err
	}
	return o.appender.Sync()
}
