package humanize

import (
	"errors"
	"strconv"
	"strings"
	"time"
)

var (
	unixSyntax     = lazyRegexp(`^(?:@(\d+(?:\.\d+)?)|(\d{10}(?:\.\d+)?)|(\d{13}|\d{16}|\d{19}))$`)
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
// A date alone is the first moment of that day.
func ParseTime(s string, now time.Time) (time.Time, error) {
	t, _, err := parseTime(s, now)
	return t, err
}

// ParseEndTime is ParseTime for the end of a range: a date alone is the last nanosecond of that day.
func ParseEndTime(s string, now time.Time) (time.Time, error) {
	t, dateOnly, err := parseTime(s, now)
	if dateOnly {
		t = startOfDay(t.Year(), t.Month(), t.Day()+1, t.Location()).Add(-time.Nanosecond)
	}
	return t, err
}

// startOfDay also serves zones whose clocks skip midnight, where time.Date may answer with the evening before.
func startOfDay(year int, month time.Month, day int, zone *time.Location) time.Time {
	t := time.Date(year, month, day, 0, 0, 0, 0, zone)
	if t.Hour() > 12 {
		_, t = t.ZoneBounds()
	}
	return t
}

func parseTime(s string, now time.Time) (t time.Time, dateOnly bool, err error) {
	lower := normal(s)
	if lower == "now" {
		return now, false, nil
	}
	if age, err := parseAge(strings.TrimSuffix(strings.TrimPrefix(lower, "-"), " ago"), s); !errors.Is(err, errNotAge) && lower != "0" {
		return now.Add(-age), false, err
	}
	if m := unixSyntax().FindStringSubmatch(lower); m != nil {
		unit := map[int]time.Duration{0: time.Second, 13: time.Millisecond, 16: time.Microsecond, 19: time.Nanosecond}[len(m[3])]
		ns, err := scale(m[1]+m[2]+m[3], int64(unit))
		return time.Unix(0, ns), false, err
	}
	if dayFirstSyntax().MatchString(lower) {
		return time.Time{}, false, errors.New("the order of day and month is unclear: put the year first, as in 2027-01-31")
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

func parseCalendar(s string, local *time.Location) (t time.Time, dateOnly bool, err error) {
	for _, date := range dateLayouts {
		if t, err := time.Parse(date, s); err == nil {
			return startOfDay(t.Year(), t.Month(), t.Day(), local), true, nil
		}
		for _, between := range []string{"T", " ", ":"} {
			for _, clock := range clockLayouts {
				for zone, utc := range zoneLayouts {
					in := local
					if utc {
						in = time.UTC
					}
					if t, err := time.ParseInLocation(date+between+clock+zone, s, in); err == nil {
						return t, false, nil
					}
				}
			}
		}
	}
	return time.Time{}, false, errors.New(`not a time: write it like 2027-01-31T14:05:00Z, "2027-01-31 14:05 +01:00", 2027-01-31, 14:05, yesterday, or an age like 15m or 2d`)
}
