// Package report collects figures, judges them against targets, and prints and plots them.
package report

import (
	"fmt"
	"math"
	"slices"
	"strconv"
)

// Unit is what a figure counts. Less is better, but for Rate.
type Unit string

// The units.
const (
	Nanos   Unit = "ns"
	Bytes   Unit = "B"
	Count   Unit = "count"
	Percent Unit = "%"
	Rate    Unit = "MB/s"
)

// Format prints v with three significant digits.
func (u Unit) Format(v float64) string {
	name, step, larger := string(u), 1000.0, []string(nil)
	switch u {
	case Count:
		return digits(v)
	case Percent:
		return strconv.FormatFloat(v, 'f', 2, 64) + "%"
	case Nanos:
		larger = []string{"µs", "ms", "s"}
	case Bytes:
		step, larger = 1024, []string{"KiB", "MiB", "GiB"}
	}
	for ; math.Abs(v) >= step && len(larger) > 0; larger = larger[1:] {
		v, name = v/step, larger[0]
	}
	return digits(v) + " " + name
}

func digits(v float64) string {
	if math.Abs(v) >= 100 {
		return fmt.Sprintf("%.0f", v)
	}
	return fmt.Sprintf("%.3g", v)
}

// Key is a figure's place in the report.
type Key struct {
	Table  string `json:"table"`
	Row    string `json:"row"`
	Column string `json:"column"`
}

// Figure is one quantity, measured one or more times.
type Figure struct {
	Key
	X      float64   `json:"x,omitempty"` // orders the columns: a size, or a percentile
	Unit   Unit      `json:"unit"`
	Runs   []float64 `json:"runs"`
	Median float64   `json:"median"`
}

// Figures holds figures in the order in which they were first measured.
type Figures []*Figure

// Find returns the figure at k, or nil.
func (fs Figures) Find(k Key) *Figure {
	if i := slices.IndexFunc(fs, func(f *Figure) bool { return f.Key == k }); i >= 0 {
		return fs[i]
	}
	return nil
}

// Add records runs of the figure at k.
func (fs *Figures) Add(k Key, x float64, unit Unit, runs ...float64) {
	f := fs.Find(k)
	if f == nil {
		f = &Figure{Key: k, X: x, Unit: unit}
		*fs = append(*fs, f)
	}
	f.Runs = append(f.Runs, runs...)
	sorted := slices.Sorted(slices.Values(f.Runs))
	n := len(sorted)
	f.Median = (sorted[(n-1)/2] + sorted[n/2]) / 2
}

// LateColumn holds the share of samples above lateNanos.
const (
	LateColumn = "later than 100 µs"
	lateNanos  = 100_000
)

// AddLatencies records the percentiles of samples, which are in nanoseconds, and the share that are late. It sorts them.
func (fs *Figures) AddLatencies(table, row string, samples []uint32) {
	slices.Sort(samples)
	for _, p := range percentiles {
		rank := (len(samples)*p.perMillion + 999_999) / 1_000_000
		fs.Add(Key{table, row, p.name}, float64(p.perMillion)/1e4, Nanos, float64(samples[rank-1]))
	}
	inTime, _ := slices.BinarySearch(samples, lateNanos+1)
	fs.Add(Key{table, row, LateColumn}, 101, Percent, 100*float64(len(samples)-inTime)/float64(len(samples)))
}

var percentiles = []struct {
	name       string
	perMillion int
}{{"p50", 500_000}, {"p90", 900_000}, {"p99", 990_000}, {"p99.9", 999_000}, {"p99.99", 999_900}, {"max", 1_000_000}}

// SizeColumn names the column of a message size.
func SizeColumn(size int) string {
	if size%1024 == 0 {
		return fmt.Sprintf("%d KiB", size/1024)
	}
	return fmt.Sprintf("%d B", size)
}
