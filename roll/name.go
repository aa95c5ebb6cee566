package roll

import (
	"fmt"
	"time"
)

// Each 0 stands for a digit.
const namePattern = "000000000000-00000000T000000.cq"

// Name is the file name of a segment, such as 000000000042-20270102T000000.cq.
// Names sort by number, whatever the clock did.
type Name struct {
	Number uint64
	Date   int64 // the wall clock at the start of its period, in seconds since 1970 on that clock
}

// NewName returns the name of the segment with the given number, in the period that starts at start.
func NewName(number uint64, start time.Time) Name {
	_, east := start.Zone()
	return Name{number, start.Unix() + int64(east)}
}

// String returns the file name.
func (n Name) String() string {
	return fmt.Sprintf("%012d-%s.cq", n.Number, time.Unix(n.Date, 0).UTC().Format("20060102T150405"))
}

// ParseName is the inverse of [Name.String]. It reports false for the name of any other file.
func ParseName(s string) (Name, bool) {
	if len(s) != len(namePattern) {
		return Name{}, false
	}
	for i, want := range []byte(namePattern) {
		if s[i] != want && (want != '0' || s[i] < '0' || s[i] > '9') {
			return Name{}, false
		}
	}
	// By hand, because time.Parse would be most of the cost of listing a long queue.
	digits := func(from, to int) (n int) {
		for _, c := range []byte(s[from:to]) {
			n = n*10 + int(c-'0')
		}
		return n
	}
	month, hour, minute, second := time.Month(digits(17, 19)), digits(22, 24), digits(24, 26), digits(26, 28)
	date := time.Date(digits(13, 17), month, digits(19, 21), hour, minute, second, 0, time.UTC)
	if date.Month() != month || hour > 23 || minute > 59 || second > 59 {
		return Name{}, false
	}
	return Name{uint64(digits(0, 12)), date.Unix()}, true
}
