// Package humanize reads sizes, ages and times as people type them, and writes them
// as people read them. A spelling with two meanings is refused, never guessed at.
package humanize

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"sync"
)

// number is a decimal, with commas or underscores only between groups of three digits.
const number = `(?:[1-9]\d{0,2}(?:[,_]\d{3})+|\d+)(?:\.\d+)?|\.\d+`

var (
	sizeSyntax  = lazyRegexp(`^(` + number + `)\s*(?:([kmgtp])(i?))?(b|bytes?)?$`)
	countSyntax = lazyRegexp(`^(?:` + number + `)$`)
	ungroup     = strings.NewReplacer(",", "", "_", "")
)

// lazyRegexp keeps compiling out of the start-up of commands that parse nothing.
func lazyRegexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// ParseSize reads a size in bytes. As in dd, K and KiB are 1024 and KB is 1000.
func ParseSize(s string) (int64, error) {
	m := sizeSyntax().FindStringSubmatch(normal(s))
	if m == nil {
		return 0, errors.New("not a size: write it like 4096, 64K, 500MB or 1.5GiB")
	}
	digits, prefix, binary, suffix := m[1], m[2], m[3], m[4]
	if prefix == "" {
		if strings.Contains(digits, ".") {
			return 0, errors.New("a size with a decimal point needs a unit, as in 1.5GiB")
		}
		return scale(digits, 1)
	}
	if strings.Count(digits, ",") == 1 && !strings.Contains(digits, ".") {
		return 0, fmt.Errorf("the comma has two meanings: write %s or %s", ungroup.Replace(digits), strings.Replace(digits, ",", ".", 1))
	}
	base, unit := int64(1024), int64(1)
	if binary == "" && suffix != "" {
		base = 1000
	}
	for range strings.Index("kmgtp", prefix) + 1 {
		unit *= base
	}
	return scale(digits, unit)
}

var errTooLarge = errors.New("too large")

// scale multiplies exactly, and rounds down.
func scale(digits string, unit int64) (int64, error) {
	r, _ := new(big.Rat).SetString(ungroup.Replace(digits))
	r.Mul(r, new(big.Rat).SetInt64(unit))
	n := new(big.Int).Quo(r.Num(), r.Denom())
	if !n.IsInt64() {
		return 0, errTooLarge
	}
	return n.Int64(), nil
}

func normal(s string) string { return strings.ToLower(oneSpace(s)) }

func oneSpace(s string) string { return strings.Join(strings.Fields(s), " ") }

// Size writes a size in binary units, such as "1.5 GiB".
func Size(bytes int64) string {
	if bytes < 1024 {
		return strconv.FormatInt(bytes, 10) + " B"
	}
	v, prefixes := float64(bytes)/1024, "KMGTPE"
	for v >= 1023.95 {
		v, prefixes = v/1024, prefixes[1:]
	}
	return strings.TrimSuffix(strconv.FormatFloat(v, 'f', 1, 64), ".0") + " " + prefixes[:1] + "iB"
}
