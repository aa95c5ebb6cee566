package sink

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// logInterval is the least time between two log lines with the same text.
const logInterval = 10 * time.Second

// reporter logs failures, and calls the listener and the stall callback.
//
// It logs from a goroutine of its own. The logger may lead back to this very sink,
// and its handler's lock may be held by a producer that waits for the delivery loop.
type reporter struct {
	logger   *slog.Logger // nil for slog.Default at the time
	attrs    []slog.Attr
	tag      []byte // in every line logged
	logging  atomic.Bool
	lines    serial
	listener Listener

	mu   sync.Mutex
	seen map[string]*logRate

	onStall func(Stall)
	stalls  serial
	watch   watch
}

type logRate struct {
	level      slog.Level
	last       time.Time
	suppressed int
}

func newReporter(c *config, verdict func() Stall, attrs ...slog.Attr) *reporter {
	r := &reporter{
		logger: c.logger, listener: c.listener, onStall: c.onStall,
		tag: fmt.Appendf(nil, "%016x", rand.Uint64()), attrs: attrs, seen: map[string]*logRate{},
	}
	r.watch.init(min(c.meter.noProgressFor/10, time.Second), verdict, r.stall)
	return r
}

// log writes a line, unless one with the same text was written lately.
func (r *reporter) log(level slog.Level, text string, attrs ...slog.Attr) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now, rate := time.Now(), r.seen[text]
	switch {
	case rate == nil:
	case now.Sub(rate.last) < logInterval:
		rate.suppressed++
		return
	case rate.suppressed > 0:
		attrs = append(attrs, slog.Int("suppressed", rate.suppressed))
	}
	r.seen[text] = &logRate{level: level, last: now}
	r.logAlways(level, text, attrs...)
}

func (r *reporter) logAlways(level slog.Level, text string, attrs ...slog.Attr) {
	r.write(level, text, append(attrs, r.attrs...))
}

func (r *reporter) write(level slog.Level, text string, attrs []slog.Attr) {
	r.lines.do(func() {
		logger := r.logger
		if logger == nil {
			logger = slog.Default()
		}
		r.logging.Store(true)
		defer r.logging.Store(false)
		logger.LogAttrs(context.Background(), level, text, append(attrs, slog.String("sink", string(r.tag)))...)
	})
}

// relay is the log handler of an appender that the reporter's owner opened. Its lines need the same care.
type relay struct {
	*reporter
	with []slog.Attr
}

func (h relay) Enabled(context.Context, slog.Level) bool { return true }
func (h relay) WithGroup(string) slog.Handler            { return h }

func (h relay) WithAttrs(attrs []slog.Attr) slog.Handler {
	return relay{h.reporter, slices.Concat(h.with, attrs)}
}

func (h relay) Handle(_ context.Context, record slog.Record) error {
	h.write(record.Level, record.Message, slices.AppendSeq(slices.Clone(h.with), record.Attrs))
	return nil
}

// divert sends msg to standard error, and returns true, if it is a line of this reporter's own log.
func (r *reporter) divert(msg []byte) bool {
	if !bytes.Contains(msg, r.tag) {
		return false
	}
	fmt.Fprintln(os.Stderr, string(msg))
	return true
}

func errorAttr(err error) slog.Attr { return slog.String("error", err.Error()) }

func (r *reporter) failure(err error, n, failures int, wait time.Duration) {
	level, text := slog.LevelWarn, "chronq delivery failed"
	if IsHold(err) {
		level, text = slog.LevelError, "chronq delivery is held until the cause is fixed"
	}
	r.log(level, text, errorAttr(err), slog.Int("messages", n), slog.Int("failures", failures),
		slog.Duration("retry_in", wait.Round(time.Millisecond)))
}

func (r *reporter) recovery(failures int) {
	r.log(slog.LevelInfo, "chronq delivery resumed", slog.Int("failures", failures))
}

func about(b Batch, err error) []slog.Attr {
	return []slog.Attr{errorAttr(err), slog.Int("messages", len(b.Messages)), slog.String("first", b.Messages[0].Position.String())}
}

// tell calls the listener.
func (r *reporter) tell(b Batch, reason error) {
	if r.listener == nil {
		return
	}
	if err := guard("listener", func() error { return r.listener(b, reason) }); err != nil {
		r.log(slog.LevelError, "chronq listener failed", about(b, err)...)
	}
}

// callback runs one of the caller's callbacks.
func (r *reporter) callback(f func()) {
	if err := guard("callback", func() error { f(); return nil }); err != nil {
		r.log(slog.LevelError, "chronq callback failed", errorAttr(err))
	}
}

func (r *reporter) stall(s Stall) {
	if s.Reason == NoProgress { // a hung target gives no failure to log
		r.log(slog.LevelWarn, "chronq delivery stalled", slog.String("backlog", s.String()))
	}
	if r.onStall != nil {
		r.stalls.do(func() { r.callback(func() { r.onStall(s) }) })
	}
}

// close logs what the rate limit held back, and waits, within ctx, for the lines and callbacks that are under way.
func (r *reporter) close(ctx context.Context) {
	r.mu.Lock()
	for text, rate := range r.seen {
		if rate.suppressed > 0 {
			r.logAlways(rate.level, text, slog.Int("suppressed", rate.suppressed))
		}
	}
	r.mu.Unlock()
	await(ctx, r.stalls.idle(), func() {})
	await(ctx, r.lines.idle(), func() {})
}
