package humanize

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestParseSize(t *testing.T) {
	for want, spellings := range map[int64][]string{
		0:         {"0", "0B"},
		4096:      {"4096", "4k", "4K", "4Ki", "4KiB", " 4 kib ", "4,096", "4_096 bytes", "04096"},
		500e6:     {"500MB", "500 mb", "0.5GB", ".5GB", "500,000,000"},
		3 << 29:   {"1.5G", "1.5\u00a0GiB", "1536M", "1,536.0M"},
		2 << 40:   {"2T"},
		1<<53 + 1: {"9007199254740993"},
	} {
		for _, s := range spellings {
			got, err := ParseSize(s)
			assert.NoError(t, err, s)
			assert.Equal(t, want, got, s)
		}
	}
	for s, want := range map[string]string{
		"": "not a size", "-1K": "not a size", "1,5G": "not a size", "1X": "not a size", "G": "not a size",
		"1.5": "needs a unit", "1,500M": "1500 or 1.500", "9000000P": "too large",
	} {
		_, err := ParseSize(s)
		assert.ErrorContains(t, err, want, s)
	}
}

func TestParseCount(t *testing.T) {
	for s, want := range map[string]uint64{"0": 0, "010": 10, "1,234,567": 1234567, "1_000": 1000} {
		got, err := ParseCount(s)
		assert.NoError(t, err, s)
		assert.Equal(t, want, got, s)
	}
	for _, s := range []string{"", "-1", "+1", "1,5", "1.0", "0x10", "99999999999999999999"} {
		_, err := ParseCount(s)
		assert.Error(t, err, s)
	}
}

func TestParseAge(t *testing.T) {
	for want, spellings := range map[time.Duration][]string{
		0:                      {"0", "0s"},
		200 * time.Millisecond: {"200ms", "0.2s", "200 MS"},
		90 * time.Minute:       {"90m", "90 min", "1h30m", "1H30M", "1.5h", "1 hour, 30 minutes"},
		14 * day:               {"14d", "14D", "2w", "2 weeks", "336h"},
		365 * day:              {"1y", "12mo5d"},
	} {
		for _, s := range spellings {
			got, err := ParseAge(s)
			assert.NoError(t, err, s)
			assert.Equal(t, want, got, s)
		}
	}
	for s, want := range map[string]string{
		"": "not an age", "30": "a number and a unit", "1h30": "not an age", "-1h": "not an age", "1,5h": "not an age",
		"6M": "6min or 6mo", "300y": "too large", "200y200y": "too large",
	} {
		_, err := ParseAge(s)
		assert.ErrorContains(t, err, want, s)
	}
}

func TestParseTime(t *testing.T) {
	now := time.Date(2027, 4, 3, 16, 0, 0, 0, time.FixedZone("", 2*3600))
	for want, spellings := range map[string][]string{
		"2027-04-03T12:05:00Z": {
			"2027-04-03T12:05:00Z", "2027-04-03t12:05:00z", "2027-04-03T07:05:00-05:00", "2027-04-03 13:05 +0100",
			"2027-04-03 12:05:00.000 UTC", "2027-04-03 14:05", "2027/4/3 14:05:00,000", "14:05", "14:05:00", "12:05Z", "2:05pm",
			"today 14:05", "03/Apr/2027:14:05:00 +0200", "Sat, 03 Apr 2027 12:05:00 GMT", "3 April 2027 2:05 PM",
			"115m", "-1h55m", "115 minutes ago", "@1806753900", "1806753900", "1806753900000",
		},
		"2027-04-01T22:00:00Z":           {"2027-04-02", "20270402", "yesterday", "2 Apr 2027", "Apr 2, 2027"},
		"2027-04-03T14:00:00Z":           {"now", "4pm"},
		"2027-04-01T14:00:00Z":           {"2d"},
		"2027-04-03T12:05:00.123Z":       {"2027-04-03 14:05:00.123", "1806753900123000"},
		"2027-04-03T12:05:00.123456789Z": {"2027-04-03T12:05:00.123456789Z", "14:05:00.123456789", "@1806753900.123456789", "1806753900123456789"},
	} {
		for _, s := range spellings {
			got, err := ParseTime(s, now)
			assert.NoError(t, err, s)
			assert.Equal(t, want, got.UTC().Format(time.RFC3339Nano), s)
		}
	}
	for s, want := range map[string]string{
		"6M": "two meanings", "6M ago": "two meanings", "01/02/2027": "year first", "1.2.27 14:05": "year first", "2027-02-30": "not a time", "25:00": "not a time",
		"2027-04-03 14:05 EST": "not a time", "15": "not a time", "0": "not a time", "": "not a time",
	} {
		_, err := ParseTime(s, now)
		assert.ErrorContains(t, err, want, s)
	}
}

func TestADateAloneEndsWithItsDay(t *testing.T) {
	santiago, err := time.LoadLocation("America/Santiago") // its clocks skip the midnight that starts 2024-09-08
	assert.NoError(t, err)
	for s, want := range map[string]string{
		"2024-09-07":       "2024-09-07T23:59:59.999999999-04:00",
		"2024-09-08":       "2024-09-08T23:59:59.999999999-03:00",
		"yesterday":        "2024-09-30T23:59:59.999999999-03:00",
		"2024-09-07 00:00": "2024-09-07T00:00:00-04:00",
	} {
		got, err := ParseEndTime(s, time.Date(2024, 10, 1, 12, 0, 0, 0, santiago))
		assert.NoError(t, err, s)
		assert.Equal(t, want, got.Format(time.RFC3339Nano), s)
	}
}

func TestWriting(t *testing.T) {
	for _, c := range [][2]string{
		{"1023 B", Size(1023)}, {"1.5 KiB", Size(1536)}, {"1 MiB", Size(1<<20 - 1)}, {"8 EiB", Size(1<<63 - 1)},
		{"999", Count(999)}, {"1,234,567", Count(1234567)}, {"1 line", Plural(1, "line")}, {"0 lines", Plural(0, "line")},
		{"0s", Age(-time.Second)}, {"200ms", Age(200 * time.Millisecond)}, {"1.5s", Age(1567 * time.Millisecond)},
		{"1m1s", Age(61 * time.Second)}, {"2h", Age(2*time.Hour + time.Second)}, {"2d3h", Age(51 * time.Hour)},
	} {
		assert.Equal(t, c[0], c[1])
	}
}
