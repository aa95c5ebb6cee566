package main

import (
	"context"
	"fmt"

	"github.com/chronq/chronq/stage"
	"github.com/chronq/chronq/tailer"
	"github.com/chronq/chronq/typed"
)

// engine answers each request with a report. Its state is only in memory: a replay builds it again at each start.
func engine(ctx context.Context, c config) error {
	var (
		position  int64
		next      [gateways]uint64 // the number of each gateway's next request
		lastOrder [gateways]int64
		s         typed.Stage
	)
	reports := typed.NewStageWriter(&s, reportType)
	repeated := func(r Request) bool { return r.Number < next[r.Gateway] }
	apply := func(in tailer.Message, r Request, change int64) error {
		next[r.Gateway], position = r.Number+1, position+change
		return reports.Emit(Report{r, in.Index, change, position})
	}
	requests, err := typed.NewReader(c.queue("orders"),
		typed.On(orderType, func(in tailer.Message, o Order) error {
			if repeated(o.Request) {
				return nil
			}
			lastOrder[o.Gateway] = o.Quantity
			return apply(in, o.Request, o.Quantity)
		}),
		typed.On(cancelType, func(in tailer.Message, cancel Cancel) error {
			if repeated(cancel.Request) {
				return nil
			}
			return apply(in, cancel.Request, -lastOrder[cancel.Gateway])
		}),
	)
	if err != nil {
		return err
	}
	return s.Run(ctx, c.queue("orders"), c.queue("reports"), "engine", requests, stage.WithReplay(), stage.WaitToStart())
}

// audit writes a line of text for each report. It has no state, so it needs no replay.
func audit(ctx context.Context, c config) error {
	var line []byte
	return stage.Run(ctx, c.queue("reports"), c.queue("ledger"), "audit", func(in tailer.Message, emit func([]byte)) error {
		r, err := reportType.Unmarshal(in.Data)
		if err != nil {
			return err
		}
		line = appendLedgerLine(line[:0], r)
		emit(line)
		return nil
	}, stage.WaitToStart())
}

func appendLedgerLine(dst []byte, r Report) []byte {
	return fmt.Appendf(dst, "gateway %d, request %d: %+d makes %d", r.Gateway, r.Number, r.Change, r.Position)
}
