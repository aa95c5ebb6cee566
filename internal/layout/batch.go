package layout

import "github.com/chronq/chronq/internal/packed"

// The body of a batch is a count, and then that many messages in the form of package packed.
const countSize = 4

// BatchBodySize returns the size of a batch's body, given that of its messages with their lengths.
func BatchBodySize(messages int) int { return countSize + messages }

// Messages returns the length-prefixed messages in the body of a batch.
func Messages(body []byte) []byte { return body[countSize:] }

// PutCount sets the count in the body of a batch.
func PutCount(body []byte, count int) { le.PutUint32(body, uint32(count)) }

// AddsUp reports whether b is exactly count length-prefixed messages.
func AddsUp(b []byte, count uint64) bool {
	n, ok := packed.Count(b)
	return ok && uint64(n) == count
}
