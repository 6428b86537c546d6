package view

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/workload"
	"github.com/nccltune/nccltune/internal/lists"
)

// A terminal gets so many rows of a table, and so many groups in detail.
const (
	terminalRows   = 20
	terminalGroups = 6
)

// WriteTerminal writes the answer first, and its evidence after.
func (v View) WriteTerminal(w io.Writer) error {
	var out table.Screen
	out.Lines(v.headline())
	if v.Untunable.Calls > 0 {
		out.Lines(untunableLabel + ": " + v.untunable())
	}
	for _, f := range v.findings() {
		fmt.Fprintf(&out, "%s: %s\n", f.Title, table.Printable(f.Text))
	}
	section(&out, "Where ranks disagree", v.disagreementsTable(forPeople), terminalRows)
	section(&out, "Worth tuning: "+v.worthTuning(), v.dominantTable(forPeople), terminalRows)
	if len(v.Groups) > 1 {
		section(&out, "Collectives", v.groupsTable(forPeople), terminalRows)
	}
	for _, g := range lists.First(v.Groups, terminalGroups) {
		section(&out, g.String()+": "+v.dominantSizes(g), v.barsTable(g), math.MaxInt)
	}
	section(&out, "Rules", v.rulesTable(forPeople), terminalRows)
	section(&out, "Who arrives last", v.arrivalsTable(forPeople), terminalRows/2)
	section(&out, "Communication CSVs", v.runsTable(forPeople), 5*terminalRows)
	if caveat := v.caveat(); caveat != "" {
		fmt.Fprintf(&out, "\n%s\n", caveat)
	}
	_, err := io.WriteString(w, out.String())
	return err
}

func (v View) dominantSizes(g workload.Group) string {
	sizes := table.Map(g.Dominant(v.Share), func(h workload.Hotspot) string { return showBytes(float64(h.Bytes)) })
	return fmt.Sprintf("%s of its time is at %s", v.percent(), some(sizes))
}

func (v View) barsTable(g workload.Group) table.Table {
	const width = 20
	from := size("", "from", func(l line) float64 { return float64(l.Bytes) })
	bar := text("", " ", func(l line) string {
		return strings.Repeat("#", int(math.Round(width*share(l.Micros, g.Micros))))
	})
	return build("", forPeople, filledBins(g), []column[line]{from}, v.trafficColumns(), []column[line]{bar})
}

// section writes nothing for an empty table.
func section(out *table.Screen, title string, t table.Table, most int) {
	var rows [][]table.Cell
	more := 0
	for row := range t.Rows {
		if len(rows) < most {
			rows = append(rows, slices.Clone(row))
		} else {
			more++
		}
	}
	if len(rows) == 0 {
		return
	}
	out.Heading(title)
	out.Table(table.New("", t.Columns, rows))
	if more > 0 {
		fmt.Fprintf(out, "and %d more; --json and --xlsx have all\n", more)
	}
}
