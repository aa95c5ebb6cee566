package report

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestJudge(t *testing.T) {
	var r Report
	us, rate, absent := Key{"time", "us", ""}, Key{"rate", "us", ""}, Key{"time", "absent", ""}
	times, rates := []Key{{"time", "slow", ""}, {"time", "quick", ""}}, []Key{{"rate", "slow", ""}, {"rate", "quick", ""}}
	r.Figures.Add(us, 0, Nanos, 30, 1, 10) // the best run would meet every target
	r.Figures.Add(times[0], 0, Nanos, 100)
	r.Figures.Add(times[1], 0, Nanos, 20)
	r.Figures.Add(rate, 0, Rate, 60, 90, 1000)
	r.Figures.Add(rates[0], 0, Rate, 10)
	r.Figures.Add(rates[1], 0, Rate, 100)

	for name, c := range map[string]struct {
		Target
		want Outcome
	}{
		"at the limit":             {Target{Figure: us, Rule: AtMost, Limit: 0.5, Against: times}, Met},
		"past the limit":           {Target{Figure: us, Rule: AtMost, Limit: 0.49, Against: times}, Missed},
		"fast enough":              {Target{Figure: us, Rule: AsFast, Limit: 2, Against: times}, Met},
		"the best peer counts":     {Target{Figure: us, Rule: AsFast, Limit: 3, Against: times}, Missed},
		"a rate high enough":       {Target{Figure: rate, Rule: AsFast, Limit: 0.9, Against: rates}, Met},
		"a rate too low":           {Target{Figure: rate, Rule: AsFast, Limit: 1, Against: rates}, Missed},
		"within a margin":          {Target{Figure: times[1], Rule: Within, Limit: 10, Against: []Key{us}}, Met},
		"outside a margin":         {Target{Figure: times[1], Rule: Within, Limit: 9, Against: []Key{us}}, Missed},
		"under a ceiling":          {Target{Figure: us, Rule: Ceiling, Limit: 10}, Met},
		"over a ceiling":           {Target{Figure: us, Rule: Ceiling, Limit: 9}, Missed},
		"met the first way":        {Target{Figure: us, Rule: Ceiling, Limit: 10, Or: &Target{Figure: us, Limit: 0.1, Against: times}}, Met},
		"met the other way":        {Target{Figure: us, Rule: Ceiling, Limit: 9, Or: &Target{Figure: us, Limit: 1, Against: times}}, Met},
		"met neither way":          {Target{Figure: us, Rule: Ceiling, Limit: 9, Or: &Target{Figure: us, Limit: 0.1, Against: times}}, Missed},
		"the other way is unknown": {Target{Figure: us, Rule: Ceiling, Limit: 9, Or: &Target{Figure: absent, Rule: Ceiling}}, NotMeasured},
		"a peer is missing":        {Target{Figure: us, Rule: AsFast, Limit: 1, Against: []Key{times[0], absent}}, NotMeasured},
		"the figure is missing":    {Target{Figure: absent, Rule: Ceiling, Limit: 1}, NotMeasured},
	} {
		assert.Equal(t, c.want, r.Judge(c.Target).Outcome, name)
	}
}

func TestPercentilesAreNearestRanks(t *testing.T) {
	samples := make([]uint32, 10_000)
	for i := range samples {
		samples[i] = 20 * uint32(len(samples)-i)
	}
	var fs Figures
	fs.AddLatencies("t", "r", samples)
	for column, want := range map[string]float64{"p50": 100_000, "p99": 198_000, "p99.99": 199_980, "max": 200_000, LateColumn: 50} {
		assert.Equal(t, want, fs.Find(Key{"t", "r", column}).Median, column)
	}
}

func TestFillReplacesOnlyWhatWasMeasured(t *testing.T) {
	r := Report{Commit: "abc", Contenders: []Contender{{Name: "cq", Title: "Chronicle Queue"}}}
	r.Figures.Add(Key{"new", "cq, 1 KiB", "time"}, 0, Nanos, 1, 2, 9)
	r.Figures.Add(Key{"new", "other", "time"}, 0, Nanos, 5)
	r.Verdicts = []Verdict{{Row: "a", Name: "speed", Measured: "2x", Target: "3x", Outcome: Missed}, {Row: "b", Outcome: NotMeasured}}
	const kept = "text\n<!-- machine: cq,absent -->\nkept\n<!-- end -->\n<!-- table: old -->\nkept\n<!-- end -->\n<!-- targets: b -->\nkept\n<!-- end -->\n"

	got := r.Fill(kept + "<!-- table: new -->\nstale\n<!-- end -->\n<!-- targets: a -->\n<!-- end -->\n")
	assert.Equal(t, kept+`<!-- table: new -->
|  | time |
|---|---|
| Chronicle Queue, 1 KiB | 2 ns |
| other | 5 ns (n=1) |

<sub>Medians of 3, at commit abc.</sub>
<!-- end -->
<!-- targets: a -->
|  | measured | target |  |
|---|---|---|---|
| speed | 2x | 3x | **missed** |

<sub>Medians from one run, at commit abc.</sub>
<!-- end -->
`, got)
	assert.Equal(t, got, r.Fill(got))
}

func TestAPlotNamesProductsAndLeavesOutPointsFromFewerRuns(t *testing.T) {
	r := Report{Contenders: []Contender{{Name: "cq", Title: "Chronicle Queue"}, {Name: "few", Title: "Seldom"}}}
	for _, column := range []string{"a", "b"} {
		r.Figures.Add(Key{"t", "cq", column}, 0, Nanos, 10, 20)
		r.Figures.Add(Key{"t", "few", column}, 0, Nanos, 10)
	}
	path := filepath.Join(t.TempDir(), "plot.svg")
	require.NoError(t, r.Draw(Chart{Table: "t", YUnit: Nanos, Y: func(f *Figure) float64 { return f.Median }}, path))
	svg, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Contains(t, string(svg), "Chronicle Queue")
	assert.NotContains(t, string(svg), "Seldom")
}
