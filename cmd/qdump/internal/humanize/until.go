package humanize

import (
	"math"
	"time"
)

var (
	fineFractionSyntax = lazyRegexp(`\d[.,](\d{4,})`)
	fineUnixSyntax     = lazyRegexp(`^\d{13}(\d{3}|\d{6})$`)
)

// ParseUntil is ParseEndTime that returns the last nanosecond which the time includes. A time includes its millisecond
// or, if it is written with more decimals, its last decimal. So a message's time that was cut short still selects that message.
func ParseUntil(s string, now time.Time) (time.Time, error) {
	t, err := ParseEndTime(s, now)
	decimals := 3
	if m := fineFractionSyntax().FindStringSubmatch(s); m != nil {
		decimals = min(len(m[1]), 9)
	} else if m := fineUnixSyntax().FindStringSubmatch(normal(s)); m != nil {
		decimals += len(m[1])
	}
	step := time.Duration(math.Pow10(9 - decimals))
	return t.Truncate(step).Add(step - 1), err
}
