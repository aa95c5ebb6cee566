package screen

import (
	"slices"
	"strings"

	"github.com/rivo/uniseg"
)

// Table lays out rows in columns, one line each. align has a letter for each
// column: 'l' for left and 'r' for right. Cells are escaped.
func Table(align string, rows [][]string) string {
	widths := make([]int, len(align))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], Width(Escape(cell)))
		}
	}
	var table strings.Builder
	for _, row := range rows {
		line := ""
		for i, cell := range row {
			cell = Escape(cell)
			if pad := strings.Repeat(" ", widths[i]-Width(cell)); align[i] == 'r' {
				line += pad + cell + "  "
			} else {
				line += cell + pad + "  "
			}
		}
		table.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	return table.String()
}

// Width returns the columns that escaped text takes.
func Width(text string) int { return uniseg.StringWidth(text) }

// clip cuts escaped text to at most so many columns, between two characters.
func clip(text string, columns int) string {
	for characters := uniseg.NewGraphemes(text); characters.Next(); {
		if columns -= characters.Width(); columns < 0 {
			start, _ := characters.Positions()
			return text[:start]
		}
	}
	return text
}

// Sparkline draws the last values that fit, one a column, from zero up to the
// largest of them. Only zero gets the lowest mark.
func Sparkline(values []float64, columns int) string {
	values = values[max(0, len(values)-max(columns, 0)):]
	marks := []rune("▁▂▃▄▅▆▇█")
	line := make([]rune, len(values))
	for i, v := range values {
		line[i] = marks[0]
		if v > 0 {
			line[i] = marks[1+int(v/slices.Max(values)*float64(len(marks)-2)+0.5)]
		}
	}
	return string(line)
}
