package report

import (
	"image/color"
	"math"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// Chart draws one table, with a line for each row and a logarithmic Y axis.
type Chart struct {
	File           string
	Table          string
	Title          string
	XLabel, YLabel string
	YUnit          Unit
	Y              func(*Figure) float64
}

// A contender has the same colour in every chart. The rest are grey.
var colours = map[string]color.RGBA{
	"chronq":       {0x00, 0x50, 0xc8, 0xff},
	"chronq-batch": {0x30, 0xb0, 0xf0, 0xff},
	"chronq-spin":  {0x30, 0xb0, 0xf0, 0xff},
	"chronicle5":   {0xd5, 0x3e, 0x00, 0xff},
	"chronicle3":   {0xe6, 0x9f, 0x00, 0xff},
	"aeron":        {0x00, 0x9e, 0x73, 0xff},
	"bigqueue":     {0x00, 0x9e, 0x73, 0xff},
	"wal":          {0xcc, 0x79, 0xa7, 0xff},
	"jetstream":    {0x70, 0x40, 0x90, 0xff},
}

// CanDraw reports whether the figures make a line in c.
func (fs Figures) CanDraw(c Chart) bool { return len(fs.in(c.Table).columns()) > 1 }

// Draw saves the chart at path, in the format that its extension names.
func (fs Figures) Draw(c Chart, path string) error {
	plot.DefaultFont = font.Font{Typeface: "Liberation", Variant: "Sans"}
	fs = fs.in(c.Table)
	columns := fs.columns()

	p := plot.New()
	p.Title.Text, p.X.Label.Text, p.Y.Label.Text = c.Title, c.XLabel, c.YLabel
	p.Title.Padding = vg.Points(8)
	p.NominalX(columns...)
	p.Y.Scale, p.Y.Tick.Marker = plot.LogScale{}, decades(c.YUnit)
	p.Legend.Top = true
	grid := plotter.NewGrid()
	grid.Horizontal.Color, grid.Vertical.Color = color.Gray{0xdd}, nil
	p.Add(grid)

	for i, row := range fs.rows() {
		var points plotter.XYs
		for x, column := range columns {
			if f := fs.Find(Key{c.Table, row, column}); f != nil && c.Y(f) > 0 {
				points = append(points, plotter.XY{X: float64(x), Y: c.Y(f)})
			}
		}
		line, marks, err := plotter.NewLinePoints(points)
		if err != nil {
			return err
		}
		styleLine(line, marks, row, i)
		p.Add(line, marks)
		p.Legend.Add(row, line, marks)
	}
	p.X.Max += 0.25 * float64(len(columns)-1) // room for the legend
	p.Y.Min = math.Pow(10, math.Floor(math.Log10(p.Y.Min)))
	p.Y.Max *= 1.5
	return p.Save(8*vg.Inch, 4.5*vg.Inch, path)
}

func styleLine(line *plotter.Line, marks *plotter.Scatter, row string, i int) {
	colour, known := colours[row]
	if !known {
		colour, line.Dashes = color.RGBA{0x60, 0x60, 0x60, 0xff}, plotutil.Dashes(1)
	}
	line.Color, line.Width = colour, vg.Points(1.2)
	if strings.HasPrefix(row, "chronq") {
		line.Width = vg.Points(2.4)
	}
	marks.GlyphStyle = draw.GlyphStyle{Color: colour, Radius: vg.Points(3), Shape: plotutil.Shape(i)}
}

// decades labels each power of ten in the unit.
func decades(u Unit) plot.TickerFunc {
	return func(low, high float64) []plot.Tick {
		ticks := plot.LogTicks{}.Ticks(low, high)
		for i, t := range ticks {
			if !t.IsMinor() {
				ticks[i].Label = u.Format(t.Value)
			}
		}
		return ticks
	}
}
