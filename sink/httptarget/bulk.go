package httptarget

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"
	"unicode/utf8"

	"github.com/chronq/chronq/sink"
)

// WithBulk speaks the bulk API of Elasticsearch and OpenSearch, for a URL that ends in /INDEX/_bulk.
// It sets the encoder and the response check.
//
// A message that is a JSON object is the document. Any other text becomes the field "message" of a document
// whose "@timestamp" is the message's time, and a message that is not UTF-8 is refused. Each document has
// an id that is the same on every attempt, so the index stores it once.
func WithBulk() Option {
	return func(c *config) { c.contentType, c.encode, c.check = "application/x-ndjson", encodeBulk, checkBulk }
}

func encodeBulk(dst []byte, b sink.Batch) ([]byte, error) {
	out := bytes.NewBuffer(dst)
	for _, m := range b.Messages {
		if !utf8.Valid(m.Data) {
			return nil, sink.Permanent(errors.New("a message is not UTF-8, so it cannot be a document"))
		}
		fmt.Fprintf(out, "{\"create\":{\"_id\":\"%x-%d\"}}\n", m.Salt, m.Position.Index)
		// Compact puts the object on one line, and writes nothing if it is not valid JSON.
		if bytes.HasPrefix(bytes.TrimSpace(m.Data), []byte("{")) && json.Compact(out, m.Data) == nil {
			out.WriteByte('\n')
			continue
		}
		err := json.NewEncoder(out).Encode(struct {
			Time    time.Time `json:"@timestamp"`
			Message string    `json:"message"`
		}{m.Time.UTC(), string(m.Data)})
		if err != nil {
			return nil, sink.Permanent(err)
		}
	}
	return out.Bytes(), nil
}

// checkBulk acknowledges only what the response lists as stored. The documents have the
// ids of encodeBulk, so a conflict means that an earlier attempt stored the message.
func checkBulk(r Response) error {
	if r.Status/100 != 2 {
		return CheckResponse(r)
	}
	statuses := readReport(r.Body).statuses(len(r.Batch.Messages))
	if statuses == nil {
		return sink.Rejected(fmt.Errorf("%s, but not from a bulk API: the URL should end in /INDEX/_bulk", statusText(r.Status)))
	}
	return firstFailure(r.Batch, statuses, func(status int) bool { return status/100 == 2 || status == http.StatusConflict })
}

// checkReport looks for failures in the body of a 2xx response.
func checkReport(r Response) error {
	report := readReport(r.Body)
	if !report.failed() {
		return nil
	}
	return cmp.Or(
		firstFailure(r.Batch, report.statuses(len(r.Batch.Messages)), func(status int) bool { return status/100 == 2 }),
		sink.Rejected(fmt.Errorf("%s, but the body reports errors", statusText(r.Status))))
}

// firstFailure returns the error for the first message whose status is not stored, or nil.
func firstFailure(b sink.Batch, statuses []int, stored func(status int) bool) error {
	for i, status := range statuses {
		if !stored(status) {
			return sink.Partial(i, fmt.Errorf("the receiver did not store message %v: %w", b.Messages[i].Position, statusError(status)))
		}
	}
	return nil
}

// report is the part of a JSON response that says what became of the messages.
type report struct{ Errors, Items json.RawMessage }

// readReport returns an empty report if body is not a JSON object.
func readReport(body []byte) (r report) {
	if len(body) > 0 {
		_ = json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(body, []byte("\ufeff")))).Decode(&r)
	}
	return r
}

// statuses returns the status of each message, or nil unless the report has exactly count of them.
func (r report) statuses(count int) (all []int) {
	// Each item has one key, which is the action, as in {"create":{"status":201}}.
	var items []map[string]struct{ Status int }
	if json.Unmarshal(r.Items, &items) != nil {
		return nil
	}
	for _, item := range items {
		for _, result := range item {
			all = append(all, result.Status)
		}
	}
	if len(items) != count || len(all) != count {
		return nil
	}
	return all
}

// failed reports whether the field "errors" is anything but absent, false, zero or empty.
func (r report) failed() bool {
	switch string(bytes.Join(bytes.Fields(r.Errors), nil)) {
	case "", "null", "false", "0", `""`, "[]", "{}":
		return false
	}
	return true
}
