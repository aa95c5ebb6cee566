package layout

// Version 1 keeps a time in 4 bytes, as milliseconds after the header's base time. That makes its frame headers, marks
// and index entries differ from version 2. It has no checkpoints, and one epoch in each segment.
// Recovery still writes it, to finish a segment that an older appender left open.
const (
	v1FrameHeaderSize = 16
	v1MarkSize        = 24
)

// v1Time converts a stored time.
func (h *Header) v1Time(millis uint32) int64 {
	const limit = MaxTime / nanosPerMilli
	return min(max(h.v1BaseMillis+int64(millis), -limit), limit) * nanosPerMilli
}

// v1Millis is the inverse of v1Time.
func (h *Header) v1Millis(time int64) uint32 { return uint32((time - h.BaseTime) / nanosPerMilli) }
