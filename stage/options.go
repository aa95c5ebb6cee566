package stage

import (
	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/tailer"
)

// An Option changes how a stage works. None is needed to start.
type Option func(*options)

type options struct {
	appenderOptions []appender.Option
	tailerOptions   []tailer.Option
	setups          []func(*appender.Appender) error
	wait, stopAtEnd bool
	replayFrom      func(next uint64) uint64 // where a replay begins, given the stage's place; nil for no replay
	onRewind        func(first, next uint64, emit func(msg []byte)) error
	onGap           func(*queue.GapError) error
}

// WithAppenderOptions sets how the output is written: its retention, segment size and so on. Its times are always exact.
// Whatever the options say about syncs, the stage syncs within a few seconds, so that it can release its input.
func WithAppenderOptions(opts ...appender.Option) Option {
	return func(o *options) { o.appenderOptions = append(o.appenderOptions, opts...) }
}

// WithTailerOptions sets how the input is read, for example with [tailer.BusySpin]. Do not pass [tailer.Named].
// With [tailer.DurableOnly], no power cut can take away an input that the stage has answered, and each input waits for a sync.
func WithTailerOptions(opts ...tailer.Option) Option {
	return func(o *options) { o.tailerOptions = append(o.tailerOptions, opts...) }
}

// WithSetup calls setup with the output's appender at each start, before any input is handled, so that it can read or write
// checkpoints of its own. An error from it ends the stage. setup must not close the appender.
func WithSetup(setup func(*appender.Appender) error) Option {
	return func(o *options) { o.setups = append(o.setups, setup) }
}

// WaitToStart has Run wait for an input that does not exist yet, and for another process to let go of the output or the name.
// So the stages of a pipeline can start in any order, and a second copy of a stage is a standby for the first.
// Without it, those cases are queue.ErrNoQueue and queue.ErrLocked.
func WaitToStart() Option { return func(o *options) { o.wait = true } }

// StopAtEnd has Run return nil when it has answered all the input that there is.
func StopAtEnd() Option { return func(o *options) { o.stopAtEnd = true } }

// WithReplay is for a handler that has state. At each start, the handler is first called again for every input that the stage
// has answered, and what it emits for those is dropped. The input's retention is held back for all of them, so the input only grows.
func WithReplay() Option { return WithReplayLast(^uint64(0)) }

// WithReplayLast is WithReplay for state that depends only on the last n inputs. Only those are replayed, and kept from retention.
func WithReplayLast(n uint64) Option {
	return func(o *options) { o.replayFrom = func(next uint64) uint64 { return next - min(n, next) } }
}

// WithReplayFrom is WithReplay for a handler that has loaded a snapshot of its state, made when the input with that index was next.
// The inputs from there on are replayed, and kept from retention until a later Run names a later index.
// Run fails if the snapshot is newer than the output, which a crash can bring about. So keep an older snapshot too.
func WithReplayFrom(index uint64) Option {
	return func(o *options) { o.replayFrom = func(uint64) uint64 { return index } }
}

// OnRewind handles a power cut that took away inputs which the stage had answered. Their indexes, from first up to but not
// including next, will name other messages. The answers stay in the output, and handle may emit messages that take them back.
// If it returns nil, those are published, exactly once, and the stage goes on at first. A replay has ended there too.
func OnRewind(handle func(first, next uint64, emit func(msg []byte)) error) Option {
	return func(o *options) { o.onRewind = handle }
}

// OnGap handles inputs that the stage needs and the queue no longer has, after forced retention or a repair.
// If handle returns nil, the stage goes on behind the gap. It may hear of the same gap again at its next start.
func OnGap(handle func(*queue.GapError) error) Option { return func(o *options) { o.onGap = handle } }
