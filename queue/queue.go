// Package queue works on a queue as a whole: it describes, verifies, repairs and trims one, and manages its named tailers.
// It also names the types and errors that appenders, tailers and sinks share.
//
// Every range of indexes runs from First up to, not including, Next.
package queue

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

// Position names one message for good. An index alone does not: a power cut frees the indexes
// that it took away, and a later epoch uses them again. The zero Position stands for the start of a queue.
type Position struct {
	// Epoch is the run of the appender that wrote the message.
	Epoch uint64
	// Index is the message's number in its queue.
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
