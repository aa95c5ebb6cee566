package dump

import (
	"bytes"

	"github.com/chronq/chronq/chronicle"
)

// wireDecoder turns messages that are Chronicle's BinaryWire into JSON, before they are filtered and printed.
// The zero value decodes nothing. Each goroutine needs its own.
type wireDecoder struct {
	on      bool
	json    []byte
	decoded bool // whether the last message was wire
}

// decode returns msg as JSON if it is wire, and else msg itself. The result is valid until the next call.
func (w *wireDecoder) decode(msg []byte) []byte {
	if !w.on {
		return msg
	}
	if w.json, w.decoded = chronicle.AppendJSON(w.json[:0], msg); w.decoded {
		return w.json
	}
	return msg
}

// print appends the message that decode returned last. A JSON line holds decoded wire as a value, not as quoted text.
func (w *wireDecoder) print(p *printer, dst []byte, h *heading, msg []byte) []byte {
	if !w.decoded || p.format != JSON {
		return p.append(dst, h, msg)
	}
	const noText = `,"text":""`
	line := p.append(dst, h, nil)
	cut := len(dst) + bytes.Index(line[len(dst):], []byte(noText))
	line = reopenObject(append(line[:cut], line[cut+len(noText):]...))
	return closeObject(append(append(line, `,"wire":`...), msg...))
}
