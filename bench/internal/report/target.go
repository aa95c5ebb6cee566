package report

import "fmt"

// Rule says how a Target compares.
type Rule int

// The rules.
const (
	AtMost  Rule = iota // the figure over the baseline is at most Limit
	AsFast              // the figure is at least Limit times as fast as the baseline
	Ceiling             // the figure itself is at most Limit
)

// Target is a bound that a figure should keep.
type Target struct {
	Name     string
	Figure   Key
	Rule     Rule
	Limit    float64
	Against  []string // rows of the baselines; the best of them counts
	Baseline string   // their table, if it is not the figure's
	// ByMedian judges by the median run. The best run would hide the stalls that a tail is about.
	ByMedian bool
	// Or is another way to meet the target.
	Or *Target
}

// Outcome is how a target fared.
type Outcome string

// The outcomes.
const (
	Met         Outcome = "met"
	Missed      Outcome = "MISSED"
	NotMeasured Outcome = "not measured"
)

// Verdict is a Target beside its figures.
type Verdict struct {
	Name     string  `json:"name"`
	Target   string  `json:"target"`
	Figure   string  `json:"figure,omitempty"`
	Baseline string  `json:"baseline,omitempty"`
	Best     float64 `json:"bestRatio,omitempty"`
	Median   float64 `json:"medianRatio,omitempty"`
	Outcome  Outcome `json:"outcome"`
}

// Judge returns the verdict on t.
func (fs Figures) Judge(t Target) Verdict {
	v := fs.judgeOne(t)
	if t.Or == nil || v.Outcome == NotMeasured {
		return v
	}
	or := fs.judgeOne(*t.Or)
	if v.Outcome == Met {
		or.Outcome = Met
	}
	or.Name, or.Figure, or.Target = v.Name, v.Figure, v.Target+" or "+or.Target
	return or
}

func (fs Figures) judgeOne(t Target) Verdict {
	v := Verdict{Name: t.Name, Outcome: NotMeasured}
	f, base := fs.Find(t.Figure), fs.baseline(t)
	switch {
	case t.Rule == AtMost:
		v.Target = fmt.Sprintf("≤ %gx the time", t.Limit)
	case t.Rule == AsFast:
		v.Target = fmt.Sprintf("≥ %gx as fast", t.Limit)
	case f != nil:
		v.Target = "≤ " + f.Unit.Format(t.Limit)
	}
	if f == nil || base == nil && t.Rule != Ceiling {
		return v
	}

	value := t.pick(f.Best, f.Median)
	v.Figure = f.Unit.Format(value)
	if t.Rule != Ceiling {
		v.Baseline = base.Row + " " + base.Unit.Format(t.pick(base.Best, base.Median))
		v.Best, v.Median = f.Best/base.Best, f.Median/base.Median
		if t.Rule == AsFast && f.Unit != Rate {
			v.Best, v.Median = 1/v.Best, 1/v.Median
		}
		value = t.pick(v.Best, v.Median)
	}
	v.Outcome = Missed
	if t.Rule == AsFast && value >= t.Limit || t.Rule != AsFast && value <= t.Limit {
		v.Outcome = Met
	}
	return v
}

func (t Target) pick(best, median float64) float64 {
	if t.ByMedian {
		return median
	}
	return best
}

// baseline returns the best of t's baselines, or nil if any is missing, since that one might be the best.
func (fs Figures) baseline(t Target) (best *Figure) {
	k := t.Figure
	if t.Baseline != "" {
		k.Table = t.Baseline
	}
	for _, k.Row = range t.Against {
		f := fs.Find(k)
		if f == nil {
			return nil
		}
		if best == nil || (t.pick(f.Best, f.Median) < t.pick(best.Best, best.Median)) != (f.Unit == Rate) {
			best = f
		}
	}
	return best
}
