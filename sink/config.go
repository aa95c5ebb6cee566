package sink

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/sink/internal/delivery"
	"github.com/chronq/chronq/sink/internal/forward"
)

// config is the result of a constructor's options.
type config struct {
	scope scope
	given map[string]bool // by the option's name
	delivery.Config

	memoryLimit    int
	stepped        bool
	appender       []appender.Option
	bufferedWrites bool
	mappedWrites   bool
	shared         bool

	forward      forward.Config
	resendTarget Target
}

var scopeNames = map[scope]string{forOpen: "a sink into a queue", forNew: "a sink into a Target", forForwarder: "a forwarder"}

// configure applies opts to the defaults of one constructor.
func configure(s scope, opts []Option) (*config, error) {
	c := &config{scope: s, given: map[string]bool{}, memoryLimit: 16 << 20, Config: delivery.Config{
		Batching:     delivery.Batching{MaxCount: 1000, MaxBytes: 1 << 20, Buffering: 200 * time.Millisecond},
		Schedule:     delivery.DefaultSchedule(),
		Meter:        delivery.Meter{MaxPending: 100_000},
		RefusalLimit: 10,
	}}
	switch s {
	case forOpen:
		c.Batching = delivery.Batching{MaxCount: math.MaxInt, MaxBytes: 64 << 10}
	case forForwarder:
		c.Meter.MaxPending = 0 // a deep backlog on disk is normal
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
	if c.Meter.NoProgressFor == 0 {
		c.Meter.NoProgressFor = 10*time.Second + min(c.Batching.Buffering, delivery.Forever/2)
	}
	return c, c.check()
}

// check refuses an option that others leave without effect.
func (c *config) check() error {
	for _, rule := range []struct {
		option  string
		useless bool
		when    string
	}{
		{"WithEagerFirst", c.Batching.Buffering == 0, "without a buffering time"},
		{"WithOnEmpty", c.Batching.Buffering == 0, "without a buffering time"},
		{"WithEagerFirst", c.stepped, "without a worker"},
		{"WithOnEmpty", c.stepped, "without a worker"},
		{"WithBufferingTime", c.stepped, "without a worker"},
		{"WithMemoryLimit", c.given["WithUnboundedMemory"], "with unbounded memory"},
		{"WithResendPriority", !c.forward.ResendQueue, "without the resend queue"},
		{"WithDeadLetters", c.RefusalLimit == 0, "with a refusal limit of 0"},
		{"WithDeadLetterRetention", c.RefusalLimit == 0, "with a refusal limit of 0"},
		{"WithListener", c.RefusalLimit == 0 && c.scope == forForwarder, "with a refusal limit of 0"},
	} {
		if rule.useless && c.given[rule.option] {
			return fmt.Errorf("sink: %s has no effect %s", rule.option, rule.when)
		}
	}
	return nil
}
