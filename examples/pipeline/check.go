package main

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/chronq/chronq/tailer"
)

// check reads the three queues. It makes sure that each request has exactly one report and one line, with the
// right figures, and prints the latency of each hop, which it takes from the times of the messages.
func check(out io.Writer, c config) error {
	var queues [3][]tailer.Message
	for i, name := range []string{"orders", "reports", "ledger"} {
		var err error
		if queues[i], err = readAll(c.queue(name)); err != nil {
			return err
		}
	}
	orders, reports, ledger := queues[0], queues[1], queues[2]
	if want := int(gateways * c.requests); len(reports) != want || len(ledger) != want || want == 0 {
		return fmt.Errorf("there are %d reports and %d lines for %d requests", len(reports), len(ledger), want)
	}

	var next [gateways]uint64
	var position int64
	var hops [3][]time.Duration
	for i, msg := range reports {
		r, err := reportType.Unmarshal(msg.Data)
		if err != nil {
			return err
		}
		want := Report{Request{r.Gateway, next[r.Gateway], r.Sent}, r.Input, quantity(r.Gateway, r.Number), 0}
		if isCancel(r.Number) {
			want.Change = -quantity(r.Gateway, r.Number-1)
		}
		next[r.Gateway]++
		position += want.Change
		if want.Position = position; r != want || string(ledger[i].Data) != string(appendLedgerLine(nil, want)) {
			return fmt.Errorf("report %d is %+v and its line is %q, but it should be %+v", i, r, ledger[i].Data, want)
		}
		times := []time.Time{time.Unix(0, r.Sent), orders[r.Input].Time(), msg.Time(), ledger[i].Time()}
		for hop := range hops {
			hops[hop] = append(hops[hop], times[hop+1].Sub(times[hop]))
		}
	}

	fmt.Fprintf(out, "%d requests, each answered exactly once; the gateways sent %d of them again\n", len(reports), len(orders)-len(reports))
	for hop, name := range []string{"gateway to orders", "orders to reports", "reports to ledger"} {
		l := slices.Sorted(slices.Values(hops[hop]))
		fmt.Fprintf(out, "%s: p50 %v, p90 %v, p99 %v\n", name, l[len(l)/2], l[len(l)*9/10], l[len(l)*99/100])
	}
	return nil
}

func readAll(dir string) (msgs []tailer.Message, err error) {
	t, err := tailer.Open(dir)
	if err != nil {
		return nil, err
	}
	defer t.Close()
	for msg, err := range t.All() {
		if err != nil {
			return nil, err
		}
		msgs = append(msgs, msg)
	}
	return msgs, nil
}
