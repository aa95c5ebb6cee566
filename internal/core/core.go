// Package core holds the types and errors that every other package shares.
// Callers know them by their names in package queue.
package core

import (
	"encoding/hex"
	"strconv"
)

const (
	// MaxMessageSize is the size in bytes of the largest message.
	MaxMessageSize = 128 << 20
	// MaxBatchSize is the size in bytes of the largest batch, counting four for each message's length.
	MaxBatchSize = 192 << 20
)

// Position names one message for good. An index alone does not: a power cut
// frees the indexes it took away, and a later epoch uses them again.
type Position struct {
	Epoch uint64
	Index uint64
}

// String returns "epoch:index".
func (p Position) String() string {
	return strconv.FormatUint(p.Epoch, 10) + ":" + strconv.FormatUint(p.Index, 10)
}

// ID is the random identity that a queue gets when it is created.
type ID [16]byte

// String returns the id in hexadecimal.
func (id ID) String() string { return hex.EncodeToString(id[:]) }
