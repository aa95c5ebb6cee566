package httptarget

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/chronq/chronq/sink"
)

// maxRetryAfter keeps one wrong header from stopping delivery for days.
const maxRetryAfter = time.Hour

// Response is a receiver's answer to a batch. It is valid only until the check returns.
type Response struct {
	Batch  sink.Batch
	Status int
	Header http.Header
	Body   []byte
}

// CheckResponse is the default judgement of a response.
//
// A 2xx status acknowledges the batch, unless the body is a JSON object whose "errors" is true, a count or a list.
// The statuses 400, 413 and 422 are permanent errors. 408, 429, 5xx and a 413 with Retry-After are outages.
// Any other is a hold. The errors never quote the body, which may quote messages or secrets.
func CheckResponse(r Response) error {
	if r.Status/100 == 2 {
		return checkReport(r)
	}
	// RFC 9110, section 15.5.14: a server sends Retry-After with 413 if the condition is temporary.
	if r.Status == http.StatusRequestEntityTooLarge && r.Header.Get("Retry-After") != "" {
		return sink.RetryAfter(errors.New(statusText(r.Status)), retryAfter(r.Header, time.Now()))
	}
	return sink.RetryAfter(statusError(r.Status), retryAfter(r.Header, time.Now()))
}

func statusText(code int) string { return fmt.Sprintf("status %d %s", code, http.StatusText(code)) }

// statusError returns the marked error for a status other than 2xx.
func statusError(code int) error {
	err := errors.New(statusText(code))
	switch {
	case code == http.StatusBadRequest, code == http.StatusRequestEntityTooLarge, code == http.StatusUnprocessableEntity:
		return sink.Permanent(err)
	case code == http.StatusRequestTimeout, code == http.StatusTooManyRequests, code/100 == 5:
		return err
	case code/100 == 3:
		return sink.Hold(fmt.Errorf("%w: redirects are not followed, so give the final URL", err))
	}
	return sink.Hold(err)
}

// retryAfter reads the header as seconds or as a date. A date counts
// from the response's own, so that the two clocks need not agree.
func retryAfter(h http.Header, now time.Time) time.Duration {
	value := h.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	then, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	if date, err := http.ParseTime(h.Get("Date")); err == nil {
		now = date
	}
	return min(then.Sub(now), maxRetryAfter)
}
