package mqtttarget

import (
	"fmt"

	"github.com/chronq/chronq/sink"
)

// reasons are the codes that a publisher may meet, which mean the same in every kind of packet.
// The broker's own text is left out of errors, since it may quote a message or a password.
var reasons = map[byte]struct {
	text string
	mark func(error) error
}{
	0x85: {"client id not valid", sink.Hold},
	0x86: {"bad user name or password", sink.Hold},
	0x87: {"not authorized", sink.Hold},
	0x88: {"server unavailable", nil},
	0x89: {"server busy", nil},
	0x8a: {"banned", sink.Hold},
	0x8b: {"server shutting down", nil},
	0x8c: {"bad authentication method", sink.Hold},
	0x8d: {"keep-alive timed out", nil},
	0x8e: {"another client has the same id", nil},
	0x90: {"topic name not valid", sink.Hold},
	0x95: {"packet too large", sink.Permanent},
	0x96: {"message rate too high", nil},
	0x97: {"quota exceeded", nil},
	0x98: {"administrative action", nil},
	0x99: {"payload format not valid", sink.Permanent},
	0x9b: {"QoS 1 not supported", sink.Hold},
	0x9c: {"use another server", nil},
	0x9d: {"server moved", sink.Hold},
	0x9f: {"connection rate exceeded", nil},
	0xa0: {"connected for too long", nil},
}

// reasonError is a reason code by which a broker refused something.
type reasonError struct {
	what string
	code byte
}

func (e reasonError) Error() string {
	if reason, known := reasons[e.code]; known {
		return e.what + ": " + reason.text
	}
	return fmt.Sprintf("%s: reason code %#02x", e.what, e.code)
}

// refusal returns the error for a reason code, marked as the table says.
func refusal(what string, code byte) error {
	if mark := reasons[code].mark; mark != nil {
		return mark(reasonError{what, code})
	}
	return reasonError{what, code}
}

// publishRefusal is refusal for a code that answers a publish. A code that is not in the table
// may be about the message or about the broker, so it becomes a hold if the same message keeps getting it.
func publishRefusal(what string, code byte) error {
	if _, known := reasons[code]; !known {
		return sink.Rejected(reasonError{what, code})
	}
	return refusal(what, code)
}

// limitsPublishes reports whether a broker that sent e may refuse one publish and accept the next.
func (e reasonError) limitsPublishes() bool {
	const busy, rateTooHigh, quotaExceeded = 0x89, 0x96, 0x97
	_, known := reasons[e.code]
	return !known || e.code == busy || e.code == rateTooHigh || e.code == quotaExceeded
}
