package httptarget

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/sink"
	"github.com/chronq/chronq/sink/format"
)

var two = sink.Batch{Queue: queue.ID{0xab}, Resent: true, Messages: []sink.Message{
	{Data: []byte("a"), Position: queue.Position{Epoch: 3, Index: 7}},
	{Data: []byte("b"), Position: queue.Position{Epoch: 3, Index: 8}},
}}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func send(t *testing.T, url string, opts ...Option) error {
	target, err := New(url, opts...)
	require.NoError(t, err)
	defer target.Close()
	return target.Send(t.Context(), two)
}

func TestRequest(t *testing.T) {
	requests := make(chan *http.Request, 1)
	url := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		assert.Equal(t, "a\nb\n", string(body))
		requests <- r
	})
	withUser := strings.Replace(url, "//", "//me:p%2Fw@", 1)
	require.NoError(t, send(t, withUser+"/in?k=v", WithFormat(format.Lines), WithHeader("x-site", "eu"), WithHeader("Host", "virtual")))
	r := <-requests
	assert.Equal(t, "POST virtual/in?k=v", r.Method+" "+r.Host+r.RequestURI)
	for name, want := range map[string]string{
		HeaderQueue: two.Queue.String(), HeaderPosition: "3:7", HeaderCount: "2", HeaderResent: "true",
		"Content-Type": "text/plain", "Content-Length": "4", "X-Site": "eu", "Authorization": "Basic bWU6cC93",
	} {
		assert.Equal(t, want, r.Header.Get(name), name)
	}
	require.NoError(t, send(t, withUser, WithFormat(format.Lines), WithBearerToken("t")))
	assert.Equal(t, "Bearer t", (<-requests).Header.Get("Authorization"))
}

func TestEachStatus(t *testing.T) {
	var status, requests atomic.Int32
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(int(status.Load()))
	})
	for want, codes := range map[string][]int32{
		"acknowledged": {200, 201, 202, 204},
		"retried":      {408, 429, 500, 502, 503, 504},
		"held":         {301, 302, 303, 307, 308, 401, 403, 404, 405, 415},
		"refused":      {400, 413, 422},
	} {
		for _, code := range codes {
			status.Store(code)
			got := "retried"
			switch err := send(t, url); {
			case err == nil:
				got = "acknowledged"
			case sink.IsHold(err):
				got = "held"
			case sink.IsPermanent(err):
				got = "refused"
			}
			assert.Equal(t, want, got, code)
			assert.EqualValues(t, 1, requests.Swap(0), "a target neither retries nor follows a redirect")
		}
	}
}

func TestRetryAfter(t *testing.T) {
	const date = "Sun, 06 Nov 1994 08:49:37 GMT" // far from this machine's clock
	for value, want := range map[string]time.Duration{
		"7":                              7 * time.Second,
		"Sun, 06 Nov 1994 08:50:07 GMT":  30 * time.Second,
		"Sunday, 06-Nov-94 08:50:07 GMT": 30 * time.Second,
		"Sun Nov  6 08:50:07 1994":       30 * time.Second,
		"Sun, 06 Nov 1994 08:00:00 GMT":  0,
		"99999999999999999999":           time.Hour,
		"-5":                             0,
		"soon":                           0,
	} {
		err := send(t, serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header()["Date"], w.Header()["Retry-After"] = []string{date}, []string{value}
			w.WriteHeader(http.StatusTooManyRequests)
		}))
		require.ErrorContains(t, err, "429")
		assert.Equal(t, want, sink.RetryDelay(err), value)
	}
}

func TestSilentServer(t *testing.T) {
	url := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	})
	err := send(t, url, WithTimeout(20*time.Millisecond))
	assert.ErrorContains(t, err, "no answer in 20ms")
	assert.False(t, sink.IsHold(err) || sink.IsPermanent(err))

	target, err := New(url)
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	assert.ErrorIs(t, target.Send(ctx, two), context.DeadlineExceeded)
}

func TestCertificatesAreVerified(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { assert.Equal(t, 2, r.ProtoMajor) }))
	server.EnableHTTP2, server.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	err := send(t, server.URL)
	assert.ErrorContains(t, err, "certificate")
	assert.True(t, sink.IsHold(err))

	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	assert.NoError(t, send(t, server.URL, WithTLS(&tls.Config{RootCAs: roots})))
}

func TestErrorsHaveNoSecrets(t *testing.T) {
	refusing := serve(t, func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "wrong: secret", http.StatusForbidden) })
	breaking := serve(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	for _, url := range []string{refusing, breaking} {
		err := send(t, strings.Replace(url, "//", "//secret:secret@", 1)+"/secret?key=secret")
		require.ErrorContains(t, err, url)
		assert.NotContains(t, err.Error(), "secret")
	}
	for url, opt := range map[string]Option{
		"http://me:secret%zz@host/": WithFormat(format.Lines),
		"ftp://me:secret@host/":     WithFormat(format.Lines),
		"http://host/?k=secret x":   WithFormat(format.Lines),
		"http://host/1":             WithBearerToken("secret\r\nX: y"),
		"http://host/2":             WithHeader("Bearer secret", ""),
		"http://host/3":             WithTLS(&tls.Config{}),
		"http://host/4":             WithTimeout(0),
	} {
		_, err := New(url, opt)
		require.Error(t, err, url)
		assert.NotContains(t, err.Error(), "secret")
	}
}

func TestABodyThatIsAnsweredEarlyIsNotReused(t *testing.T) {
	hold := make(chan struct{})
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "0")
		w.WriteHeader(http.StatusRequestEntityTooLarge)
		assert.NoError(t, http.NewResponseController(w).Flush())
		<-hold
	})
	defer close(hold)
	target, err := New(url, WithFormat(format.Len32))
	require.NoError(t, err)
	defer target.Close()
	moreThanSocketsHold := sink.Batch{Messages: []sink.Message{{Data: make([]byte, 16<<20)}}}
	require.True(t, sink.IsPermanent(target.Send(t.Context(), moreThanSocketsHold)))
	assert.Nil(t, target.spare.Load())
}
