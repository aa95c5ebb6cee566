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

// verdict turns a response into Send's result.
func verdict(resp *http.Response, now time.Time) error {
	code := resp.StatusCode
	if code/100 == 2 {
		return nil
	}
	// The server's own wording stays out of logs and terminals.
	err := fmt.Errorf("status %d %s", code, http.StatusText(code))
	switch {
	case code == http.StatusBadRequest, code == http.StatusRequestEntityTooLarge, code == http.StatusUnprocessableEntity:
		return sink.Permanent(err)
	case code == http.StatusRequestTimeout, code == http.StatusTooManyRequests, code/100 == 5:
	case code/100 == 3:
		err = sink.Hold(fmt.Errorf("%w: redirects are not followed, so give the final URL", err))
	default:
		err = sink.Hold(err)
	}
	if delay := retryAfter(resp.Header, now); delay > 0 {
		return sink.RetryAfter(err, delay)
	}
	return err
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
