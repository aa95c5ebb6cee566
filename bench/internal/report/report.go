package report

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
)

// Report is all that one run found.
type Report struct {
	Command    string      `json:"command"`
	Commit     string      `json:"commit"`
	Machine    string      `json:"machine"`
	Method     string      `json:"method"`
	Contenders []Contender `json:"contenders"`
	Figures    Figures     `json:"figures"`
	Verdicts   []Verdict   `json:"verdicts"`
	Failures   []string    `json:"failures,omitempty"`
}

// Contender says what was measured under a name, or why nothing was.
type Contender struct {
	Name        string `json:"name"`
	Title       string `json:"title"`
	Version     string `json:"version,omitempty"`
	Guarantees  string `json:"guarantees"`
	Unavailable string `json:"unavailable,omitempty"`
}

func (c Contender) describe() string {
	switch {
	case c.Unavailable != "":
		return "NOT AVAILABLE: " + strings.Join(strings.Fields(c.Unavailable), " ")
	case c.Version != "":
		return c.Guarantees + " (" + c.Version + ")"
	}
	return c.Guarantees
}

// title names the product in a table's row, which is a contender's name and perhaps a comma and more.
func (r *Report) title(row string) string {
	for _, c := range r.Contenders {
		if row == c.Name || strings.HasPrefix(row, c.Name+", ") {
			return c.Title + row[len(c.Name):]
		}
	}
	return row
}

// WriteJSON saves the report, with every run of every figure.
func (r *Report) WriteJSON(path string) error {
	text, err := json.MarshalIndent(r, "", " ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(text, '\n'), 0o644)
}

// Print writes the report as tables of text.
func (r *Report) Print(out io.Writer) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "%s\n%s\n\n", r.Machine, r.Method)
	for _, c := range r.Contenders {
		fmt.Fprintf(w, "%s\t%s\n", c.Name, c.describe())
	}
	for _, table := range r.Figures.distinct(func(f *Figure) string { return f.Table }) {
		r.Figures.in(table).print(w)
	}
	r.printVerdicts(w)
	for _, failure := range r.Failures {
		fmt.Fprintln(w, "FAILED:", failure)
	}
	return w.Flush()
}

func (r *Report) printVerdicts(w io.Writer) {
	if len(r.Verdicts) == 0 {
		return
	}
	fmt.Fprintln(w, "\n\tmeasured\ttarget\t")
	outcomes := map[Outcome]int{}
	for _, v := range r.Verdicts {
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", v.Name, v.Measured, v.Target, v.Outcome)
		outcomes[v.Outcome]++
	}
	fmt.Fprintf(w, "\n%d met, %d missed, %d not measured\n", outcomes[Met], outcomes[Missed], outcomes[NotMeasured])
}

// print writes the figures of one table.
func (fs Figures) print(w io.Writer) {
	table, columns := fs[0].Table, fs.columns()
	fmt.Fprintf(w, "\n== %s\n\t%s\n", table, strings.Join(columns, "\t"))
	for _, row := range fs.rows() {
		fmt.Fprint(w, row)
		for _, column := range columns {
			cell := "-"
			if f := fs.Find(Key{table, row, column}); f != nil {
				cell = f.Unit.Format(f.Median)
				if len(f.Runs) > 1 {
					cell += fmt.Sprintf(" (%s..%s)", f.Unit.Format(slices.Min(f.Runs)), f.Unit.Format(slices.Max(f.Runs)))
				}
			}
			fmt.Fprint(w, "\t", cell)
		}
		fmt.Fprintln(w)
	}
}

func (fs Figures) in(table string) Figures {
	return slices.DeleteFunc(slices.Clone(fs), func(f *Figure) bool { return f.Table != table })
}

func (fs Figures) mostRuns() (most int) {
	for _, f := range fs {
		most = max(most, len(f.Runs))
	}
	return most
}

func (fs Figures) rows() []string { return fs.distinct(func(f *Figure) string { return f.Row }) }

func (fs Figures) columns() []string {
	byX := Figures(slices.SortedStableFunc(slices.Values(fs), func(a, b *Figure) int { return cmp.Compare(a.X, b.X) }))
	return byX.distinct(func(f *Figure) string { return f.Column })
}

func (fs Figures) distinct(name func(*Figure) string) (names []string) {
	for _, f := range fs {
		if !slices.Contains(names, name(f)) {
			names = append(names, name(f))
		}
	}
	return names
}
