// Package httptarget posts batches to a URL.
package httptarget

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/chronq/chronq/sink"
	"github.com/chronq/chronq/sink/format"
	"github.com/chronq/chronq/sink/internal/link"
)

// The headers that describe a batch. A retry may cut the messages into other
// batches, so a receiver drops repeats by message and not by request.
const (
	HeaderQueue    = "Chronq-Queue"    // the queue's id
	HeaderPosition = "Chronq-Position" // "epoch:index" of the first message
	HeaderCount    = "Chronq-Count"    // the number of messages, whose indexes are consecutive
	HeaderResent   = "Chronq-Resent"   // "true" or "false"
)

var contentTypes = map[format.Format]string{
	format.JSONL: "application/x-ndjson",
	format.Lines: "text/plain",
	format.Len32: "application/octet-stream",
}

// Target sends each batch as the body of one POST. Any 2xx status acknowledges it.
// It is safe for concurrent use.
type Target struct {
	config
	url       *url.URL
	transport *http.Transport
	spare     atomic.Pointer[[]byte] // a body's buffer that nothing reads any more
}

type config struct {
	format  format.Format
	header  http.Header
	tls     *tls.Config
	timeout time.Duration
}

// Option changes a default of [New].
type Option func(*config)

// WithFormat sets the layout of the body. The default is [format.JSONL].
func WithFormat(f format.Format) Option { return func(c *config) { c.format = f } }

// WithHeader sets a header on every request.
func WithHeader(name, value string) Option { return func(c *config) { c.header.Set(name, value) } }

// WithBasicAuth sets the user name and password, in place of any in the URL.
func WithBasicAuth(user, password string) Option {
	return WithHeader("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user+":"+password)))
}

// WithBearerToken authorizes each request with token.
func WithBearerToken(token string) Option { return WithHeader("Authorization", "Bearer "+token) }

// WithTLS sets the authorities to trust and the client's certificate, for an https:// URL.
// By default the server's certificate is verified against the system's authorities.
func WithTLS(cfg *tls.Config) Option { return func(c *config) { c.tls = cfg } }

// WithTimeout sets the time that one request may take. The default is 30 s.
func WithTimeout(d time.Duration) Option { return func(c *config) { c.timeout = d } }

// New returns a target for an http:// or https:// URL. It honours HTTP_PROXY, HTTPS_PROXY and NO_PROXY.
func New(rawURL string, opts ...Option) (*Target, error) {
	u, err := url.Parse(rawURL)
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		// The parser's error quotes the URL.
		return nil, errors.New("the URL is not of the form http[s]://[user:password@]host[:port]/path; " +
			"percent-encode any of / ? # @ % in a password")
	}
	t := &Target{url: u, config: config{format: format.JSONL, header: http.Header{"User-Agent": {"chronq"}}, timeout: 30 * time.Second}}
	if u.User != nil {
		password, _ := u.User.Password()
		WithBasicAuth(u.User.Username(), password)(&t.config)
		u.User = nil
	}
	for _, opt := range opts {
		opt(&t.config)
	}
	if err := t.validate(); err != nil {
		return nil, err
	}
	if t.header.Get("Content-Type") == "" {
		t.header.Set("Content-Type", contentTypes[t.format])
	}
	t.transport = &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: t.timeout}).DialContext,
		TLSClientConfig:     t.tls.Clone(),
		TLSHandshakeTimeout: t.timeout,
		ForceAttemptHTTP2:   true,
		IdleConnTimeout:     90 * time.Second,
		WriteBufferSize:     256 << 10, // a usual batch in one system call, and not one for each 32 KiB
		// Without pings, a dead HTTP/2 connection would be used for attempt after attempt.
		HTTP2: &http.HTTP2Config{SendPingTimeout: t.timeout, PingTimeout: t.timeout},
	}
	return t, nil
}

func (t *Target) validate() error {
	for name, values := range t.header {
		if name == "" || strings.ContainsFunc(name, notInToken) {
			return errors.New("a header's name is empty, or has a space or another character that it may not")
		}
		if strings.ContainsFunc(values[0], unicode.IsControl) {
			return fmt.Errorf("the value of header %s has a line break or another control character", name)
		}
	}
	// It would be sent as it is, and the 400 that follows blamed on the messages.
	if strings.Contains(t.url.RawQuery, " ") {
		return errors.New("the URL's query has a space: write it as %20")
	}
	if t.tls != nil && t.url.Scheme != "https" {
		return errors.New("TLS settings need an https:// URL")
	}
	return errors.Join(t.format.Validate(), link.CheckTimeout(t.timeout))
}

// notInToken reports whether RFC 9110 keeps r out of a header's name.
func notInToken(r rune) bool {
	return r <= ' ' || r >= 0x7f || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r)
}

// Send posts b. The statuses 400, 413 and 422 are permanent errors; 408, 429 and 5xx are
// outages; any other but 2xx is a hold. Redirects are not followed.
func (t *Target) Send(ctx context.Context, b sink.Batch) error {
	if len(b.Messages) == 0 {
		return nil
	}
	deadline := time.Now().Add(t.timeout)
	attempt, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	buf := t.spare.Swap(nil)
	if buf == nil {
		buf = new([]byte)
	}
	*buf = t.format.Append((*buf)[:0], b)
	body := &body{data: *buf}

	// Unlike a Client, a Transport neither follows redirects nor quotes the URL in its errors.
	resp, err := t.transport.RoundTrip(t.request(attempt, b, body))
	if err != nil {
		if time.Until(deadline) <= 0 && ctx.Err() == nil { // by the clock, since the transport's own timers may fire first
			err = fmt.Errorf("%w in %v", link.ErrTimeout, t.timeout)
		}
		return fmt.Errorf("%v: %w", t, link.HoldTLS(err))
	}
	// Reading to the end keeps the connection. The text may quote messages, and goes nowhere.
	_, _ = io.CopyN(io.Discard, resp.Body, 64<<10)
	_ = resp.Body.Close()
	if body.readers.Load() == 0 {
		t.spare.Store(buf)
	}
	if err := verdict(resp, time.Now()); err != nil {
		return fmt.Errorf("%v: %w", t, err)
	}
	return nil
}

func (t *Target) request(ctx context.Context, b sink.Batch, body *body) *http.Request {
	header := t.header.Clone()
	header.Set(HeaderQueue, b.Queue.String())
	header.Set(HeaderPosition, b.Messages[0].Position.String())
	header.Set(HeaderCount, strconv.Itoa(len(b.Messages)))
	header.Set(HeaderResent, strconv.FormatBool(b.Resent))
	req := &http.Request{
		Method: http.MethodPost, URL: t.url, Host: header.Get("Host"), Header: header,
		ContentLength: int64(len(body.data)), GetBody: body.open,
	}
	req.Body, _ = body.open()
	return req.WithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteRequest: body.written}))
}

// body counts the readers that may not be done with its data: a transport can go on reading after the response has come.
type body struct {
	data    []byte
	readers atomic.Int32
}

// open returns a type that the transport knows to be in memory, and so writes together with the headers.
func (b *body) open() (io.ReadCloser, error) {
	b.readers.Add(1)
	return io.NopCloser(bytes.NewReader(b.data)), nil
}

func (b *body) written(info httptrace.WroteRequestInfo) {
	if info.Err == nil {
		b.readers.Add(-1)
	}
}

// String returns the URL's scheme and host. Its path and query are often secrets.
func (t *Target) String() string { return t.url.Scheme + "://" + t.url.Host }

// Close closes the connections that are kept for later requests.
func (t *Target) Close() error {
	t.transport.CloseIdleConnections()
	return nil
}
