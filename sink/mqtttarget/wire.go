package mqtttarget

import (
	"bufio"
	"crypto/tls"
	"net"
	"sync"
	"time"

	"github.com/chronq/chronq/sink/internal/endpoint"
	"github.com/chronq/chronq/sink/internal/link"
)

// wire is a connection that gathers small reads and writes. Left alone, the Paho
// clients make several system calls for each packet. What waits to be written
// is bounded by the publishes in flight.
type wire struct {
	net.Conn
	link *link.Link
	in   *bufio.Reader

	mu      sync.Mutex
	out     []byte
	closing bool
	wake    chan struct{}
	done    chan struct{}
}

func dial(l *link.Link, broker endpoint.Broker, cfg *tls.Config) (*wire, error) {
	conn, err := l.Dial("tcp", broker.Hosts[0])
	if err != nil {
		return nil, err
	}
	conn = ackPromptly(conn)
	if broker.Scheme == "mqtts" {
		if cfg = cfg.Clone(); cfg == nil {
			cfg = &tls.Config{}
		}
		if cfg.ServerName == "" {
			cfg.ServerName, _, _ = net.SplitHostPort(broker.Hosts[0])
		}
		secure := tls.Client(conn, cfg)
		if err := secure.HandshakeContext(l.Context()); err != nil {
			return nil, err
		}
		conn = secure
	}
	w := &wire{Conn: conn, link: l, in: bufio.NewReader(conn), wake: make(chan struct{}, 1), done: make(chan struct{})}
	go w.writeLoop()
	return w, nil
}

func (w *wire) Read(p []byte) (int, error) { return w.in.Read(p) }

// Write never waits. A failure shows in the link.
func (w *wire) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.out = append(w.out, p...)
	w.signal()
	return len(p), nil
}

func (w *wire) signal() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

func (w *wire) writeLoop() {
	defer close(w.done)
	var buf []byte
	for closing := false; !closing; {
		select {
		case <-w.wake:
		case <-w.link.Context().Done():
			return
		}
		w.mu.Lock()
		buf, w.out, closing = w.out, buf[:0], w.closing
		w.mu.Unlock()
		if len(buf) == 0 {
			continue
		}
		// The reader meets the same failure, after any last word from the broker.
		if _, err := w.Conn.Write(buf); err != nil {
			return
		}
	}
}

// SetWriteDeadline does nothing, since Write never waits.
func (w *wire) SetWriteDeadline(time.Time) error { return nil }

// Close gives a DISCONNECT a moment to leave.
func (w *wire) Close() error {
	w.mu.Lock()
	w.closing = true
	w.signal()
	w.mu.Unlock()
	_ = w.Conn.SetWriteDeadline(time.Now().Add(goodbyeTime))
	<-w.done
	return w.Conn.Close()
}

const goodbyeTime = 200 * time.Millisecond
