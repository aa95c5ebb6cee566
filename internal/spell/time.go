package spell

import (
	"errors"
	"fmt"
	"math"
	"strconv"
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

var (
	unixSyntax     = lazyRegexp(`^(?:@(\d+(?:\.\d+)?)|(\d{10}(?:\.\d+)?)|(\d{13}))$`)
	dayFirstSyntax = lazyRegexp(`^\d\d?[-/.]\d\d?[-/.]\d\d`)

	dateLayouts = []string{
		"2006-1-2", "2006/1/2", "2006.1.2", "20060102", "2/Jan/2006", "2-Jan-2006", "Mon, 2 Jan 2006", "Mon 2006-1-2",
		"2 Jan 2006", "2 January 2006", "Jan 2 2006", "Jan 2, 2006", "January 2 2006", "January 2, 2006",
	}
	clockLayouts = []string{"15:04:05", "15:04", "3:04:05PM", "3:04:05 PM", "3:04PM", "3:04 PM", "3PM", "3 PM"}
	// Go gives an abbreviation it does not know the offset 0, so only these two are read.
	zoneLayouts = map[string]bool{"": false, "Z07:00": false, "Z0700": false, "Z07": false, " Z07:00": false, " Z0700": false, " UTC": true, " GMT": true}
)

// ParseTime reads a moment: RFC 3339, a date, a time of day, both, an age counted
// back from now, or Unix time. What names no zone is in now's, and what names no date is today.
func ParseTime(s string, now time.Time) (time.Time, error) {
	lower := normal(s)
	if lower == "now" {
		return now, nil
	}
	if age, err := parseAge(strings.TrimSuffix(strings.TrimPrefix(lower, "-"), " ago"), s); !errors.Is(err, errNotAge) && lower != "0" {
		return now.Add(-age), err
	}
	if m := unixSyntax().FindStringSubmatch(lower); m != nil {
		unit := time.Second
		if m[3] != "" {
			unit = time.Millisecond
		}
		ns, err := scale(m[1]+m[2]+m[3], int64(unit))
		return time.Unix(0, ns), err
	}
	if dayFirstSyntax().MatchString(lower) {
		return time.Time{}, errors.New("the order of day and month is unclear: put the year first, as in 2027-01-31")
	}
	return parseCalendar(strings.ToUpper(withDate(lower, now)), now.Location())
}

// withDate spells out "today" and "yesterday", and puts today before a bare time of day.
func withDate(s string, now time.Time) string {
	if rest, ok := strings.CutPrefix(s, "yesterday"); ok {
		return now.AddDate(0, 0, -1).Format(time.DateOnly) + rest
	}
	if rest, ok := strings.CutPrefix(s, "today"); ok {
		return now.Format(time.DateOnly) + rest
	}
	if i := strings.IndexAny(s, ":ap"); i > 0 && i <= 3 && !strings.Contains(s, "apr") {
		if _, err := strconv.Atoi(strings.TrimSpace(s[:i])); err == nil {
			return now.Format(time.DateOnly) + " " + s
		}
	}
	return s
}

func parseCalendar(s string, local *time.Location) (time.Time, error) {
	for _, date := range dateLayouts {
		if t, err := time.ParseInLocation(date, s, local); err == nil {
			return t, nil
		}
		for _, between := range []string{"T", " ", ":"} {
			for _, clock := range clockLayouts {
				for zone, utc := range zoneLayouts {
					in := local
					if utc {
						in = time.UTC
					}
					if t, err := time.ParseInLocation(date+between+clock+zone, s, in); err == nil {
						return t, nil
					}
				}
			}
		}
	}
	return time.Time{}, errors.New(`not a time: write it like 2027-01-31T14:05:00Z, "2027-01-31 14:05 +01:00", 2027-01-31, 14:05, yesterday, or an age like 15m or 2d`)
}
