package report

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestJudge(t *testing.T) {
	var fs Figures
	us, rate := Key{"time", "us", ""}, Key{"rate", "us", ""}
	fs.Add(us, 0, Nanos, 30, 10, 20)
	fs.Add(Key{"time", "quick", ""}, 0, Nanos, 20)
	fs.Add(Key{"time", "slow", ""}, 0, Nanos, 100)
	fs.Add(rate, 0, Rate, 60, 90)
	fs.Add(Key{"rate", "quick", ""}, 0, Rate, 100)
	fs.Add(Key{"rate", "slow", ""}, 0, Rate, 10)
	both := []string{"slow", "quick"}

	for name, c := range map[string]struct {
		Target
		want Outcome
	}{
		"at the limit":          {Target{Figure: us, Rule: AtMost, Limit: 0.5, Against: both}, Met},
		"past the limit":        {Target{Figure: us, Rule: AtMost, Limit: 0.49, Against: both}, Missed},
		"by the median":         {Target{Figure: us, Rule: AtMost, Limit: 0.5, Against: both, ByMedian: true}, Missed},
		"fast enough":           {Target{Figure: us, Rule: AsFast, Limit: 2, Against: both}, Met},
		"the best peer counts":  {Target{Figure: us, Rule: AsFast, Limit: 3, Against: both}, Missed},
		"a rate high enough":    {Target{Figure: rate, Rule: AsFast, Limit: 0.9, Against: both}, Met},
		"a rate too low":        {Target{Figure: rate, Rule: AsFast, Limit: 1, Against: both}, Missed},
		"under a ceiling":       {Target{Figure: us, Rule: Ceiling, Limit: 10}, Met},
		"over a ceiling":        {Target{Figure: us, Rule: Ceiling, Limit: 9}, Missed},
		"met the first way":     {Target{Figure: us, Rule: Ceiling, Limit: 10, Or: &Target{Figure: us, Limit: 0.1, Against: both}}, Met},
		"met the other way":     {Target{Figure: us, Rule: Ceiling, Limit: 9, Or: &Target{Figure: us, Limit: 1, Against: both}}, Met},
		"met neither way":       {Target{Figure: us, Rule: Ceiling, Limit: 9, Or: &Target{Figure: us, Limit: 0.1, Against: both}}, Missed},
		"a peer is missing":     {Target{Figure: us, Rule: AsFast, Limit: 1, Against: []string{"slow", "absent"}}, NotMeasured},
		"the figure is missing": {Target{Figure: Key{"time", "absent", ""}, Rule: Ceiling, Limit: 1}, NotMeasured},
	} {
		assert.Equal(t, c.want, fs.Judge(c.Target).Outcome, name)
	}
}

func TestPercentilesAreNearestRanks(t *testing.T) {
	samples := make([]int64, 10_000)
	for i := range samples {
		samples[i] = int64(len(samples) - i)
	}
	var fs Figures
	fs.AddPercentiles("t", "r", samples)
	for column, want := range map[string]float64{"p50": 5000, "p99": 9900, "p99.99": 9999, "max": 10_000} {
		assert.Equal(t, want, fs.Find(Key{"t", "r", column}).Best, column)
	}
}
