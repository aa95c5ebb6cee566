package metrics

import (
	"time"

	"github.com/chronq/chronq/queue"
)

// metric is a counter if its name ends in _total, and otherwise a gauge.
type metric[T any] struct {
	name, help string
	value      func(T) float64
}

var queueUp = []metric[error]{
	{"queue_up", "1 if the queue could be read.", isNil},
}

var queueMetrics = []metric[queue.Summary]{
	{"queue_messages", "Messages that the queue holds.", func(s queue.Summary) float64 { return between(s.First, s.Next) }},
	{"queue_size_bytes", "Disk space that its segments take.", func(s queue.Summary) float64 { return float64(s.Bytes) }},
	{"queue_segments", "Segment files.", func(s queue.Summary) float64 { return float64(s.Segments) }},
	{"queue_appended_messages_total", "Messages appended since the queue was created.", func(s queue.Summary) float64 { return float64(s.Next) }},
	{"queue_durable_messages_total", "Messages made durable since the queue was created.", func(s queue.Summary) float64 { return float64(s.Durable) }},
	{"queue_unsynced_messages", "Messages that a power cut could still take.", func(s queue.Summary) float64 { return between(s.Durable, s.Next) }},
	{"queue_appender_alive", "1 if a process has the queue open for appending.", func(s queue.Summary) float64 { return oneIf(s.AppenderAlive) }},
	{"queue_cut_bytes", "Disk space of the torn tails that recovery has put aside.", func(s queue.Summary) float64 { return float64(s.CutBytes) }},
}

// timeMetrics exist only while the queue holds a message.
var timeMetrics = []metric[queue.Summary]{
	{"queue_oldest_message_timestamp_seconds", "Time of the oldest message.", func(s queue.Summary) float64 { return unixSeconds(s.FirstTime) }},
	{"queue_newest_message_timestamp_seconds", "Time of the newest message.", func(s queue.Summary) float64 { return unixSeconds(s.LastTime) }},
}

var tailerMetrics = []metric[queue.Tailer]{
	{"tailer_up", "1 if the tailer's saved position could be read.", func(t queue.Tailer) float64 { return isNil(t.Err) }},
	{"tailer_held_bytes", "Size of the finished segments that retention keeps for the tailer.", func(t queue.Tailer) float64 { return float64(t.HeldBytes) }},
}

// lagMetrics exist only while the tailer's position is known.
var lagMetrics = []metric[queue.Tailer]{
	{"tailer_lag_messages", "Messages that the tailer has not committed.", func(t queue.Tailer) float64 { return float64(t.Lag) }},
	{"tailer_lag_bytes", "Size of the messages that the tailer has not committed.", func(t queue.Tailer) float64 { return float64(t.LagBytes) }},
	{"tailer_lag_seconds", "Age of the oldest message that the tailer has not committed.", func(t queue.Tailer) float64 { return t.LagAge.Seconds() }},
}

var deadLettersUp = []metric[error]{
	{"dead_letters_up", "1 if the forwarder's dead letters could be read.", isNil},
}

var deadLetterMetrics = []metric[queue.DeadLetters]{
	{"dead_letters_messages", "Messages that the forwarder's target refused, and that are still kept.", func(d queue.DeadLetters) float64 { return float64(d.Messages) }},
	{"dead_letters_size_bytes", "Disk space that the dead letters take.", func(d queue.DeadLetters) float64 { return float64(d.Bytes) }},
}

func between(first, next uint64) float64 { return float64(next - min(first, next)) }

func unixSeconds(t time.Time) float64 { return float64(t.Unix()) + float64(t.Nanosecond())/1e9 }

func isNil(err error) float64 { return oneIf(err == nil) }

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
