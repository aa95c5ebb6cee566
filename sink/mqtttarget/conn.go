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

// bufferedConn is a connection that gathers small reads and writes. Left alone, the Paho
// clients make several system calls for each packet. What waits to be written
// is bounded by the publishes in flight.
type bufferedConn struct {
	net.Conn
	link *link.Link
	in   *bufio.Reader

	mu      sync.Mutex
	out     []byte
	closing bool
	wake    chan struct{}
	done    chan struct{}
}

func dial(l *link.Link, broker endpoint.Broker, cfg *tls.Config) (*bufferedConn, error) {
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
	w := &bufferedConn{Conn: conn, link: l, in: bufio.NewReader(conn), wake: make(chan struct{}, 1), done: make(chan struct{})}
	go w.writeLoop()
	return w, nil
}

func (w *bufferedConn) Read(p []byte) (int, error) { return w.in.Read(p) }

// Write never waits. A failure shows in the link.
func (w *bufferedConn) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.out = append(w.out, p...)
	w.signal()
	return len(p), nil
}

func (w *bufferedConn) signal() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

func (w *bufferedConn) writeLoop() {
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
		// The error is left for the reader, which first reads any DISCONNECT that says why.
		if _, err := w.Conn.Write(buf); err != nil {
			return
		}
	}
}

// SetWriteDeadline does nothing, since Write never waits.
func (w *bufferedConn) SetWriteDeadline(time.Time) error { return nil }

// Close first writes what is buffered, such as a DISCONNECT.
func (w *bufferedConn) Close() error {
	w.mu.Lock()
	w.closing = true
	w.signal()
	w.mu.Unlock()
	_ = w.Conn.SetWriteDeadline(time.Now().Add(disconnectTime))
	<-w.done
	return w.Conn.Close()
}

// disconnectTime is how long Close waits for the last packets to be written.
const disconnectTime = 200 * time.Millisecond
