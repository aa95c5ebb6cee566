package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/e2e/testserver"
	"github.com/chronq/chronq/queue"
)

// committed returns the lowest index that the forwarder has yet to deliver.
func committed(dir string) int {
	info, err := queue.Info(dir)
	if err != nil || len(info.Tailers) == 0 {
		return 0
	}
	return int(info.Tailers[0].Next)
}

func firstArrivals(all []string) []string {
	seen := map[string]bool{}
	return slices.DeleteFunc(all, func(text string) bool {
		repeat := seen[text]
		seen[text] = true
		return repeat
	})
}

// settled waits until enough holds for the arrivals. An MQTT broker acknowledges before its subscribers have read.
func (r receiver) settled(enough func([]arrival) bool) []arrival {
	for start := time.Now(); !enough(r.arrivals()) && time.Since(start) < testserver.Patience; {
		time.Sleep(10 * time.Millisecond)
	}
	return r.arrivals()
}

// forwardThroughFaults forwards a growing queue through outages and kills, and returns how many messages it had.
func forwardThroughFaults(t *testing.T, r receiver, flags ...string) int {
	src, random := newSource(t, 100), newRand()
	stop := src.trickle(t, 10)
	flags = append(flags, "--batch-size", "100")
	for round := range *kills {
		r.setDown(random.IntN(3) == 0 || round == 0) // down at the start is an outage like any other
		p := forward(t, src.dir, r.url, flags...)
		if round == 0 {
			p.says("failures=") // a slow forwarder could sleep through all the other outages
		}
		for range 1 + random.IntN(2) {
			pause(random, 20*time.Millisecond)
			r.setDown(false)
			before := committed(src.dir)
			eventually(t, func() bool { return committed(src.dir) > before }, "no progress:\n%v", &p.stderr)
			pause(random, 10*time.Millisecond)
			r.setDown(random.IntN(3) > 0)
		}
		pause(random, 10*time.Millisecond)
		p.kill()
	}
	stop()
	r.setDown(false)
	forward(t, src.dir, r.url, append(flags, "--once")...).exits(0)
	require.Equal(t, src.len(), committed(src.dir))
	return src.len()
}

func allOf(n int) func([]arrival) bool {
	return func(all []arrival) bool { return len(firstArrivals(texts(all))) >= n }
}

func TestOutagesAndKillsKeepOrder(t *testing.T) {
	t.Parallel()
	eachReceiver(t, func(t *testing.T, r receiver) {
		n := forwardThroughFaults(t, r)
		got := texts(r.settled(allOf(n)))
		t.Logf("%d messages, %d repeats", n, len(got)-n)
		if !r.once {
			got = firstArrivals(got)
		}
		same(t, messages(0, n), got)
	})
}

func TestOutagesAndKillsWithTheResendQueue(t *testing.T) {
	t.Parallel()
	eachReceiver(t, func(t *testing.T, r receiver) {
		n := forwardThroughFaults(t, r, "--resend-queue", "--resend-to", r.resendTo)
		all := r.settled(allOf(n))
		assert.True(t, slices.ContainsFunc(all, func(a arrival) bool { return a.place == "late" }), "nothing was resent")
		got, want := texts(all), messages(0, n)
		if !r.once {
			got = firstArrivals(got)
		}
		slices.Sort(got)
		slices.Sort(want)
		same(t, want, got)
	})
}

// lanesOf sums up arrivals as runs, such as "late 0-4, live 10-14". It checks the resend field on the way.
func lanesOf(t *testing.T, all []arrival) string {
	var runs []string
	first, next := 0, -1
	for i, a := range all {
		var n int
		_, err := fmt.Sscanf(a.text, `{"n":%d`, &n)
		require.NoError(t, err)
		assert.Equal(t, fmt.Sprintf(map[string]string{"live": `{"n":%d}`, "late": `{"n":%d,"again":true}`}[a.place], n), a.text)
		if n != next || a.place != all[i-1].place {
			first, runs = n, append(runs, "")
		}
		next, runs[len(runs)-1] = n+1, fmt.Sprintf("%s %d-%d", a.place, first, n)
	}
	return strings.Join(runs, ", ")
}

func TestResendOptionsAcrossARestart(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		flags string
		want  []string
	}{
		"one lane":     {"", []string{"late 0-9, live 10-19"}},
		"live first":   {"--resend-queue --resend-priority=-1", []string{"live 10-19, late 0-9"}},
		"resent first": {"--resend-queue --resend-priority=resent", []string{"late 0-9, live 10-19"}},
		"in turn":      {"--resend-queue", []string{"live 10-14, late 0-4, live 15-19, late 5-9", "late 0-4, live 10-14, late 5-9, live 15-19"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			eachReceiver(t, func(t *testing.T, r receiver) {
				flags := append(strings.Fields(c.flags), "--resend-field", "again", "--resend-to", r.resendTo, "--batch-size", "5")
				src := newSource(t, 10)
				r.setDown(true)
				p := forward(t, src.dir, r.url, append(flags, "--metrics-addr", "127.0.0.1:0")...)
				eventually(t, func() bool { return p.metric("chronq_forward_failures_total") >= 2 })
				p.kill()

				src.add(t, 10)
				r.setDown(false)
				forward(t, src.dir, r.url, append(flags, "--once")...).exits(0)
				want := c.want
				if r.unordered {
					want = []string{"late 0-9, live 10-19"}
				}
				assert.Contains(t, want, lanesOf(t, r.settled(allOf(20))))
			})
		})
	}
}
