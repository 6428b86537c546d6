package view

import (
	"fmt"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/compare"
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/lists"
)

// Past so many rows, a terminal gets only those that changed; and of a list, only so many lines.
const (
	terminalRows  = 300
	terminalLines = 30
)

const whereAll = "; --json and --xlsx have all."

func writeSection(s *table.Screen, title string, t table.Table) {
	s.Heading(title)
	s.Table(t)
}

// Text has the answer first, and its evidence after.
func (v View) Text() string {
	s := &table.Screen{}
	s.Lines("old: "+describeSide(v.Old), "new: "+describeSide(v.New), "", v.headline())
	s.Lines(v.answers()...)
	if v.Step != nil {
		writeSection(s, "Where the time went", v.stepTable())
		s.Lines(v.stepNotes()...)
	}
	v.writeRows(s)
	if lines := v.unpaired(); len(lines) > 0 {
		s.Lines("")
		s.Lines(lists.First(lines, terminalLines)...)
		writeMore(s, len(lines)-terminalLines)
	}
	if len(v.Differences) > 0 {
		writeSection(s, "What else differs", differencesTable(lists.First(v.Differences, terminalLines)))
		writeMore(s, len(v.Differences)-terminalLines)
	}
	if caveats := v.caveats(); len(caveats) > 0 {
		s.Lines("")
		s.Lines(caveats...)
	}
	return s.String()
}

func writeMore(s *table.Screen, lines int) {
	if lines > 0 {
		s.Lines(fmt.Sprintf("And %d more%s", lines, whereAll))
	}
}

func (v View) writeRows(s *table.Screen) {
	left := 0
	for _, rows := range v.bySeries() {
		shown := rows
		if len(v.Rows) > terminalRows {
			shown = slices.DeleteFunc(slices.Clone(rows), func(r compare.Row) bool { return !hasChanged(r) })
		}
		left += len(rows) - len(shown)
		if len(shown) > 0 {
			writeSection(s, rows[0].Series.String(), seriesTable(shown))
		}
	}
	if left > 0 {
		s.Lines("", "Not shown: "+diag.Count(left, "size")+" with no change"+whereAll)
	}
}

func hasChanged(r compare.Row) bool {
	return r.Verdict == compare.Faster || r.Verdict == compare.Slower || r.Old.Wrong != r.New.Wrong
}
