package chronicle

import (
	"fmt"
	"strings"
	"time"

	"github.com/chronq/chronq/queue"
)

const fileSuffix = ".cq4"

// RollCycle says how a queue divides time into cycles, and what it calls their files.
type RollCycle struct {
	Name   string        // Java's name for it, such as FAST_DAILY; empty for one of the user's own making
	Format string        // the Java pattern of the file names
	Length time.Duration // of one cycle
	Epoch  time.Time     // the start of cycle 0

	// shift is how many low bits of an index number the messages within a cycle. It follows from the roll cycle's
	// default index size, even where the files were written with another.
	shift int
}

const day = 24 * time.Hour

var rollCycles = []struct {
	name, format string
	length       time.Duration
	shift        int
}{
	{"FIVE_MINUTELY", "yyyyMMdd-HHmm'V'", 5 * time.Minute, 32},
	{"TEN_MINUTELY", "yyyyMMdd-HHmm'X'", 10 * time.Minute, 32},
	{"TWENTY_MINUTELY", "yyyyMMdd-HHmm'XX'", 20 * time.Minute, 32},
	{"HALF_HOURLY", "yyyyMMdd-HHmm'H'", 30 * time.Minute, 32},
	{"FAST_HOURLY", "yyyyMMdd-HH'F'", time.Hour, 32},
	{"TWO_HOURLY", "yyyyMMdd-HH'II'", 2 * time.Hour, 32},
	{"FOUR_HOURLY", "yyyyMMdd-HH'IV'", 4 * time.Hour, 32},
	{"SIX_HOURLY", "yyyyMMdd-HH'VI'", 6 * time.Hour, 32},
	{"FAST_DAILY", "yyyyMMdd'F'", day, 32},
	{"MINUTELY", "yyyyMMdd-HHmm", time.Minute, 32},
	{"HOURLY", "yyyyMMdd-HH", time.Hour, 32},
	{"DAILY", "yyyyMMdd", day, 32},
	{"LARGE_HOURLY", "yyyyMMdd-HH'L'", time.Hour, 32},
	{"LARGE_DAILY", "yyyyMMdd'L'", day, 37},
	{"XLARGE_DAILY", "yyyyMMdd'X'", day, 38},
	{"HUGE_DAILY", "yyyyMMdd'H'", day, 40},
	{"SMALL_DAILY", "yyyyMMdd'S'", day, 32},
	{"LARGE_HOURLY_SPARSE", "yyyyMMdd-HH'LS'", time.Hour, 34},
	{"LARGE_HOURLY_XSPARSE", "yyyyMMdd-HH'LX'", time.Hour, 42},
	{"HUGE_DAILY_XSPARSE", "yyyyMMdd'HX'", day, 48},
	{"TEST_SECONDLY", "yyyyMMdd-HHmmss'T'", time.Second, 32},
	{"TEST4_SECONDLY", "yyyyMMdd-HHmmss'T4'", time.Second, 32},
	{"TEST_HOURLY", "yyyyMMdd-HH'T'", time.Hour, 32},
	{"TEST_DAILY", "yyyyMMdd'T1'", day, 32},
	{"TEST2_DAILY", "yyyyMMdd'T2'", day, 32},
	{"TEST4_DAILY", "yyyyMMdd'T4'", day, 32},
	{"TEST8_DAILY", "yyyyMMdd'T8'", day, 32},
}

// parseRollCycle decodes a stored roll block. The shift stays 0 unless the pattern of the names settles it.
func parseRollCycle(wire []byte) (RollCycle, error) {
	millis := field(wire, "length").asInteger()
	c := RollCycle{
		Format: string(field(wire, "format").body),
		Length: time.Duration(millis) * time.Millisecond,
		Epoch:  time.UnixMilli(field(wire, "epoch").asInteger()).UTC(),
	}
	if strings.Contains(c.Format, "ww") {
		return c, fmt.Errorf("%w: the roll cycle WEEKLY, whose file names depend on the Java locale", queue.ErrUnsupported)
	}
	if millis <= 0 || millis >= 1<<31 || !c.validFormat() {
		return c, fmt.Errorf("%w: a roll cycle of %d ms with file names like %q", queue.ErrUnsupported, millis, c.Format)
	}
	c.identify()
	return c, nil
}

// identify fills in what is known about a roll cycle that Chronicle ships.
func (c *RollCycle) identify() {
	for _, known := range rollCycles {
		if known.format == c.Format && known.length == c.Length {
			c.Name = known.name
			// Older releases gave the names without a quoted suffix to several roll cycles, with different shifts.
			if strings.Contains(c.Format, "'") {
				c.shift = known.shift
			}
		}
	}
}

// guessRollCycle returns the roll cycle that gives its files such a name, with the default epoch.
func guessRollCycle(name string) (RollCycle, bool) {
	for _, known := range rollCycles {
		c := RollCycle{Format: known.format, Length: known.length, Epoch: time.UnixMilli(0).UTC()}
		if _, ok := c.cycleOf(name); ok {
			c.identify()
			return c, true
		}
	}
	return RollCycle{}, false
}

// dateFields turns the fields of a Java pattern into those of a Go layout.
var dateFields = strings.NewReplacer("yyyy", "2006", "MM", "01", "dd", "02", "HH", "15", "mm", "04", "ss", "05")

// validFormat reports whether every letter of the pattern is quoted or part of a known field.
func (c *RollCycle) validFormat() bool {
	for i, part := range strings.Split(c.Format, "'") {
		if i%2 == 0 && strings.Trim(dateFields.Replace(part), "0123456789-_. ") != "" {
			return false
		}
	}
	return c.Format != ""
}

// cycleOf returns the cycle of the file with that name.
func (c *RollCycle) cycleOf(name string) (uint64, bool) {
	name, ok := strings.CutSuffix(name, fileSuffix)
	var layout, date string
	for i, part := range strings.Split(c.Format, "'") {
		quoted := i%2 == 1
		if !ok || len(name) < len(part) || quoted && name[:len(part)] != part {
			return 0, false
		}
		if !quoted {
			layout, date = layout+dateFields.Replace(part), date+name[:len(part)]
		}
		name = name[len(part):]
	}
	named, err := time.Parse(layout, date)
	// The name counts from the midnight before the epoch, or from one day before 1970 if the epoch is negative.
	epoch := c.Epoch.UnixMilli()
	midnight := epoch - epoch%day.Milliseconds()
	if epoch%day.Milliseconds() < 0 {
		midnight = -day.Milliseconds()
	}
	since := named.UnixMilli() - midnight
	return uint64(since / c.Length.Milliseconds()), err == nil && name == "" && since >= 0
}

// startMillis returns the Unix time at which a cycle starts.
func (c *RollCycle) startMillis(cycle uint64) int64 {
	return c.Epoch.UnixMilli() + int64(cycle)*c.Length.Milliseconds()
}

func (c *RollCycle) index(cycle, sequence uint64) uint64 { return cycle<<c.shift | sequence }

func (c *RollCycle) split(index uint64) (cycle, sequence uint64) {
	return index >> c.shift, index & (1<<c.shift - 1)
}
