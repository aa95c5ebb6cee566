package queue

import "github.com/chronq/chronq/internal/core"

// DamageError reports bytes that were durable and are now wrong or missing. Look for it with [errors.As].
type DamageError struct {
	// File is the path of the damaged file.
	File string
	// Offset is where in that file the damage starts.
	Offset int64
	// First is the first index that is affected.
	First uint64
	// Next is the index behind the damage. If it is above First, a tailer can move there and go on.
	// It equals First when no message is known to be affected, or none is known behind the damage.
	Next uint64
	// Reason says what is wrong.
	Reason string
}

func (e *DamageError) Error() string { return (*core.DamageError)(e).Error() }

// GapError reports messages that the queue no longer holds. A tailer returns it once and goes on at Next.
type GapError struct {
	// First is the first index that is missing.
	First uint64
	// Next is the index after the last one that is missing.
	Next uint64
	// Repaired is true if the messages were lost to damage before a repair, and false if they were deleted.
	Repaired bool
}

func (e *GapError) Error() string { return (*core.GapError)(e).Error() }

// RewindError reports that a saved position lay in a part of the queue that a power cut took away.
// A tailer returns it once and goes on at From.
type RewindError struct {
	// From is the first index that names another message now.
	From uint64
}

func (e *RewindError) Error() string { return (*core.RewindError)(e).Error() }

// Test for these with [errors.Is]. A full disk is syscall.ENOSPC.
var (
	// ErrClosed is returned after Close.
	ErrClosed = core.ErrClosed
	// ErrLocked means that another appender has the queue, or another tailer the name.
	ErrLocked = core.ErrLocked
	// ErrNoQueue means that the path does not exist or holds no queue, or that an open queue was deleted, renamed or replaced.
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
	// ErrOutOfRange means an index or position past the end, or a position of another queue.
	ErrOutOfRange = core.ErrOutOfRange
)
