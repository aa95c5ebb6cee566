package sink

import (
	"fmt"
	"log/slog"
	"math"
	"time"
	"unicode/utf8"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/roll"
	"github.com/chronq/chronq/sink/internal/delivery"
)

// Option configures [Open], [New] or [NewForwarder]. They refuse one that would have no effect.
type Option struct {
	name  string
	scope scope
	err   error
	apply func(*config)
}

// scope is a set of constructors.
type scope int

const (
	forOpen scope = 1 << iota
	forNew
	forForwarder

	forSinks = forOpen | forNew
	forAll   = forSinks | forForwarder
)

func option(name string, s scope, apply func(*config)) Option {
	return Option{name: name, scope: s, apply: apply}
}

// needs makes the option an error unless ok.
func (o Option) needs(ok bool, format string, args ...any) Option {
	if !ok {
		o.err = fmt.Errorf(format, args...)
	}
	return o
}

// WithBatchSize sends a batch when it holds n messages. The default is 1000, and no limit into a queue.
func WithBatchSize(n int) Option {
	return option("WithBatchSize", forAll, func(c *config) { c.Batching.MaxCount = n }).
		needs(n > 0, "the batch size must be at least 1, not %d", n)
}

// WithBatchBytes keeps a batch within n bytes, counting four for each message's length. A larger message
// goes alone. The default is 1 MiB; into a queue it is the appender's batch window, at most 64 KiB.
func WithBatchBytes(n int) Option {
	return option("WithBatchBytes", forAll, func(c *config) { c.Batching.MaxBytes = n }).
		needs(n > 0 && n <= queue.MaxBatchSize, "a batch's bytes must be from 1 to %d, not %d", queue.MaxBatchSize, n)
}

// WithBufferingTime sends a batch when its oldest message has waited d. The default
// is 200 ms, and 0 into a queue, since what waits in memory is what a crash loses.
func WithBufferingTime(d time.Duration) Option {
	return option("WithBufferingTime", forAll, func(c *config) { c.Batching.Buffering = d }).
		needs(d >= 0, "the buffering time must not be negative, as %s is", d)
}

// WithEagerFirst sends the very first message at once and alone, so that a wrong setup shows early.
// It needs a buffering time.
func WithEagerFirst() Option {
	return option("WithEagerFirst", forAll, func(c *config) { c.Batching.Eager = true })
}

// WithOnEmpty calls f, between sends, each time the buffering time passes with nothing to send.
// Delivery waits for f, so f must not wait for delivery.
func WithOnEmpty(f func()) Option {
	return option("WithOnEmpty", forAll, func(c *config) { c.Batching.OnEmpty = f }).
		needs(f != nil, "the function is nil")
}

// WithRetry sets the wait after f failures in a row: first when f is 1, and then floor×2^(f-1),
// at most ceiling and at least first. The defaults are 200 ms, 500 ms and 30 s.
func WithRetry(first, floor, ceiling time.Duration) Option {
	return option("WithRetry", forAll, func(c *config) {
		w := &c.Schedule.Waits
		w.First, w.Floor, w.Ceiling = first, floor, ceiling
	}).needs(first > 0 && floor > 0 && ceiling >= first,
		"the waits must be positive and the longest no shorter than the first, not %s, %s and %s", first, floor, ceiling)
}

// WithoutJitter makes retry waits exact. By default they vary by a fifth, so that many senders do not retry in step.
func WithoutJitter() Option {
	return option("WithoutJitter", forAll, func(c *config) { c.Schedule.Waits.Jitter = false })
}

// WithRefusalLimit sets how many single messages may be refused with no success between them.
// The next is held, since the fault then is more likely in the configuration. The default is 10; with 0 every refusal holds.
// A Forwarder saves the count with its position, so a restart lets no more pass, but a higher limit does.
func WithRefusalLimit(n int) Option {
	return option("WithRefusalLimit", forNew|forForwarder, func(c *config) { c.RefusalLimit = n }).
		needs(n >= 0, "the refusal limit must not be negative, as %d is", n)
}

// WithStallBounds sets the bounds of the [Stall] verdict. A maxPending of 0 turns [BacklogFull] off.
// The defaults are 10 s plus the buffering time, and 100,000 for a Sink or 0 for a Forwarder.
func WithStallBounds(noProgressFor time.Duration, maxPending uint64) Option {
	return option("WithStallBounds", forAll, func(c *config) {
		c.Meter.NoProgressFor, c.Meter.MaxPending = noProgressFor, maxPending
	}).needs(noProgressFor > 0, "the time without progress must be positive, not %s", noProgressFor)
}

// WithOnStall calls f when the verdict's reason changes: on a stall, and with a healthy verdict on recovery.
// The verdict is looked at every tenth of noProgressFor, and at least once a second.
// Close waits for f, so f must start a goroutine if it wants to call Close.
func WithOnStall(f func(Stall)) Option {
	return option("WithOnStall", forAll, func(c *config) {
		c.OnStall = func(s delivery.Stall) { f(publicStall(s)) }
	}).needs(f != nil, "the function is nil")
}

// WithLogger logs failures to l rather than to slog.Default. Lines are rate-limited and hold no payloads.
// If the logger writes into this sink, the sink's own lines go to standard error.
func WithLogger(l *slog.Logger) Option {
	return option("WithLogger", forAll, func(c *config) { c.Logger = l }).needs(l != nil, "the logger is nil")
}

// WithListener tells l of all that will not reach the target.
func WithListener(l Listener) Option {
	return option("WithListener", forAll, func(c *config) {
		c.Listener = func(b delivery.Batch, reason error) error { return l(publicBatch(b), reason) }
	}).needs(l != nil, "the listener is nil")
}

// WithMemoryLimit bounds the bytes that a Sink holds, counting a few for each message and batch.
// The default is 16 MiB. A larger message is accepted when the sink is empty.
func WithMemoryLimit(bytes int) Option {
	return option("WithMemoryLimit", forSinks, func(c *config) { c.memoryLimit = bytes }).
		needs(bytes > 0, "the memory limit must be positive, not %d", bytes)
}

// WithUnboundedMemory makes Emit never wait and TryEmit never fail for room.
// It gives up the bound: an outage that lasts will use all memory.
func WithUnboundedMemory() Option {
	return option("WithUnboundedMemory", forSinks, func(c *config) { c.memoryLimit = math.MaxInt })
}

// WithRetryTime makes a Sink give up a batch when the next attempt would come d or more after the first
// failure in a row. The tenth batch in a row takes the whole backlog with it. By default a Sink never gives up.
func WithRetryTime(d time.Duration) Option {
	return option("WithRetryTime", forSinks, func(c *config) { c.Schedule.RetryTime = d }).
		needs(d >= 0, "the retry time must not be negative, as %s is", d)
}

// WithoutWorker makes a Sink that delivers only when [Sink.Step], Flush or Close is called.
func WithoutWorker() Option {
	return option("WithoutWorker", forSinks, func(c *config) { c.stepped = true })
}

// WithAppender passes options to the appender of a Sink made by [Open].
func WithAppender(opts ...appender.Option) Option {
	return option("WithAppender", forOpen, func(c *config) { c.appender = append(c.appender, opts...) })
}

// WithShared lets other processes on this host write to the same queue, each through a Sink with this option.
// One of them has the appender, with its own [WithAppender] options, and appends the others' batches. When it exits
// or is killed, another takes over, and the others lose and repeat nothing. While it is stopped, they all wait.
//
// Open fails with queue.ErrLocked, after two seconds, if an appender that does not share has the queue.
func WithShared() Option {
	return option("WithShared", forOpen, func(c *config) { c.shared = true })
}

// WithMappedWrites has the worker store batches into the mapped file, as a direct Append does, and not use write calls. A message
// reaches a tailer about 2 µs sooner. It gives up the promise that a frozen file system stops only the worker; see [appender.WithWriteCalls].
func WithMappedWrites() Option {
	return option("WithMappedWrites", forOpen, func(c *config) { c.mappedWrites = true })
}

// WithBufferedWrites makes [Sink.Write] return as Emit does, before the message is in the queue.
// It gives up the last lines before a crash or os.Exit.
func WithBufferedWrites() Option {
	return option("WithBufferedWrites", forOpen, func(c *config) { c.bufferedWrites = true })
}

// WithResendQueue lets live messages go at once after an outage, while the backlog drains
// in a lane of its own. It gives up index order between the two lanes.
func WithResendQueue() Option {
	return option("WithResendQueue", forForwarder, func(c *config) { c.forward.ResendQueue = true })
}

// Priority says which lane goes when both have work.
type Priority int

// The priorities. InTurn is the default. With LiveFirst, the backlog goes after a live batch that was not full.
const (
	LiveFirst   Priority = -1
	InTurn      Priority = 0
	ResentFirst Priority = 1
)

// WithResendPriority sets the priority of the two lanes. It needs [WithResendQueue].
func WithResendPriority(p Priority) Option {
	return option("WithResendPriority", forForwarder, func(c *config) {
		c.forward.LiveFirst, c.forward.ResentFirst = p == LiveFirst, p == ResentFirst
	}).
		needs(p >= LiveFirst && p <= ResentFirst, "the resend priority must be -1, 0 or 1, not %d", p)
}

// WithResendField sets this top-level field to true in each resent message that is a JSON
// object, and adds it if it is absent. All other bytes, and all other messages, stay as they are.
func WithResendField(name string) Option {
	return option("WithResendField", forForwarder, func(c *config) { c.forward.ResendField = name }).
		needs(name != "" && utf8.ValidString(name), "the resend field must be UTF-8 text and not empty, unlike %q", name)
}

// WithResendTarget sends resent batches to another destination. While that fails, live messages
// wait behind the backlog, unless [WithResendQueue] is set.
// It is refused for a target that is a [Resender], whose own method would go unused.
func WithResendTarget(t Target) Option {
	return option("WithResendTarget", forForwarder, func(c *config) { c.resendTarget = t }).
		needs(t != nil, "the resend target is nil")
}

// WithDeadLetters keeps refused messages in the queue at dir.
// The default is dead/NAME in the forwarded queue's directory, made at the first refusal.
func WithDeadLetters(dir string) Option {
	return option("WithDeadLetters", forForwarder, func(c *config) { c.forward.DeadLetterDir = dir }).
		needs(dir != "", "the dead-letter directory is empty")
}

// WithDeadLetterRetention deletes the oldest dead letters by the limits in r, while the Forwarder is open. By default none is deleted.
func WithDeadLetterRetention(r roll.Retention) Option {
	err := r.Validate()
	return option("WithDeadLetterRetention", forForwarder, func(c *config) { c.forward.DeadLetterRetention = r }).
		needs(err == nil, "%w", err)
}

// WithCatchUpRate sends a backlog at no more than perSecond messages a second. A backlog is what
// is resent, and what a Forwarder finds before it when it starts or leaves an outage, until it reaches the end.
func WithCatchUpRate(perSecond int) Option {
	return option("WithCatchUpRate", forForwarder, func(c *config) { c.forward.CatchUpRate = perSecond }).
		needs(perSecond > 0, "the catch-up rate must be at least 1 a second, not %d", perSecond)
}

// WithDurableOnly forwards a message only once it is synced, so that the target never
// holds one that a power cut takes from the queue. Messages then wait for the appender's next sync.
func WithDurableOnly() Option {
	return option("WithDurableOnly", forForwarder, func(c *config) { c.forward.DurableOnly = true })
}
