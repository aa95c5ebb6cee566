// Package httptarget posts batches to a URL.
//
// Each batch is the body of one POST, laid out by a format or an [Encoder]. The response decides whether the
// batch counts as delivered: by default [CheckResponse] reads its status, and the failures that its body lists.
package httptarget

import (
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

	"golang.org/x/net/http/httpguts"

	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/sink"
	"github.com/chronq/chronq/sink/format"
	"github.com/chronq/chronq/sink/internal/link"
)

// The headers that describe a batch. A retry may cut the messages into other
// batches, so a receiver drops repeats by message and not by request.
const (
	HeaderQueue    = "Chronq-Queue"    // the queue's id
	HeaderPosition = "Chronq-Position" // "epoch:index" of the first message
	HeaderCount    = "Chronq-Count"    // the number of messages, which have one epoch and consecutive indexes
	HeaderResent   = "Chronq-Resent"   // "true" or "false"
)

var contentTypes = map[format.Format]string{
	format.JSONL: "application/x-ndjson",
	format.Lines: "text/plain",
	format.Len32: "application/octet-stream",
}

// Target sends each batch as the body of one POST. It is safe for concurrent use.
type Target struct {
	config
	url       *url.URL
	transport *http.Transport
	spare     atomic.Pointer[requestBody] // kept for its buffers, once the transport is done with it
	closed    atomic.Bool
}

type config struct {
	format      format.Format
	header      http.Header
	tls         *tls.Config
	timeout     time.Duration
	encode      Encoder
	contentType string
	check       func(Response) error
	gzip        bool
}

// Option changes a default of [New].
type Option func(*config)

// WithFormat sets the layout of the body. The default is [format.JSONL].
func WithFormat(f format.Format) Option { return func(c *config) { c.format = f } }

// Encoder appends the body for a batch to dst. An error fails the Send, and nothing is posted.
// Mark it with [sink.Permanent] if a message can never be encoded.
type Encoder func(dst []byte, b sink.Batch) ([]byte, error)

// WithEncoder makes each body with encode, in place of a format.
func WithEncoder(contentType string, encode Encoder) Option {
	return func(c *config) { c.contentType, c.encode = contentType, encode }
}

// WithResponseCheck replaces [CheckResponse], which check may call for the cases that it does not handle.
// Its result is that of Send, so nil says that the receiver has stored the whole batch.
func WithResponseCheck(check func(Response) error) Option { return func(c *config) { c.check = check } }

// WithGzip compresses each body, and sets Content-Encoding.
func WithGzip() Option { return func(c *config) { c.gzip = true } }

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
	if t.encode == nil {
		t.contentType = contentTypes[t.format]
		t.encode = func(dst []byte, b sink.Batch) ([]byte, error) { return t.format.Append(dst, b), nil }
	}
	if t.check == nil {
		t.check = CheckResponse
	}
	if t.header.Get("Content-Type") == "" {
		t.header.Set("Content-Type", t.contentType)
	}
	if t.gzip {
		t.header.Set("Content-Encoding", "gzip")
	}
	// The transport decompresses a response only if it has set this header itself, and the check must be able to read it.
	t.header.Del("Accept-Encoding")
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
		if !httpguts.ValidHeaderFieldName(name) {
			return errors.New("a header's name is empty, or has a space or another character that it may not")
		}
		if !httpguts.ValidHeaderFieldValue(values[0]) {
			return fmt.Errorf("the value of header %s has a line break or another control character", name)
		}
	}
	// The space would be sent as it is, and the server's 400 would then turn the messages into dead letters.
	if strings.Contains(t.url.RawQuery, " ") {
		return errors.New("the URL's query has a space: write it as %20")
	}
	if t.tls != nil && t.url.Scheme != "https" {
		return errors.New("TLS settings need an https:// URL")
	}
	return errors.Join(t.format.Validate(), link.CheckTimeout(t.timeout))
}

// Send posts b, and returns what the response check says. Redirects are not followed.
func (t *Target) Send(ctx context.Context, b sink.Batch) error {
	if err := t.send(ctx, b); err != nil {
		return fmt.Errorf("%v: %w", t, err)
	}
	return nil
}

func (t *Target) send(ctx context.Context, b sink.Batch) error {
	if t.closed.Load() {
		return queue.ErrClosed
	}
	if len(b.Messages) == 0 {
		return nil
	}
	body := t.spare.Swap(nil)
	if body == nil {
		body = new(requestBody)
	}
	if err := body.fill(b, t.encode, t.gzip); err != nil {
		return err
	}
	deadline := time.Now().Add(t.timeout)
	attempt, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	resp, err := t.post(attempt, b, body)
	if err != nil {
		if time.Until(deadline) <= 0 && ctx.Err() == nil { // by the clock, since the transport's own timers may fire first
			err = fmt.Errorf("%w in %v", link.ErrTimeout, t.timeout)
		}
		return link.HoldTLS(err)
	}
	if body.readers.Load() == 0 {
		t.spare.Store(body)
	}
	return t.check(resp)
}

// maxResponseBytes is enough for a report on each of some 200,000 messages.
const maxResponseBytes = 64 << 20

func (t *Target) post(ctx context.Context, b sink.Batch, body *requestBody) (Response, error) {
	// Unlike a Client, a Transport neither follows redirects nor quotes the URL in its errors.
	resp, err := t.transport.RoundTrip(t.request(ctx, b, body))
	if err != nil {
		return Response{}, err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(io.LimitReader(resp.Body, maxResponseBytes+1))
	// The part of a body that was not read could say that a 2xx is not a success. Other statuses are clear without it.
	if success := resp.StatusCode/100 == 2; success && err != nil {
		return Response{}, fmt.Errorf("reading the response: %w", err)
	} else if success && len(text) > maxResponseBytes {
		return Response{}, sink.Hold(fmt.Errorf("the response is longer than %d MiB: send smaller batches", maxResponseBytes>>20))
	}
	return Response{Batch: b, Status: resp.StatusCode, Header: resp.Header, Body: text}, nil
}

func (t *Target) request(ctx context.Context, b sink.Batch, body *requestBody) *http.Request {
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

// String returns the URL's scheme and host. Its path and query are often secrets.
func (t *Target) String() string { return t.url.Scheme + "://" + t.url.Host }

// Close closes the connections that are kept for later requests. A later Send fails with [queue.ErrClosed].
func (t *Target) Close() error {
	t.closed.Store(true)
	t.transport.CloseIdleConnections()
	return nil
}
