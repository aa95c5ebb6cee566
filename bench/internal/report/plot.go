package report

import (
	"bytes"
	"image/color"
	"math"
	"os"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

// Chart draws one table, with a line for each row and a logarithmic Y axis.
type Chart struct {
	File   string
	Table  string
	Title  string
	XLabel string
	YUnit  Unit
	Y      func(*Figure) float64
}

// A contender has the same colour in every chart. The rest are grey.
var colours = map[string]color.RGBA{
	"chronq":       {0x00, 0x50, 0xc8, 0xff},
	"chronq-batch": {0x30, 0xb0, 0xf0, 0xff},
	"chronq-sink":  {0x30, 0xb0, 0xf0, 0xff},
	"chronicle5":   {0xd5, 0x3e, 0x00, 0xff},
	"chronicle3":   {0xe6, 0x9f, 0x00, 0xff},
	"aeron":        {0x00, 0x9e, 0x73, 0xff},
	"bigqueue":     {0x00, 0x9e, 0x73, 0xff},
	"wal":          {0xcc, 0x79, 0xa7, 0xff},
	"jetstream":    {0x70, 0x40, 0x90, 0xff},
}

// points returns the figures that c shows: the times that come from the full number of runs, where two or more make a line.
func (r *Report) points(c Chart) Figures {
	fs := r.Figures.in(c.Table)
	most := fs.mostRuns()
	fs = slices.DeleteFunc(fs, func(f *Figure) bool { return f.Unit != Nanos || len(f.Runs) < most || !(c.Y(f) > 0) })
	inRow := map[string]int{}
	for _, f := range fs {
		inRow[f.Row]++
	}
	return slices.DeleteFunc(fs, func(f *Figure) bool { return inRow[f.Row] < 2 })
}

// CanDraw reports whether the figures make a line in c.
func (r *Report) CanDraw(c Chart) bool { return len(r.points(c)) > 0 }

// Draw saves the chart at path as SVG.
func (r *Report) Draw(c Chart, path string) error {
	plot.DefaultFont = font.Font{Typeface: "Liberation", Variant: "Sans"}
	fs := r.points(c)
	columns := fs.columns()

	p := plot.New()
	p.Title.Text, p.X.Label.Text = c.Title, c.XLabel
	p.Title.Padding = vg.Points(8)
	p.NominalX(columns...)
	p.Y.Scale, p.Y.Tick.Marker = plot.LogScale{}, decades(c.YUnit)
	legend := plot.NewLegend()
	legend.Top, legend.Left, legend.Padding = true, true, vg.Points(6)
	grid := plotter.NewGrid()
	grid.Horizontal.Color, grid.Vertical.Color = color.Gray{Y: 0xcc}, nil
	p.Add(grid)

	for i, row := range fs.rows() {
		var points plotter.XYs
		for x, column := range columns {
			if f := fs.Find(Key{c.Table, row, column}); f != nil {
				points = append(points, plotter.XY{X: float64(x), Y: c.Y(f)})
			}
		}
		line, marks, err := plotter.NewLinePoints(points)
		if err != nil {
			return err
		}
		styleLine(line, marks, row, i)
		p.Add(line, marks)
		legend.Add(r.title(row), line, marks)
	}
	p.Y.Min = math.Pow10(int(math.Floor(math.Log10(p.Y.Min))))
	p.Y.Max = math.Pow10(int(math.Ceil(math.Log10(p.Y.Max))))
	return os.WriteFile(path, render(p, legend), 0o644)
}

// render puts the legend beside the plot, where it can hide no line.
func render(p *plot.Plot, legend plot.Legend) []byte {
	const width, height, margin, side = 9 * vg.Inch, 4.5 * vg.Inch, vg.Inch / 6, 2.1 * vg.Inch
	svg := vgsvg.New(width, height)
	page := draw.New(svg)
	page.SetColor(color.White)
	page.Fill(page.Path())
	p.Draw(draw.Crop(page, margin, -side-margin, margin, -margin))
	legend.Draw(draw.Crop(page, width-side, 0, 0, -3*margin))

	var out bytes.Buffer
	_, _ = svg.WriteTo(&out) // a Buffer takes all
	// The text is laid out for this font; few viewers have it, but most have one of the same widths.
	return bytes.ReplaceAll(out.Bytes(), []byte("Liberation Sans"), []byte("Liberation Sans,Arial,Helvetica,sans-serif"))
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

// decades marks each power of ten, and labels it in the unit.
func decades(u Unit) plot.TickerFunc {
	return func(low, high float64) (ticks []plot.Tick) {
		for e := int(math.Round(math.Log10(low))); math.Pow10(e) <= high; e++ {
			ticks = append(ticks, plot.Tick{Value: math.Pow10(e), Label: u.Format(math.Pow10(e))})
		}
		return ticks
	}
}
