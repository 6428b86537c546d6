package page

import (
	"fmt"
	"html/template"
	"image/color"
	"io"
	"strconv"
)

// A Figure is a drawing that answers the pointer. Every plot is one.
//
// Pointing at an element of the SVG shows the text of its <title> child. An element with the
// attribute data-series="KEY ..." is hidden while the reader has cleared the legend's entry for
// any of those keys. The title and the legend are HTML, where they wrap and never cover the data.
type Figure struct {
	Title  string
	SVG    Drawing
	Legend []LegendEntry
	Wide   bool // keeps the drawing's own size and scrolls, with the legend above it
}

// A LegendEntry names a series of a Figure, and lets the reader hide it.
type LegendEntry struct {
	Key     string // as in data-series; one word
	Name    string
	Color   color.NRGBA
	Line    bool // a stroke, not a filled box
	Outline bool // an empty box
}

func (b Figure) write(w io.Writer) error {
	type entry struct {
		LegendEntry
		CSS template.CSS
	}
	view := struct {
		Figure
		Markup  template.HTML
		Entries []entry
	}{Figure: b, Markup: template.HTML(b.SVG)} //nolint:gosec // a Drawing's maker has escaped its text
	for _, e := range b.Legend {
		view.Entries = append(view.Entries, entry{e, template.CSS(hex(e.Color))}) //nolint:gosec // only digits
	}
	return templates.ExecuteTemplate(w, "figure", view)
}

// palette is Okabe and Ito's, which colour-blind readers can tell apart,
// after a near-black for the baseline.
var palette = []color.NRGBA{
	{0x1c, 0x24, 0x30, 0xff}, {0x00, 0x72, 0xb2, 0xff}, {0xd5, 0x5e, 0x00, 0xff}, {0x00, 0x9e, 0x73, 0xff},
	{0xcc, 0x79, 0xa7, 0xff}, {0xe6, 0x9f, 0x00, 0xff}, {0x56, 0xb4, 0xe9, 0xff}, {0x8c, 0x6d, 0x31, 0xff},
	{0x7b, 0x4f, 0xc4, 0xff}, {0x8a, 0x94, 0xa0, 0xff},
}

func colour(i int) color.NRGBA { return palette[i%len(palette)] }

func hex(c color.NRGBA) string { return fmt.Sprintf("#%02x%02x%02x%02x", c.R, c.G, c.B, c.A) }

// numberedEntry is the entry of the series whose key is its index.
func numberedEntry(index int, name string, c color.NRGBA) LegendEntry {
	return LegendEntry{Key: strconv.Itoa(index), Name: name, Color: c}
}
