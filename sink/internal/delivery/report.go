package delivery

import (
	"bytes"
	"context"
	"errors"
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

// Config holds the settings that a Sink and a Forwarder share.
type Config struct {
	Batching     Batching
	Schedule     Schedule
	Meter        Meter
	RefusalLimit int
	Logger       *slog.Logger // nil stands for whatever slog.Default is when a line is logged
	Listener     func(b Batch, reason error) error
	OnStall      func(Stall)
}

// Reporter logs failures, and calls the listener and the stall callback.
//
// It logs from a goroutine of its own. The logger may write into this very sink, and
// its handler's lock may be held by a producer that waits for the delivery loop.
type Reporter struct {
	Watch Watch

	config     *Config
	attrs      []slog.Attr
	tag        []byte      // a random text in every line, by which DivertOwnLine knows it
	logging    atomic.Bool // the logger is being called
	lines      serial
	stallCalls serial

	mu   sync.Mutex
	seen map[string]*logRate // by the text of the line
}

type logRate struct {
	level      slog.Level
	last       time.Time
	suppressed int
}

// NewReporter returns a reporter whose Watch calls verdict, and that adds attrs to its lines.
func NewReporter(c *Config, verdict func() Stall, attrs ...slog.Attr) *Reporter {
	r := &Reporter{config: c, attrs: attrs, tag: fmt.Appendf(nil, "%016x", rand.Uint64()), seen: map[string]*logRate{}}
	r.Watch.init(min(c.Meter.NoProgressFor/10, time.Second), verdict, r.stallChanged)
	return r
}

// Log writes a line, unless one with the same text was written within logInterval.
func (r *Reporter) Log(level slog.Level, text string, attrs ...slog.Attr) {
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
	r.LogAlways(level, text, attrs...)
}

// LogAlways writes a line, with no limit on the rate.
func (r *Reporter) LogAlways(level slog.Level, text string, attrs ...slog.Attr) {
	r.write(level, text, append(attrs, r.attrs...))
}

func (r *Reporter) write(level slog.Level, text string, attrs []slog.Attr) {
	r.lines.do(func() {
		logger := r.config.Logger
		if logger == nil {
			logger = slog.Default()
		}
		r.logging.Store(true)
		defer r.logging.Store(false)
		logger.LogAttrs(context.Background(), level, text, append(attrs, slog.String("sink", string(r.tag)))...)
	})
}

// Logger returns a logger for an appender, whose lines need the same care as the reporter's own.
func (r *Reporter) Logger() *slog.Logger { return slog.New(relay{reporter: r}) }

// relay is a log handler that passes each line to a Reporter.
type relay struct {
	reporter *Reporter
	attrs    []slog.Attr
}

func (h relay) Enabled(context.Context, slog.Level) bool { return true }
func (h relay) WithGroup(string) slog.Handler            { return h }

func (h relay) WithAttrs(attrs []slog.Attr) slog.Handler {
	return relay{h.reporter, slices.Concat(h.attrs, attrs)}
}

func (h relay) Handle(_ context.Context, record slog.Record) error {
	h.reporter.write(record.Level, record.Message, slices.AppendSeq(slices.Clone(h.attrs), record.Attrs))
	return nil
}

// DivertOwnLine writes msg to standard error, and returns true, if it is a line of this reporter's own log.
func (r *Reporter) DivertOwnLine(msg []byte) bool { return r.logging.Load() && r.divert(msg) }

func (r *Reporter) divert(msg []byte) bool {
	if !bytes.Contains(msg, r.tag) {
		return false
	}
	fmt.Fprintln(os.Stderr, string(msg))
	return true
}

// ErrorAttr returns err as an attribute of a log line.
func ErrorAttr(err error) slog.Attr { return slog.String("error", err.Error()) }

// BatchAttrs returns the attributes of a log line about b. They hold no payload.
func BatchAttrs(b Batch, err error) []slog.Attr {
	return []slog.Attr{ErrorAttr(err), slog.Int("messages", len(b.Messages)), slog.String("first", b.Messages[0].Position.String())}
}

func (r *Reporter) failure(err error, n, failures int, wait time.Duration) {
	level, text := slog.LevelWarn, "chronq delivery failed"
	if errors.Is(err, Hold) {
		level, text = slog.LevelError, "chronq delivery is held until the cause is fixed"
	}
	r.Log(level, text, ErrorAttr(err), slog.Int("messages", n), slog.Int("failures", failures),
		slog.Duration("retry_in", wait.Round(time.Millisecond)))
}

func (r *Reporter) recovery(failures int) {
	r.Log(slog.LevelInfo, "chronq delivery resumed", slog.Int("failures", failures))
}

// CallListener tells the user's listener, if there is one, that b will not reach the target.
func (r *Reporter) CallListener(b Batch, reason error) {
	if r.config.Listener == nil {
		return
	}
	if err := Guard("listener", func() error { return r.config.Listener(b, reason) }); err != nil {
		r.Log(slog.LevelError, "chronq listener failed", BatchAttrs(b, err)...)
	}
}

// Call runs one of the user's callbacks, and logs its panic.
func (r *Reporter) Call(f func()) {
	if err := Guard("callback", func() error { f(); return nil }); err != nil {
		r.Log(slog.LevelError, "chronq callback failed", ErrorAttr(err))
	}
}

func (r *Reporter) stallChanged(s Stall) {
	if s.Reason == NoProgress { // a target that hangs causes no failure, so nothing else would be logged
		r.Log(slog.LevelWarn, "chronq delivery stalled", slog.String("backlog", s.String()))
	}
	if r.config.OnStall != nil {
		r.stallCalls.do(func() { r.Call(func() { r.config.OnStall(s) }) })
	}
}

// Close logs how many lines the rate limit held back. It waits, within ctx, for the lines and callbacks that are under way.
func (r *Reporter) Close(ctx context.Context) {
	r.mu.Lock()
	for text, rate := range r.seen {
		if rate.suppressed > 0 {
			r.LogAlways(rate.level, text, slog.Int("suppressed", rate.suppressed))
		}
	}
	r.mu.Unlock()
	Await(ctx, r.stallCalls.idle(), func() {})
	Await(ctx, r.lines.idle(), func() {})
}
