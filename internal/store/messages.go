package store

import (
	"bytes"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/segment"
	"github.com/chronq/chronq/internal/sys"
)

// Message is one verified message. It has the fields of tailer.Message.
type Message = layout.Message

const (
	// groupSize is the most messages that are verified in one step.
	groupSize = 128

	badBatch = "a frame does not hold the messages it should"
)

// messageReader turns the frames of a Reader into messages, a group at a time. Reading forward,
// reading backward and searching each use one.
//
// The Reader stands behind the last frame that was verified. So run.Next, the index of the next message, is below
// At.Index inside a batch and before a gap. It is above At.Index after a move into a frame that is not verified yet.
type messageReader struct {
	Reader
	run         layout.Run // its Mem is nil when only takeSlowly may go on
	batchOffset int        // where the frame of the current batch starts
	groupBatch  []byte     // the current batch from the last group's first message on; nil if that group was no part of a batch
}

// newMessageReader returns a messageReader whose first message has the index next.
func newMessageReader(r Reader, next uint64) messageReader {
	return messageReader{Reader: r, run: layout.Run{Next: next}}
}

// take is the fast path. It fills group from one batch, or from the frames of one message that come next,
// and returns how many it took. It needs no lock. When it takes none, takeSlowly has to find out why.
func (m *messageReader) take(group []Message) (n int) {
	_ = sys.Guard(func() { // takeSlowly meets the same fault, and reports it
		m.groupBatch = nil
		if m.run.Next == m.At.Index {
			if kind := m.run.KindAt(m.At.Offset); kind != layout.KindMessage && (kind == 0 || !m.takeBatch()) {
				return
			}
		}
		if m.run.Next < m.At.Index {
			m.groupBatch = m.run.Batch
		}
		n = m.run.Take(&m.At, group)
	})
	return n
}

// takeBatch opens the next frame, if that is a sound batch. The caller guards against faults.
func (m *messageReader) takeBatch() bool {
	var f layout.Frame
	if m.run.Read(m.At, &f) != nil || f.Kind != layout.KindBatch {
		return false
	}
	m.At, m.batchOffset = f.After(), f.Offset
	m.run.Open(f.Body, 0)
	return true
}

// resetRun starts a fast path at the reader's place. It ends at the Pager's next step, so that the slow path gets a turn there.
func (m *messageReader) resetRun() {
	m.run = m.fastPath(m.run.Next)
	m.run.Limit(m.At.Offset&^(segment.PagerStep-1) + segment.PagerStep + layout.Stride)
}

// takeSlowly deals with whatever take stopped at: a batch, a gap, the end of a segment, or damage.
// It returns no message and no error at the end of the queue.
func (m *messageReader) takeSlowly(group []Message) (int, error) {
	for {
		if m.run.Batch != nil && m.run.Next < m.At.Index {
			return 0, m.Seg.Damage(layout.Place{Offset: m.batchOffset, Index: m.run.Next}, badBatch)
		}
		m.run.Mem, m.run.Batch = nil, nil
		if m.run.Next < m.At.Index {
			return 0, m.skipGap(false)
		}
		var f layout.Frame
		ok, err := m.Peek(&f)
		if m.run.Next < m.At.Index { // Peek has stepped over deleted segments
			continue
		} else if !ok {
			if m.run.Next == m.At.Index {
				m.resetRun()
			}
			return 0, err
		}
		if m.At = f.After(); m.run.Next >= m.At.Index { // the frame holds nothing from run.Next on
			continue
		}
		m.resetRun()
		switch f.Kind {
		case layout.KindGap:
			return 0, m.skipGap(true)
		case layout.KindMessage:
			group[0] = Message{Index: f.Index, Data: f.Body, Epoch: m.run.Epoch}
			group[0].UnixMilli, group[0].Nanos = layout.SplitTime(f.Time)
			m.groupBatch = nil
			m.run.Next++
			return 1, nil
		}
		m.batchOffset = f.Offset
		_ = sys.Guard(func() { m.run.Open(f.Body, m.run.Next-f.Index) }) // after a fault the batch is empty, which the next round reports
		if n := m.take(group); n > 0 {
			return n, nil
		}
	}
}

// takeAny is take, and then takeSlowly if need be.
func (m *messageReader) takeAny(group []Message) (int, error) {
	if n := m.take(group); n > 0 {
		return n, nil
	}
	return m.takeSlowly(group)
}

// skipGap moves up to the Reader's index, and returns the error that reports the indexes in between.
func (m *messageReader) skipGap(repaired bool) error {
	gap := &core.GapError{First: m.run.Next, Next: m.At.Index, Repaired: repaired}
	m.run.Next = gap.Next
	return gap
}

// atEnd reports, cheaply, that no new message is there. If it returns false there may be one, so call takeSlowly.
func (m *messageReader) atEnd() (idle bool) {
	if m.run.Mem != nil && m.run.Next == m.At.Index {
		_ = sys.Guard(func() { idle = m.Seg.EndsAt(m.At.Offset) })
	}
	return idle
}

// copyOut points the Data of msgs, which end with the last message taken, at copies.
// It reports false if the file was cut short after they were verified.
func (m *messageReader) copyOut(msgs []Message, to *chunk) (intact bool) {
	_ = sys.Guard(func() {
		last := msgs[len(msgs)-1]
		for i := range msgs {
			msgs[i].Data = to.copy(msgs[i].Data)
		}
		// A cut leaves zeros up to the end of its page, and faults after that.
		switch n := len(last.Data); {
		case n > 0 && last.Data[n-1] != 0:
			intact = true
		case m.groupBatch != nil:
			intact = m.run.Witness.Intact()
		default:
			intact = m.Seg.Read(layout.Place{Offset: m.At.Offset - m.Seg.StoredFrameSize(n), Index: last.Index}, new(layout.Frame)) == nil
		}
	})
	return intact
}

// A chunk is free memory for copies of messages. Many copies share one allocation.
type chunk []byte

const copyChunkSize = 32 << 10

func (c *chunk) copy(data []byte) []byte {
	n := len(data)
	if n >= len(*c) {
		if n > copyChunkSize/4 {
			return bytes.Clone(data)
		}
		*c = make(chunk, copyChunkSize)
	}
	copied := (*c)[:n:n]
	copy(copied, data)
	*c = (*c)[n:]
	return copied
}
