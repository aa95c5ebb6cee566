package humanize

import (
	"math"
	"strings"
	"time"
)

var fineFractionSyntax = lazyRegexp(`\d[.,](\d{4,})`)

// ParseUntil reads the end of a range of time, as ParseTime does, and returns the last nanosecond that the range includes.
// A date alone includes that whole day. Any other time includes its millisecond or, if it has more decimals, its last decimal.
func ParseUntil(s string, now time.Time) (time.Time, error) {
	t, err := ParseTime(s, now)
	if err != nil {
		return t, err
	}
	text := strings.ToUpper(withDate(normal(s), now))
	for _, layout := range dateLayouts {
		if day, err := time.Parse(layout, text); err == nil {
			return endOfDay(day, now.Location()), nil
		}
	}
	step := time.Millisecond
	if m := fineFractionSyntax().FindStringSubmatch(text); m != nil {
		step = time.Duration(math.Pow10(max(9-len(m[1]), 0)))
	}
	return t.Truncate(step).Add(step - 1), nil
}

// endOfDay returns the last nanosecond of day's date in the zone.
func endOfDay(day time.Time, zone *time.Location) time.Time {
	next := time.Date(day.Year(), day.Month(), day.Day()+1, 0, 0, 0, 0, zone)
	if next.Day() == day.Day() { // the clocks go forward at midnight, so the next day begins when they do
		_, next = next.ZoneBounds()
	}
	return next.Add(-1)
}
