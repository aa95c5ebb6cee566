package sink

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/sink/internal/backoff"
)

type config struct {
	scope scope
	given map[string]bool // by the option's name

	batching     batching
	schedule     schedule
	meter        meter
	refusalLimit int
	logger       *slog.Logger
	listener     Listener
	onStall      func(Stall)

	memoryLimit    int
	stepped        bool
	appender       []appender.Option
	bufferedWrites bool

	resendQueue  bool
	priority     Priority
	resendField  string
	resendTarget Target
	deadLetters  string
	catchUpRate  int
	durableOnly  bool
}

var scopeNames = map[scope]string{forOpen: "a sink into a queue", forNew: "a sink into a Target", forForwarder: "a forwarder"}

// configure applies opts to the defaults of one constructor.
func configure(s scope, opts []Option) (*config, error) {
	c := &config{
		scope:    s,
		given:    map[string]bool{},
		batching: batching{maxCount: 1000, maxBytes: 1 << 20, buffering: 200 * time.Millisecond},
		schedule: schedule{
			waits:     backoff.Waits{First: 200 * time.Millisecond, Floor: 500 * time.Millisecond, Ceiling: 30 * time.Second, Jitter: true},
			retryTime: forever,
		},
		meter:        meter{maxPending: 100_000},
		refusalLimit: 10,
		memoryLimit:  16 << 20,
	}
	switch s {
	case forOpen:
		c.batching = batching{maxCount: math.MaxInt, maxBytes: 64 << 10}
	case forForwarder:
		c.meter.maxPending = 0 // a deep backlog on disk is normal
	}
	for _, o := range opts {
		switch {
		case o.apply == nil:
			return nil, errors.New("sink: an option is the zero Option")
		case o.scope&s == 0:
			return nil, fmt.Errorf("sink: %s has no effect on %s", o.name, scopeNames[s])
		case o.err != nil:
			return nil, fmt.Errorf("sink: %s: %w", o.name, o.err)
		}
		o.apply(c)
		c.given[o.name] = true
	}
	if c.meter.noProgressFor == 0 {
		c.meter.noProgressFor = 10*time.Second + min(c.batching.buffering, forever/2)
	}
	return c, c.check()
}

// check refuses an option that others leave without effect.
func (c *config) check() error {
	for _, rule := range []struct {
		option string
		idle   bool
		when   string
	}{
		{"WithEagerFirst", c.batching.buffering == 0, "without a buffering time"},
		{"WithOnEmpty", c.batching.buffering == 0, "without a buffering time"},
		{"WithEagerFirst", c.stepped, "without a worker"},
		{"WithOnEmpty", c.stepped, "without a worker"},
		{"WithBufferingTime", c.stepped, "without a worker"},
		{"WithMemoryLimit", c.given["WithUnboundedMemory"], "with unbounded memory"},
		{"WithResendPriority", !c.resendQueue, "without the resend queue"},
		{"WithDeadLetters", c.refusalLimit == 0, "with a refusal limit of 0"},
		{"WithListener", c.refusalLimit == 0 && c.scope == forForwarder, "with a refusal limit of 0"},
	} {
		if rule.idle && c.given[rule.option] {
			return fmt.Errorf("sink: %s has no effect %s", rule.option, rule.when)
		}
	}
	return nil
}
