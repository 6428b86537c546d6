// Package page writes the HTML pages: single files that work offline and share
// one look. A page is a list of blocks; every string given to a block is text,
// never markup. One fixed script makes the figures answer the pointer, and a
// page reads the same without it.
package page

import (
	"embed"
	"html/template"
	"io"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/internal/version"
)

//go:embed page.html style.css
var assets embed.FS

var templates = template.Must(template.New("").Funcs(template.FuncMap{"render": render}).ParseFS(assets, "*"))

// A Page puts its answer first and its evidence after.
type Page struct {
	Title    string
	Subtitle string
	Blocks   []Block
}

// Add appends blocks.
func (p *Page) Add(blocks ...Block) { p.Blocks = append(p.Blocks, blocks...) }

// Write renders the page.
func (p *Page) Write(w io.Writer) error {
	return templates.ExecuteTemplate(w, "page.html", struct {
		*Page
		Version, ScriptDigest string
		Script                template.JS
	}{p, version.Number, scriptDigest(), script})
}

// A Block is a part of a page.
type Block interface{ write(w io.Writer) error }

func render(b Block) (template.HTML, error) {
	var out strings.Builder
	err := b.write(&out)
	return template.HTML(out.String()), err //nolint:gosec // blocks escape their own text
}

// Heading starts a section.
type Heading string

// Paragraph is running text.
type Paragraph string

// Code is preformatted text: commands, rules, a stack.
type Code string

// List is a bulleted list.
type List []string

// Tone colours a Callout.
type Tone string

// The tones.
const (
	Info    Tone = "info"
	Good    Tone = "good"
	Warning Tone = "warning"
	Bad     Tone = "bad"
)

// A Callout is a conclusion or a caveat that must not be missed.
type Callout struct {
	Tone        Tone
	Title, Text string
}

// Facts is a row of headline figures.
type Facts []Fact

// A Fact is one headline figure.
type Fact struct{ Label, Value, Note string }

// Links is a row of links to files beside the page.
type Links []Link

// A Link leads to a relative URL.
type Link struct{ Text, Href string }

// Details is folded until it is clicked.
type Details struct {
	Summary string
	Blocks  []Block
}

// SideBySide lays its blocks next to each other where there is room.
type SideBySide []Block

// Drawing is SVG whose maker has escaped all the text in it.
type Drawing template.HTML

func (b Heading) write(w io.Writer) error    { return templates.ExecuteTemplate(w, "heading", b) }
func (b Paragraph) write(w io.Writer) error  { return templates.ExecuteTemplate(w, "paragraph", b) }
func (b Code) write(w io.Writer) error       { return templates.ExecuteTemplate(w, "code", b) }
func (b List) write(w io.Writer) error       { return templates.ExecuteTemplate(w, "list", b) }
func (b Callout) write(w io.Writer) error    { return templates.ExecuteTemplate(w, "callout", b) }
func (b Facts) write(w io.Writer) error      { return templates.ExecuteTemplate(w, "facts", b) }
func (b Links) write(w io.Writer) error      { return templates.ExecuteTemplate(w, "links", b) }
func (b Details) write(w io.Writer) error    { return templates.ExecuteTemplate(w, "details", b) }
func (b SideBySide) write(w io.Writer) error { return templates.ExecuteTemplate(w, "side-by-side", b) }

func (b Drawing) write(w io.Writer) error { return Figure{SVG: b, Wide: true}.write(w) }

// Table shows the first MaxRows rows of a table (500 if unset), and says how
// many more there are.
type Table struct {
	table.Table
	MaxRows int
}

func (b Table) write(w io.Writer) error {
	type cell struct {
		Text    string
		Numeric bool
	}
	var view struct {
		Header []cell
		Rows   [][]cell
		More   int
	}
	if b.MaxRows == 0 {
		b.MaxRows = 500
	}
	for _, col := range b.Columns {
		view.Header = append(view.Header, cell{Text: col.Name})
	}
	for row := range b.Rows {
		if len(view.Rows) == b.MaxRows {
			view.More++
			continue
		}
		cells := make([]cell, len(b.Columns))
		for i, c := range row {
			cells[i] = cell{b.Columns[i].Display(c), c.IsNumber()}
			view.Header[i].Numeric = view.Header[i].Numeric || c.IsNumber()
		}
		view.Rows = append(view.Rows, cells)
	}
	return templates.ExecuteTemplate(w, "table", view)
}
