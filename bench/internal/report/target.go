package report

import (
	"fmt"
	"strings"
)

// Rule says how a Target compares the median of its figure.
type Rule int

// The rules.
const (
	AtMost  Rule = iota // the figure divided by the baseline is at most Limit
	AsFast              // the figure is at least Limit times as fast as the baseline
	Within              // the figure is at most the baseline plus Limit
	Ceiling             // the figure itself is at most Limit
)

// Target is a bound that a figure should keep.
type Target struct {
	Name    string
	Figure  Key
	Rule    Rule
	Limit   float64
	Against []Key   // the baselines; the best of them counts
	Or      *Target // another way to meet the target
}

// Outcome says whether a target was met.
type Outcome string

// The outcomes.
const (
	Met         Outcome = "met"
	Missed      Outcome = "MISSED"
	NotMeasured Outcome = "not measured"
)

// Verdict is a Target beside what was measured, both in words.
type Verdict struct {
	Row      string  `json:"row"` // the benchmark row that the target belongs to
	Name     string  `json:"name"`
	Measured string  `json:"measured,omitempty"`
	Target   string  `json:"target,omitempty"`
	Outcome  Outcome `json:"outcome"`
}

// Judge returns the verdict on t.
func (r *Report) Judge(t Target) Verdict {
	v := r.judgeOne(t)
	if t.Or == nil {
		return v
	}
	or := r.judgeOne(*t.Or)
	v.Measured = strings.Trim(v.Measured+"; "+or.Measured, "; ")
	v.Target += ", or " + or.Target
	// A target is missed only if both ways to meet it were measured and missed.
	if v.Outcome == Missed || or.Outcome == Met {
		v.Outcome = or.Outcome
	}
	return v
}

func (r *Report) judgeOne(t Target) Verdict {
	v := Verdict{Name: t.Name, Outcome: NotMeasured}
	f, base := r.Figures.Find(t.Figure), r.Figures.best(t.Against)
	switch t.Rule {
	case AtMost:
		v.Target = fmt.Sprintf("at most %gx", t.Limit)
	case AsFast:
		v.Target = fmt.Sprintf("at least %gx", t.Limit)
	}
	if f == nil || base == nil && t.Rule != Ceiling {
		return v
	}

	var met bool
	switch t.Rule {
	case AtMost:
		ratio := f.Median / base.Median
		v.Measured, met = fmt.Sprintf("%sx the time of %s", digits(ratio), r.title(base.Row)), ratio <= t.Limit
	case AsFast:
		ratio := base.Median / f.Median
		if f.Unit == Rate {
			ratio = f.Median / base.Median
		}
		v.Measured, met = fmt.Sprintf("%sx as fast as %s", digits(ratio), r.title(base.Row)), ratio >= t.Limit
	case Within:
		v.Target = fmt.Sprintf("at most %g points more", t.Limit)
		v.Measured = fmt.Sprintf("%+.1f points against %s", f.Median-base.Median, r.title(base.Row))
		met = f.Median <= base.Median+t.Limit
	case Ceiling:
		v.Target = "at most " + f.Unit.Format(t.Limit)
		v.Measured, met = f.Unit.Format(f.Median), f.Median <= t.Limit
	}
	v.Outcome = Missed
	if met {
		v.Outcome = Met
	}
	return v
}

// best returns the figure with the best median, or nil if any is missing, since that one might be the best.
func (fs Figures) best(keys []Key) (best *Figure) {
	for _, k := range keys {
		f := fs.Find(k)
		if f == nil {
			return nil
		}
		if best == nil || (f.Median < best.Median) != (f.Unit == Rate) {
			best = f
		}
	}
	return best
}
