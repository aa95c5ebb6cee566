// Package core holds the limits and errors that the internal packages share.
//
// Package queue imports the store, so the store cannot use the error types that queue declares for callers. It returns
// the types of this package instead. They have the same fields, and [errors.As] turns them into the public ones.
package core

const (
	// MaxMessageSize is the size in bytes of the largest message.
	MaxMessageSize = 128 << 20
	// MaxBatchSize is the size in bytes of the largest batch, counting four for each message's length.
	MaxBatchSize = 192 << 20
)

// ID is a queue's identity. It can be assigned to and from a queue.ID.
type ID = [16]byte
