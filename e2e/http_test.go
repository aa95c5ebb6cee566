package e2e

import (
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/sink"
	"github.com/chronq/chronq/sink/httptarget"
)

// get asks the server that the process started for --metrics-addr.
func (p *process) get(path string) (status int, body string) {
	p.says("/metrics\n")
	resp, err := http.Get(regexp.MustCompile(`metrics at (\S+)/metrics`).FindStringSubmatch(p.stderr.String())[1] + path)
	require.NoError(p.t, err)
	defer resp.Body.Close()
	b, err := io.ReadAll(resp.Body)
	require.NoError(p.t, err)
	return resp.StatusCode, string(b)
}

func (p *process) metric(name string) float64 {
	_, body := p.get("/metrics")
	match := regexp.MustCompile(`(?m)^` + name + `\{name="\w+"\} (.+)$`).FindStringSubmatch(body)
	require.NotNil(p.t, match, "no %s in:\n%s", name, body)
	value, err := strconv.ParseFloat(match[1], 64)
	require.NoError(p.t, err)
	return value
}

func (p *process) healthy() bool {
	status, _ := p.get("/healthz")
	return status == http.StatusOK
}

func TestOnlyWhatWasAcknowledgedIsCommitted(t *testing.T) {
	t.Parallel()
	for _, status := range []int{408, 429, 500, 503} {
		src, requests := newSource(t, 30), 0
		s := startWebServer(t, func(_ http.ResponseWriter, r *http.Request, _ []string) int {
			assert.Equal(t, fmt.Sprint(src.Epoch(), ":", requests/2*10), r.Header.Get(httptarget.HeaderPosition))
			assert.Equal(t, requests/2*10, committed(src.dir))
			assert.Equal(t, src.ID().String(), r.Header.Get(httptarget.HeaderQueue))
			assert.Equal(t, strconv.FormatBool(requests > 0), r.Header.Get(httptarget.HeaderResent))
			requests++
			return []int{200, status}[requests%2]
		})
		forward(t, src.dir, s.URL+"/live", "--once", "--batch-size", "10").exits(0)
		same(t, messages(0, 30), texts(s.arrivals()), status)
	}
}

func TestRetryAfterIsHonoured(t *testing.T) {
	t.Parallel()
	for _, form := range []string{"seconds", "date"} {
		var refused time.Time
		s := startWebServer(t, func(w http.ResponseWriter, _ *http.Request, _ []string) int {
			if !refused.IsZero() {
				assert.GreaterOrEqual(t, time.Since(refused), time.Second)
				return 200
			}
			refused = time.Now().UTC()
			w.Header().Set("Date", refused.Format(http.TimeFormat))
			w.Header().Set("Retry-After", map[string]string{"seconds": "1", "date": refused.Add(time.Second).Format(http.TimeFormat)}[form])
			return 429
		})
		p := forward(t, newSource(t, 1).dir, s.URL+"/live", "--once")
		defer func() {
			p.exits(0)
			assert.Len(t, s.arrivals(), 1)
		}()
	}
}

func TestHeldStatusesLoseNothing(t *testing.T) {
	t.Parallel()
	src := newSource(t, 5)
	var status atomic.Int32
	s := startWebServer(t, func(w http.ResponseWriter, _ *http.Request, _ []string) int {
		w.Header().Set("Location", "/elsewhere")
		return int(status.Load())
	})
	for _, code := range []int32{301, 302, 307, 308, 401, 403, 404} {
		status.Store(code)
		assert.Contains(t, forward(t, src.dir, s.URL+"/live", "--once").exits(1), fmt.Sprint("status ", code))
		assert.Zero(t, committed(src.dir))
	}
	p := forward(t, src.dir, s.URL+"/live", "--metrics-addr", "127.0.0.1:0")
	eventually(t, func() bool { return p.metric("chronq_forward_held") == 1 })
	assert.False(t, p.healthy())
	status.Store(200)
	eventually(t, func() bool { return committed(src.dir) == 5 && p.healthy() })
	same(t, messages(0, 5), texts(s.arrivals()))
	assert.NoDirExists(t, filepath.Join(src.dir, "dead"))
}

func TestRefusedMessageIsDeadLetteredAndReplayed(t *testing.T) {
	t.Parallel()
	for _, status := range []int{400, 413, 422} {
		src := newSource(t, 20)
		s := startWebServer(t, func(_ http.ResponseWriter, r *http.Request, msgs []string) int {
			if r.URL.Path == "/live" && slices.Contains(msgs, message(13)) {
				return status
			}
			return 200
		})
		dead := filepath.Join(src.dir, "dead", "out")
		assert.Contains(t, forward(t, src.dir, s.URL+"/live", "--once").exits(0), "1 message refused by the target, and kept in the queue "+dead)
		rest := append(messages(0, 13), messages(14, 20)...)
		same(t, rest, texts(s.arrivals()))
		assert.Equal(t, []string{message(13)}, testq.ReadAll(t, dead))

		forward(t, dead, s.URL+"/lenient", "--once").exits(0)
		same(t, append(rest, message(13)), texts(s.arrivals()))
	}
}

func TestRunOfRefusalsHolds(t *testing.T) {
	t.Parallel()
	src, dead := newSource(t, 100), testq.Dir(t)
	s := startWebServer(t, func(http.ResponseWriter, *http.Request, []string) int { return 400 })
	assert.Contains(t, forward(t, src.dir, s.URL+"/live", "--once", "--dead-letters", dead).exits(1), "status 400")
	assert.LessOrEqual(t, committed(src.dir), 10)
	same(t, messages(0, committed(src.dir)), testq.ReadAll(t, dead))

	src = newSource(t, 15)
	forward(t, src.dir, s.URL+"/live", "--once", "--refusal-limit", "15").exits(0)
	same(t, messages(0, 15), testq.ReadAll(t, filepath.Join(src.dir, "dead", "out")))
}

func TestStallByBacklog(t *testing.T) {
	t.Parallel()
	src, r := newSource(t, 4), httpReceiver(t)
	r.setDown(true)
	p := forward(t, src.dir, r.url, "--metrics-addr", "127.0.0.1:0", "--stall-after", "1h", "--stall-backlog", "5")
	assert.True(t, p.healthy())
	src.add(t, 1)
	assert.False(t, p.healthy())
}

func TestPrioritiesAfterAnOutage(t *testing.T) {
	t.Parallel()
	for priority, want := range map[string]string{
		"live":    "late 0-9, live 20-29, late 10-19",
		"in-turn": "late 0-9, live 20-24, late 10-14, live 25-29, late 15-19",
		"resent":  "late 0-19, live 20-29",
	} {
		src, requests := newSource(t, 20), 0
		s := startWebServer(t, func(http.ResponseWriter, *http.Request, []string) int {
			switch requests++; requests {
			case 1:
				return 503
			case 3: // the outage is over, and half of its backlog remains
				src.add(t, 10)
			}
			return 200
		})
		p := forward(t, src.dir, s.URL+"/live", "--batch-size", "5",
			"--resend-queue", "--resend-priority", priority, "--resend-field", "again", "--resend-to", s.URL+"/late")
		eventually(t, func() bool { return committed(src.dir) == 30 })
		p.kill()
		assert.Equal(t, want, lanesOf(t, s.arrivals()), priority)
	}
}

func TestMetricsAndHealth(t *testing.T) {
	t.Parallel()
	src, r := newSource(t, 3), httpReceiver(t)
	p := forward(t, src.dir, r.url+"?key=secret", "--metrics-addr", "127.0.0.1:0", "--stall-after", "100ms")
	eventually(t, func() bool { return p.metric("chronq_forward_sent_total") == 3 && p.healthy() })

	r.setDown(true)
	must(src.AppendAll([][]byte{[]byte("a"), []byte("b"), []byte("c"), []byte("d")})) // at once, so that all meet the outage
	eventually(t, func() bool {
		return p.metric("chronq_forward_stalled") == 1 && p.metric("chronq_forward_retried_total") > 0
	})
	assert.EqualValues(t, 4, p.metric("chronq_forward_lag_messages"))
	assert.Greater(t, p.metric("chronq_forward_oldest_unsent_age_seconds"), 0.05)
	status, health := p.get("/healthz")
	assert.Equal(t, http.StatusServiceUnavailable, status)
	_, metrics := p.get("/metrics")
	assert.Contains(t, metrics, "# TYPE chronq_forward_sent_total counter")
	assert.NotContains(t, metrics+health+p.stderr.String(), "secret")

	r.setDown(false)
	eventually(t, func() bool { return p.metric("chronq_forward_sent_total") == 7 && p.healthy() })
	for name, want := range map[string]float64{"lag_messages": 0, "oldest_unsent_age_seconds": 0, "resent_total": 4, "dead_lettered_total": 0, "stalled": 0} {
		assert.Equal(t, want, p.metric("chronq_forward_"+name), name)
	}
}

func TestSignals(t *testing.T) {
	t.Parallel()
	src := newSource(t, 3)
	arrived, answer := make(chan struct{}), make(chan struct{})
	s := startWebServer(t, func(_ http.ResponseWriter, r *http.Request, _ []string) int {
		arrived <- struct{}{}
		select {
		case <-answer:
			return 200
		case <-r.Context().Done():
			return 500
		}
	})
	interrupted := func(sig syscall.Signal) *process {
		p := forward(t, src.dir, s.URL+"/live")
		<-arrived
		require.NoError(t, p.cmd.Process.Signal(sig))
		return p
	}

	p := interrupted(syscall.SIGINT)
	p.says("signal again")
	require.NoError(t, p.cmd.Process.Signal(syscall.SIGINT))
	assert.Contains(t, p.exits(130), "abandoning 3 messages")
	assert.Zero(t, committed(src.dir))

	p = interrupted(syscall.SIGTERM)
	p.says("signal again")
	close(answer)
	p.exits(143)
	assert.Equal(t, 3, committed(src.dir), "the first signal lets the batch in flight finish")
}

func TestSignalDuringAnOutage(t *testing.T) {
	t.Parallel()
	eachReceiver(t, func(t *testing.T, r receiver) {
		r.setDown(true)
		p := forward(t, newSource(t, 3).dir, r.url, "--retry-max", "1h", "--metrics-addr", "127.0.0.1:0")
		eventually(t, func() bool { return p.metric("chronq_forward_failures_total") > 0 })
		require.NoError(t, p.cmd.Process.Signal(syscall.SIGTERM))
		assert.Contains(t, p.exits(143), "3 messages not sent")
	})
}

func TestCatchUpHoldsNoBacklogInMemory(t *testing.T) {
	t.Parallel()
	const size, count = 64 << 10, 2048
	src := newSource(t, 0)
	src.put(t, slices.Repeat([]string{strings.Repeat("x", size)}, count)...)
	var received atomic.Int64
	s := newWebServer(t, nil)
	s.Config.Handler = http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		n, _ := io.Copy(io.Discard, r.Body)
		received.Add(n)
	})
	s.Start()
	p := forward(t, src.dir, s.URL, "--format", "lines", "--metrics-addr", "127.0.0.1:0")
	eventually(t, func() bool { return committed(src.dir) == count })
	assert.EqualValues(t, count*(size+1), received.Load())
	// What the heap has ever taken from the system, against a backlog of 128 MiB.
	_, metrics := p.get("/metrics")
	peak, err := strconv.ParseFloat(regexp.MustCompile(`(?m)^go_memstats_heap_sys_bytes (.+)$`).FindStringSubmatch(metrics)[1], 64)
	require.NoError(t, err)
	assert.Less(t, peak, float64(48<<20))
}

func TestSinkAccountsForAllThatItAccepted(t *testing.T) {
	t.Parallel()
	requests := 0
	s := startWebServer(t, func(http.ResponseWriter, *http.Request, []string) int {
		requests++
		return []int{200, 503, 200}[requests%3]
	})
	target, err := httptarget.New(s.URL + "/live")
	require.NoError(t, err)
	defer target.Close()
	var reported []string
	snk, err := sink.New(target, sink.WithBatchSize(10), sink.WithRetryTime(0), sink.WithRetry(time.Millisecond, time.Millisecond, time.Millisecond),
		sink.WithLogger(quietLog), sink.WithListener(func(b sink.Batch, _ error) error {
			for _, m := range b.Messages {
				reported = append(reported, string(m.Data))
			}
			return nil
		}))
	require.NoError(t, err)
	for _, text := range messages(0, 100) {
		require.NoError(t, snk.Emit(t.Context(), []byte(text)))
	}
	_ = snk.Close(t.Context())
	assert.NotEmpty(t, reported)
	assert.NotEmpty(t, s.arrivals())
	assert.ElementsMatch(t, messages(0, 100), append(texts(s.arrivals()), reported...))
}

func TestForwardWaitsForItsQueue(t *testing.T) {
	t.Parallel()
	dir, s := filepath.Join(testq.Dir(t), "later"), startWebServer(t, acceptAll)
	assert.Contains(t, forward(t, dir, s.URL+"/live").exits(1), "no queue")

	p := forward(t, dir, s.URL+"/live", "--wait")
	p.says("waiting for a queue")
	require.NoError(t, p.cmd.Process.Signal(syscall.SIGTERM))
	p.exits(143)
	assert.NoDirExists(t, dir)

	forward(t, dir, s.URL+"/live", "--wait").says("waiting for a queue")
	source{dir, testq.Appender(t, dir)}.add(t, 3)
	eventually(t, func() bool { return committed(dir) == 3 })
	same(t, messages(0, 3), texts(s.arrivals()))
}

func TestEachRequestHasMessagesOfOneEpoch(t *testing.T) {
	t.Parallel()
	dir := testq.Dir(t)
	var want, got []string
	for first := 0; first < 6; first += 2 {
		src := source{dir, testq.Appender(t, dir)}
		src.add(t, 2)
		want = append(want, fmt.Sprint(src.Epoch(), ":", first, " 2"))
		require.NoError(t, src.Close())
	}
	s := startWebServer(t, func(_ http.ResponseWriter, r *http.Request, _ []string) int {
		got = append(got, r.Header.Get(httptarget.HeaderPosition)+" "+r.Header.Get(httptarget.HeaderCount))
		return http.StatusOK
	})
	forward(t, dir, s.URL+"/live", "--once", "--compress", "gzip").exits(0)
	same(t, messages(0, 6), texts(s.arrivals()))
	assert.Equal(t, want, got)
}

func TestDeadLettersCanBeBounded(t *testing.T) {
	t.Parallel()
	s := startWebServer(t, func(http.ResponseWriter, *http.Request, []string) int { return http.StatusBadRequest })
	src := newSource(t, 0)
	for range 30 {
		src.put(t, strings.Repeat("x", 100<<10))
	}
	forward(t, src.dir, s.URL+"/live", "--once", "--refusal-limit", "100", "--dead-max-size", "1M").exits(0)
	info := testq.Info(t, filepath.Join(src.dir, "dead", "out"))
	assert.EqualValues(t, 30, info.Next)
	assert.NotZero(t, info.First)
}
