package kafkatarget

import (
	"encoding/json"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/chronq/chronq/sink"
)

const (
	// defaultRunBytes is just under Kafka's default limit on the records that travel together.
	defaultRunBytes = 1_000_000
	// recordOverhead bounds what a record takes besides its key and value: its headers, lengths and timestamp.
	recordOverhead = 160
)

// recordBuffer turns messages into records, and reuses their memory from one call to the next.
type recordBuffer struct {
	records   []kgo.Record
	headers   []kgo.RecordHeader
	positions []byte
}

var resentHeader = kgo.RecordHeader{Key: HeaderResent, Value: []byte("true")}

// fill returns the records for as many of b's first messages as fit in limit bytes, and their size. It takes at least one.
func (buf *recordBuffer) fill(b sink.Batch, keyOf func(sink.Message) []byte, limit int) (records []kgo.Record, size int) {
	buf.records, buf.headers, buf.positions = buf.records[:0], buf.headers[:0], buf.positions[:0]
	queueHeader := kgo.RecordHeader{Key: HeaderQueue, Value: []byte(b.Queue.String())}
	epoch := append(strconv.AppendUint(nil, b.Messages[0].Position.Epoch, 10), ':')
	for i := range b.Messages {
		m := &b.Messages[i]
		var key []byte
		if keyOf != nil {
			key = keyOf(*m)
		}
		recordSize := len(key) + len(m.Data) + recordOverhead
		if i > 0 && size+recordSize > limit {
			break
		}
		size += recordSize

		position, headers := len(buf.positions), len(buf.headers)
		buf.positions = strconv.AppendUint(append(buf.positions, epoch...), m.Position.Index, 10)
		buf.headers = append(buf.headers, queueHeader, kgo.RecordHeader{Key: HeaderPosition, Value: buf.positions[position:]})
		if b.Resent {
			buf.headers = append(buf.headers, resentHeader)
		}
		value := m.Data
		if value == nil {
			value = []byte{} // a null value would delete its key from a compacted topic
		}
		buf.records = append(buf.records, kgo.Record{Key: key, Value: value, Headers: buf.headers[headers:], Timestamp: m.Time})
	}
	return buf.records, size
}

// JSONField returns a function for [WithKey] that takes the key from a top-level field of a JSON object.
// A string gives its text, and any other value gives its JSON. The key is nil if the message is not
// an object, or the field is missing or null.
func JSONField(name string) func(sink.Message) []byte {
	return func(m sink.Message) []byte {
		var object map[string]json.RawMessage
		if json.Unmarshal(m.Data, &object) != nil || string(object[name]) == "null" {
			return nil
		}
		var text string
		if json.Unmarshal(object[name], &text) == nil {
			return []byte(text)
		}
		return object[name]
	}
}
