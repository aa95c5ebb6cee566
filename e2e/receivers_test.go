package e2e

import (
	"bytes"
	"compress/gzip"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/e2e/testserver"
	"github.com/chronq/chronq/internal/codec"
)

// receiver is a destination with two places, "live" and "late".
type receiver struct {
	url, resendTo string
	setDown       func(bool)
	// arrivals lists all that has come so far, in order.
	arrivals func() []arrival
	// unordered is set if arrivals cannot tell the order between the two places.
	unordered bool
	// once is set if the destination drops repeats.
	once bool
}

type arrival struct{ place, text string }

func texts(arrivals []arrival) (all []string) {
	for _, a := range arrivals {
		all = append(all, a.text)
	}
	return all
}

// receivers has one of each kind. The build tag interop adds to it.
var receivers = map[string]func(*testing.T) receiver{
	"file": fileReceiver, "http": httpReceiver, "mqtt": mqttReceiver, "jetstream": jetStreamReceiver, "kafka": kafkaReceiver,
}

func eachReceiver(t *testing.T, test func(t *testing.T, r receiver)) {
	for name, newReceiver := range receivers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newReceiver(t))
		})
	}
}

// decodeLines requires whole JSON lines.
func decodeLines(t *testing.T, place string, lines []byte) (all []arrival) {
	for line := range bytes.Lines(lines) {
		msg, err := codec.DecodeJSON(nil, line)
		assert.NoError(t, err, "%q", line)
		all = append(all, arrival{place, string(msg)})
	}
	return all
}

// fileReceiver is down while the link to its directory is gone, as with a disk that is not mounted.
func fileReceiver(t *testing.T) receiver {
	dir, link := t.TempDir(), filepath.Join(t.TempDir(), "disk")
	r := receiver{url: "file://" + link + "/live", resendTo: link + "/late", unordered: true}
	r.setDown = func(down bool) {
		if _ = os.Remove(link); !down {
			require.NoError(t, os.Symlink(dir, link))
		}
	}
	r.arrivals = func() (all []arrival) {
		for _, place := range []string{"late", "live"} {
			lines, _ := os.ReadFile(filepath.Join(dir, place))
			all = append(all, decodeLines(t, place, lines[:bytes.LastIndexByte(lines, '\n')+1])...)
		}
		return all
	}
	r.setDown(false)
	return r
}

// webServer keeps the messages of each request to which status answers with 2xx.
type webServer struct {
	*httptest.Server
	mu       sync.Mutex
	accepted []arrival
}

func newWebServer(t *testing.T, status func(w http.ResponseWriter, r *http.Request, msgs []string) int) *webServer {
	s := &webServer{}
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Content-Encoding") == "gzip" {
			r.Body = must(gzip.NewReader(r.Body))
		}
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return // the client is gone
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		msgs := decodeLines(t, r.URL.Path[1:], body)
		code := status(w, r, texts(msgs))
		if code/100 == 2 {
			s.accepted = append(s.accepted, msgs...)
		}
		w.WriteHeader(code)
	}))
	t.Cleanup(s.Close)
	return s
}

func startWebServer(t *testing.T, status func(w http.ResponseWriter, r *http.Request, msgs []string) int) *webServer {
	s := newWebServer(t, status)
	s.Start()
	return s
}

func acceptAll(http.ResponseWriter, *http.Request, []string) int { return http.StatusNoContent }

func (s *webServer) arrivals() []arrival {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.accepted)
}

func httpReceiver(t *testing.T) receiver {
	s := startWebServer(t, acceptAll)
	c := newCable(t, s.Listener.Addr().String())
	return receiver{url: "http://" + c.host + "/live", resendTo: "/late", setDown: c.setCut, arrivals: s.arrivals}
}

// testStream takes the subjects "live" and "late", and so the MQTT topics of those names.
func testStream(t *testing.T, js jetstream.JetStream, configure ...func(*jetstream.StreamConfig)) jetstream.Stream {
	cfg := jetstream.StreamConfig{Name: "S", Subjects: []string{"live", "late"}}
	for _, c := range configure {
		c(&cfg)
	}
	return testserver.CreateStream(t, js, cfg)
}

// streamArrivals returns a function that reads stream up to its present end.
func streamArrivals(t *testing.T, stream jetstream.Stream) func() []arrival {
	var all []arrival
	var last uint64
	return func() []arrival {
		info, err := stream.Info(t.Context())
		require.NoError(t, err)
		if last >= info.State.LastSeq {
			return all
		}
		consumer, err := stream.OrderedConsumer(t.Context(), jetstream.OrderedConsumerConfig{
			DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: last + 1,
		})
		require.NoError(t, err)
		iter, err := consumer.Messages()
		require.NoError(t, err)
		defer iter.Stop()
		for last < info.State.LastSeq {
			m, err := iter.Next(jetstream.NextMaxWait(testserver.Patience))
			require.NoError(t, err)
			meta, err := m.Metadata()
			require.NoError(t, err)
			all, last = append(all, arrival{m.Subject(), string(m.Data())}), meta.Sequence.Stream
		}
		return all
	}
}

func jetStreamReceiver(t *testing.T) receiver {
	server := testserver.StartNATS(t)
	stream := testStream(t, testserver.Connect(t, server.Host()))
	c := newCable(t, server.Host())
	return receiver{url: "nats://" + c.host + "/live", resendTo: "late", setDown: c.setCut, arrivals: streamArrivals(t, stream), once: true}
}

func mqttReceiver(t *testing.T) receiver {
	server := testserver.StartNATS(t, testserver.WithMQTT)
	stream := testStream(t, testserver.Connect(t, server.Host()))
	c := newCable(t, server.MQTTHost())
	return receiver{url: "mqtt://" + c.host + "/live", resendTo: "late", setDown: c.setCut, arrivals: streamArrivals(t, stream)}
}

// cable passes TCP on to a server. Cutting it loses whatever is on its way, acknowledgements too.
type cable struct {
	host  string
	mu    sync.Mutex
	cut   bool
	conns []net.Conn
}

func newCable(t *testing.T, server string) *cable {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	c := &cable{host: l.Addr().String()}
	t.Cleanup(func() {
		l.Close()
		c.setCut(true)
	})
	go func() {
		for {
			near, err := l.Accept()
			if err != nil {
				return
			}
			c.join(near, server)
		}
	}()
	return c
}

func (c *cable) join(near net.Conn, server string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cut {
		near.Close()
		return
	}
	far, err := net.Dial("tcp", server)
	if err != nil {
		near.Close()
		return
	}
	c.conns = append(c.conns, near, far)
	pass := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		to.Close()
	}
	go pass(near, far)
	go pass(far, near)
}

func (c *cable) setCut(cut bool) {
	if !cut && c.cut { // only the test's goroutine changes it
		// A connection from the outage may be waiting to be accepted, with a request in it. They are taken in order.
		last := must(net.Dial("tcp", c.host))
		_, _ = io.Copy(io.Discard, last)
		last.Close()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cut = cut; cut {
		for _, conn := range c.conns {
			conn.Close()
		}
		c.conns = nil
	}
}
