package layout

import "github.com/chronq/chronq/internal/core"

// An epoch's number follows the clock, so that a queue restored from a backup does not use one again.
// Its low bits come from the queue's id, so that a position from another queue can be told.
// It stays below 2^53 until the year 2074, so JSON readers keep it exact.
const (
	epochTagBits = 12
	epochOrigin  = 1 << 40 // the Unix millisecond that epochs count from
	firstTagged  = 1 << 48 // version 1 epochs are below this, and have no bits of the id
)

func epochTag(queue core.ID) uint64 { return uint64(le.Uint16(queue[:])) & (1<<epochTagBits - 1) }

// NextEpoch returns the epoch that follows last, for an appender that opens the queue at the time now.
func NextEpoch(queue core.ID, last uint64, now int64) uint64 {
	byClock := uint64(max(now/nanosPerMilli-epochOrigin, 0))
	return max(byClock, last>>epochTagBits+1, firstTagged>>epochTagBits)<<epochTagBits | epochTag(queue)
}

// EpochBelongs reports false if the epoch is surely one of another queue.
func EpochBelongs(epoch uint64, queue core.ID) bool {
	return epoch < firstTagged || epoch&(1<<epochTagBits-1) == epochTag(queue)
}

// An Origin says which appender wrote some messages. A segment that starts with
// messages of earlier epochs lists their origins, oldest first, in its first frame.
type Origin struct {
	Epoch      uint64
	EpochFirst uint64 // the index at which the epoch began
	Salt       uint64 // of the file that the messages were first written to; with the index, it is a message's id
}

const originSize = 24

// Origin returns the origin of the messages from EpochFirst on.
func (h *Header) Origin() Origin { return Origin{h.Epoch, h.EpochFirst, h.Salt} }

// OriginsBody returns the body of a frame of KindOrigins.
func OriginsBody(origins []Origin) []byte {
	b := make([]byte, 0, len(origins)*originSize)
	for _, o := range origins {
		b = le.AppendUint64(le.AppendUint64(le.AppendUint64(b, o.Epoch), o.EpochFirst), o.Salt)
	}
	return b
}

// ParseOrigins is the inverse of OriginsBody.
func ParseOrigins(body []byte) []Origin {
	origins := make([]Origin, len(body)/originSize)
	for i := range origins {
		b := body[i*originSize:]
		origins[i] = Origin{le.Uint64(b), le.Uint64(b[8:]), le.Uint64(b[16:])}
	}
	return origins
}
