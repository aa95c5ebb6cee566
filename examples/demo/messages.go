package main

import (
	"fmt"
	"time"
)

// Each phase opens with a message that holds the time at which it starts, a
// little ahead. So the tailer knows when each later message is due.
const (
	startLayout = "phase starts at " + time.RFC3339Nano
	startDelay  = 100 * time.Millisecond
	interval    = time.Microsecond // between paced messages
)

// orders are made ahead, so that the demo times the queue and not fmt.
var orders = func() (all [64][]byte) {
	for i := range all {
		side := [2]string{"bid", "ask"}[i%2]
		all[i] = fmt.Appendf(nil, `{"symbol":"ACME","side":%q,"price":%.2f,"quantity":%d.00}`, side, 100+float64(i)/4, 1000+25*i)
	}
	return all
}()

// order returns the nth message of a phase.
func order(n int) []byte { return orders[uint(n)%uint(len(orders))] }
