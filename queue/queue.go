// Package queue works on a queue as a whole: it describes, verifies, repairs and trims one, and manages its named tailers.
// It also names the types and errors that appenders, tailers and sinks share.
//
// Every range of indexes runs from First up to, not including, Next.
package queue

import "github.com/chronq/chronq/internal/core"

const (
	// MaxMessageSize is the size in bytes of the largest message: 128 MiB.
	MaxMessageSize = core.MaxMessageSize
	// MaxBatchSize is the size in bytes of the largest batch, counting four for each message's length: 192 MiB.
	MaxBatchSize = core.MaxBatchSize
)

type (
	// Position is {Epoch, Index uint64}, and names one message for good. An index alone
	// does not: a power cut frees the indexes it took away, and a later epoch uses them again.
	Position = core.Position

	// ID is the 16 random bytes that a queue gets when it is created.
	ID = core.ID

	// DamageError is {File string; Offset int64; First, Next uint64; Reason string}. It reports bytes
	// that were durable and are now wrong or missing. If Next is above First, a tailer can move there and go on.
	DamageError = core.DamageError

	// GapError is {First, Next uint64; Repaired bool}. It reports messages that were deleted,
	// or that a repair gave up. A tailer returns it once and goes on at Next.
	GapError = core.GapError

	// RewindError is {From uint64}. It reports that a saved position lay in a tail that a power cut took away,
	// so that indexes from From on name other messages now. A tailer returns it once and goes on at From.
	RewindError = core.RewindError
)

// Test for these with [errors.Is]. A full disk is syscall.ENOSPC.
var (
	// ErrClosed is returned after Close.
	ErrClosed = core.ErrClosed
	// ErrLocked means that another appender has the queue, or another tailer the name.
	ErrLocked = core.ErrLocked
	// ErrNoQueue means that the path does not exist, or holds no queue.
	ErrNoQueue = core.ErrNoQueue
	// ErrTooLarge means a message past MaxMessageSize, or a batch past MaxBatchSize.
	ErrTooLarge = core.ErrTooLarge
	// ErrBadBatch means that a writer in place reported a length or count that it did not write.
	ErrBadBatch = core.ErrBadBatch
	// ErrFailed means that a sync or a mapped write failed. That appender is finished; opening the queue again recovers it.
	ErrFailed = core.ErrFailed
	// ErrUnsupported means that a newer chronq wrote the queue.
	ErrUnsupported = core.ErrUnsupported
	// ErrNetworkFS means that an appender was asked to write to a network file system.
	ErrNetworkFS = core.ErrNetworkFS
	// ErrBadName means that a tailer cannot have that name.
	ErrBadName = core.ErrBadName
	// ErrNoTailer means that the queue has no tailer of that name.
	ErrNoTailer = core.ErrNoTailer
	// ErrOutOfRange means an index or position past the end.
	ErrOutOfRange = core.ErrOutOfRange
)
