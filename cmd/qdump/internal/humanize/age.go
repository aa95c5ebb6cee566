package humanize

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"
)

const day = 24 * time.Hour

var ageTerm = lazyRegexp(`^(\d+(?:\.\d+)?|\.\d+) ?([a-zµμ]+),? ?`)

func ageUnit(name string) time.Duration {
	switch name {
	case "ns":
		return time.Nanosecond
	case "us", "µs", "μs":
		return time.Microsecond
	case "ms", "msec", "millisecond", "milliseconds":
		return time.Millisecond
	case "s", "sec", "secs", "second", "seconds":
		return time.Second
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return day
	case "w", "wk", "week", "weeks":
		return 7 * day
	case "mo", "month", "months":
		return 30 * day
	case "y", "yr", "year", "years":
		return 365 * day
	}
	return 0
}

var errNotAge = errors.New("not an age: write a number and a unit, like 200ms, 90s, 15m, 1h30m, 2d or 1w")

// ParseAge reads a length of time, such as "15m", "1h30m" or "2 days".
// A day is 24 hours, a month 30 days and a year 365.
func ParseAge(s string) (time.Duration, error) { return parseAge(normal(s), s) }

// parseAge reads rest, which is the normal form of what was typed, or a part of it.
func parseAge(rest, typed string) (time.Duration, error) {
	if rest == "0" {
		return 0, nil
	}
	var total int64
	for terms := 0; rest != "" || terms == 0; terms++ {
		m := ageTerm().FindStringSubmatch(rest)
		if m == nil || ageUnit(m[2]) == 0 {
			return 0, errNotAge
		}
		// To systemd M is a month, and taking it for a minute would make retention delete nearly all.
		if terms == 0 && m[0] == rest && m[2] == "m" && strings.Contains(typed, "M") {
			return 0, fmt.Errorf("a capital M has two meanings: write %smin or %smo", m[1], m[1])
		}
		n, err := scale(m[1], int64(ageUnit(m[2])))
		if err != nil || n > math.MaxInt64-total {
			return 0, errTooLarge
		}
		total, rest = total+n, rest[len(m[0]):]
	}
	return time.Duration(total), nil
}

// Age writes a length of time in its two largest units, such as "2d3h".
func Age(d time.Duration) string {
	for _, u := range []struct {
		large, small time.Duration
		names        string
	}{{day, time.Hour, "dh"}, {time.Hour, time.Minute, "hm"}, {time.Minute, time.Second, "ms"}} {
		if d < u.large {
			continue
		}
		s := fmt.Sprintf("%d%c", d/u.large, u.names[0])
		if rest := d % u.large / u.small; rest > 0 {
			s += fmt.Sprintf("%d%c", rest, u.names[1])
		}
		return s
	}
	if d >= time.Second {
		return d.Truncate(100 * time.Millisecond).String()
	}
	return max(d, 0).Truncate(time.Millisecond).String()
}
