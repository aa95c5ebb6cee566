package report

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A generated block of a page stands between two comments. The first says what goes there:
//
//	<!-- table: TITLE -->      the table of that title
//	<!-- targets: ROW,ROW -->  the verdicts of those benchmark rows
//	<!-- machine: NAME,NAME --> the machine and the contenders, if those named took part
//	<!-- end -->
var block = regexp.MustCompile(`(?s)(<!-- (table|targets|machine): ([^\n]+) -->\n).*?<!-- end -->`)

// Fill returns a Markdown page with its generated blocks replaced. A block for
// which this report has nothing is left alone; its caption names its own commit.
func (r *Report) Fill(page string) string {
	return block.ReplaceAllStringFunc(page, func(old string) string {
		m := block.FindStringSubmatch(old)
		var text string
		switch kind, what := m[2], m[3]; kind {
		case "table":
			text = r.markdownTable(r.Figures.in(what))
		case "targets":
			text = r.markdownVerdicts(strings.Split(what, ","))
		case "machine":
			text = r.markdownMachine(strings.Split(what, ","))
		}
		if text == "" {
			return old
		}
		return m[1] + text + "<!-- end -->"
	})
}

func (r *Report) markdownTable(fs Figures) string {
	if len(fs) == 0 {
		return ""
	}
	columns, most := fs.columns(), fs.mostRuns()
	lines := [][]string{append([]string{""}, columns...)}
	for _, row := range fs.rows() {
		line := []string{r.title(row)}
		for _, column := range columns {
			var cell string
			if f := fs.Find(Key{fs[0].Table, row, column}); f != nil {
				cell = f.Unit.Format(f.Median)
				if len(f.Runs) < most {
					cell += fmt.Sprintf(" (n=%d)", len(f.Runs))
				}
			}
			line = append(line, cell)
		}
		lines = append(lines, line)
	}
	caption := "One measurement"
	if most > 1 {
		caption = fmt.Sprintf("Medians of %d", most)
	}
	return markdown(lines) + fmt.Sprintf("\n<sub>%s, at commit %s.</sub>\n", caption, r.Commit)
}

func (r *Report) markdownVerdicts(rows []string) string {
	lines := [][]string{{"", "measured", "target", ""}}
	measured := false
	for _, v := range r.Verdicts {
		if !slices.Contains(rows, v.Row) {
			continue
		}
		outcome := string(v.Outcome)
		if v.Outcome == Missed {
			outcome = "**missed**"
		}
		lines = append(lines, []string{v.Name, v.Measured, v.Target, outcome})
		measured = measured || v.Outcome != NotMeasured
	}
	if !measured {
		return ""
	}
	return markdown(lines) + fmt.Sprintf("\n<sub>Medians from one run, at commit %s.</sub>\n", r.Commit)
}

func (r *Report) markdownMachine(needed []string) string {
	for _, name := range needed {
		if !slices.ContainsFunc(r.Contenders, func(c Contender) bool { return c.Name == name }) {
			return ""
		}
	}
	lines := [][]string{{"", "what it guarantees"}}
	for _, c := range r.Contenders {
		lines = append(lines, []string{c.Title, c.describe()})
	}
	return "The machine: " + r.Machine + ".\n\n" + markdown(lines)
}

// markdown lays out a table whose first line holds the headings.
func markdown(lines [][]string) string {
	var b strings.Builder
	for i, line := range lines {
		fmt.Fprintf(&b, "| %s |\n", strings.Join(line, " | "))
		if i == 0 {
			b.WriteString(strings.Repeat("|---", len(line)) + "|\n")
		}
	}
	return b.String()
}
