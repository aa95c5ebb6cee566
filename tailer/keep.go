package tailer

import "bytes"

// chunkSize is how much memory the iterators allocate at a time for their copies.
const chunkSize = 32 << 10

// Clone returns the message with its own copy of Data, which stays valid for ever.
func (m Message) Clone() Message {
	m.Data = bytes.Clone(m.Data)
	return m
}

// keep replaces the Data of msg by a copy, unless the tailer was opened with ZeroCopy.
func (t *Tailer) keep(msg *Message) {
	n := len(msg.Data)
	if t.zeroCopy {
		return
	} else if n > len(t.chunk) {
		t.chunk = make([]byte, max(n, chunkSize))
	}
	copy(t.chunk, msg.Data)
	msg.Data, t.chunk = t.chunk[:n:n], t.chunk[n:]
}
