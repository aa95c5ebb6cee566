package humanize

import (
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestUntilIncludesAllThatItNames(t *testing.T) {
	santiago, err := time.LoadLocation("America/Santiago")
	require.NoError(t, err)
	now := time.Date(2027, 1, 31, 14, 5, 0, 0, santiago)
	for text, want := range map[string]string{
		"2027-01-02":                     "2027-01-02T23:59:59.999999999-03:00",
		" 2 jan 2027 ":                   "2027-01-02T23:59:59.999999999-03:00",
		"20270102":                       "2027-01-02T23:59:59.999999999-03:00",
		"today":                          "2027-01-31T23:59:59.999999999-03:00",
		"Yesterday":                      "2027-01-30T23:59:59.999999999-03:00",
		"2024-09-07":                     "2024-09-07T23:59:59.999999999-04:00", // the next midnight was skipped
		"2024-04-06":                     "2024-04-06T23:59:59.999999999-04:00", // a day of 25 hours
		"1798884000123000000":            "2027-01-02T07:00:00.123-03:00",
		"2027-01-02 00:00":               "2027-01-02T00:00:00.000999999-03:00",
		"2027-01-02T10:00:00.123Z":       "2027-01-02T07:00:00.123999999-03:00",
		"2027-01-02T10:00:00.123456Z":    "2027-01-02T07:00:00.123456999-03:00",
		"2027-01-02T10:00:00.123000000Z": "2027-01-02T07:00:00.123-03:00",
	} {
		got, err := ParseUntil(text, now)
		require.NoError(t, err, text)
		assert.Equal(t, want, got.In(santiago).Format(time.RFC3339Nano), text)
	}
}
