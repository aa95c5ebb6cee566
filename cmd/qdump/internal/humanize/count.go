package humanize

import (
	"errors"
	"fmt"
	"strconv"
)

// ParseCount reads a whole number from 0 up, such as 1500 or 1,500. It is always decimal.
func ParseCount(s string) (uint64, error) {
	s = normal(s)
	n, err := strconv.ParseUint(ungroup.Replace(s), 10, 64)
	switch {
	case errors.Is(err, strconv.ErrRange):
		return 0, errTooLarge
	case err != nil || !countSyntax().MatchString(s):
		return 0, errors.New("not a whole number from 0 up")
	}
	return n, nil
}

// Count writes a number with commas between thousands.
func Count(n uint64) string {
	s := strconv.FormatUint(n, 10)
	for i := len(s) - 3; i > 0; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	return s
}

// Plural writes "1 message" or "2,000 messages".
func Plural(n uint64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return Count(n) + " " + noun + "s"
}

// Indexes writes the range from first up to next as people count, with both ends included.
func Indexes(first, next uint64) string {
	switch {
	case next <= first:
		return "no index"
	case next == first+1:
		return fmt.Sprintf("index %d", first)
	}
	return fmt.Sprintf("indexes %d to %d", first, next-1)
}
