package httptarget

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/sink"
)

// outcome says how a sender treats err.
func outcome(err error) string {
	kind := "retried"
	switch {
	case err == nil:
		return "acknowledged"
	case sink.IsHold(err):
		kind = "held"
	case sink.IsPermanent(err):
		kind = "refused"
	case sink.IsRejected(err):
		kind = "rejected"
	}
	return fmt.Sprint(kind, " after ", sink.Acknowledged(err))
}

func answering(t *testing.T, body string) string {
	return serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) })
}

func items(first, second int) string {
	return fmt.Sprintf(`{"took":1,"errors":true,"items":[{"create":{"status":%d}},{"index":{"status":%d,"error":"secret"}}]}`, first, second)
}

func TestFailuresInTheBodyOfA200(t *testing.T) {
	long := `{"items":[` + strings.Repeat(`{"index":{"status":201}},`, 20_000) + `{}], "errors" : true}`
	for body, want := range map[string]string{
		"":                              "acknowledged",
		"ok":                            "acknowledged",
		`{"errors":false}`:              "acknowledged",
		`{"errors":[ ]}`:                "acknowledged",
		`{"echo":{"errors":true}}`:      "acknowledged",
		`{"errors":true}`:               "rejected after 0",
		"\ufeff\r\n" + `{"errors":2}`:   "rejected after 0",
		`{"errors":[{"why":"secret"}]}`: "rejected after 0",
		long:                            "rejected after 0",
		items(201, 201):                 "rejected after 0",
		items(201, 400):                 "refused after 1",
		items(201, 429):                 "retried after 1",
		items(403, 201):                 "held after 0",
		items(409, 201):                 "held after 0",
	} {
		err := send(t, answering(t, body))
		assert.Equal(t, want, outcome(err), "%.80s", body)
		assert.NotContains(t, fmt.Sprint(err), "secret")
	}
}

func TestAReportThatIsCutShortOrCompressedIsNoAcknowledgement(t *testing.T) {
	cut := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "100")
		_, _ = io.WriteString(w, `{"took":1,"err`)
	})
	assert.Equal(t, "retried after 0", outcome(send(t, cut)))

	compressed := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		z := gzip.NewWriter(w)
		_, _ = io.WriteString(z, items(201, 400))
		_ = z.Close()
	})
	assert.Equal(t, "refused after 1", outcome(send(t, compressed, WithHeader("Accept-Encoding", "gzip"))))
}

func TestTooLargeWithRetryAfterIsAnOutage(t *testing.T) {
	for value, want := range map[string]time.Duration{"7": 7 * time.Second, "0": 0} {
		err := send(t, serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", value)
			w.WriteHeader(http.StatusRequestEntityTooLarge)
		}))
		assert.Equal(t, "retried after 0", outcome(err))
		assert.Equal(t, want, sink.RetryDelay(err))
	}
}

func TestHooksAndGzip(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, []string{"text/csv", "gzip"}, []string{r.Header.Get("Content-Type"), r.Header.Get("Content-Encoding")})
		if z, err := gzip.NewReader(r.Body); assert.NoError(t, err) {
			text, _ := io.ReadAll(z)
			w.WriteHeader(http.StatusConflict)
			_, _ = w.Write(text)
		}
	})
	errEmpty := errors.New("an empty message")
	var answers []string
	target, err := New(url, WithGzip(),
		WithEncoder("text/csv", func(dst []byte, b sink.Batch) ([]byte, error) {
			for _, m := range b.Messages {
				if len(m.Data) == 0 {
					return nil, sink.Permanent(errEmpty)
				}
				dst = fmt.Appendf(dst, "%d,%s;", m.Position.Index, m.Data)
			}
			return dst, nil
		}),
		WithResponseCheck(func(r Response) error {
			answers = append(answers, fmt.Sprint(r.Status, " ", len(r.Batch.Messages), " ", string(r.Body)))
			return nil
		}))
	require.NoError(t, err)
	require.NoError(t, target.Send(t.Context(), two))
	require.NoError(t, target.Send(t.Context(), sink.Batch{Messages: two.Messages[1:]}))
	assert.Equal(t, "refused after 0", outcome(target.Send(t.Context(), sink.Batch{Messages: make([]sink.Message, 1)})))

	require.NoError(t, target.Close())
	assert.ErrorIs(t, target.Send(t.Context(), two), queue.ErrClosed)
	assert.Equal(t, []string{"409 2 7,a;8,b;", "409 1 8,b;"}, answers)
}

func TestBulk(t *testing.T) {
	var b sink.Batch
	for i, text := range []string{"{\n \"a\": 1\r\n}\r", "{not \"JSON\"\n", "12"} {
		b.Messages = append(b.Messages, sink.Message{Data: []byte(text), Salt: 0xff, Time: time.Unix(1, 5), Position: queue.Position{Index: uint64(i)}})
	}
	body, err := encodeBulk(nil, b)
	require.NoError(t, err)
	assert.Equal(t, `{"create":{"_id":"ff-0"}}
{"a":1}
{"create":{"_id":"ff-1"}}
{"@timestamp":"1970-01-01T00:00:01.000000005Z","message":"{not \"JSON\"\n"}
{"create":{"_id":"ff-2"}}
{"@timestamp":"1970-01-01T00:00:01.000000005Z","message":"12"}
`, string(body))
	b.Messages[1].Data = []byte("\xff")
	_, err = encodeBulk(nil, b)
	assert.True(t, sink.IsPermanent(err))

	assert.Equal(t, "acknowledged", outcome(send(t, answering(t, items(409, 201)), WithBulk())), "a conflict is a repeat")
	assert.Equal(t, "refused after 1", outcome(send(t, answering(t, items(409, 400)), WithBulk())))
	for _, notBulk := range []string{"", "<html>Sign in</html>", `{"errors":false,"items":[]}`} {
		assert.Equal(t, "rejected after 0", outcome(send(t, answering(t, notBulk), WithBulk())), notBulk)
	}
}
