package view

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/compare"
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/internal/diag"
)

// Past so many rows, a terminal gets only those that changed; and of a list, only so many lines.
const (
	terminalRows  = 300
	terminalLines = 30
)

const whereAll = "; --json and --xlsx have all."

// A screen collects text, which cannot fail.
type screen struct{ strings.Builder }

func (s *screen) lines(lines ...string) {
	for _, line := range lines {
		fmt.Fprintln(s, table.Printable(line))
	}
}

func (s *screen) section(title string, t table.Table) {
	s.lines("", title)
	_ = table.WriteTerminal(s, t)
}

// Text has the answer first, and its evidence after.
func (v View) Text() string {
	var s screen
	s.lines("old: "+describeSide(v.Old), "new: "+describeSide(v.New), "", v.headline())
	s.lines(v.answers()...)
	if v.Step != nil {
		s.section("Where the time went", v.stepTable())
		s.lines(v.stepNotes()...)
	}
	v.writeRows(&s)
	if lines := v.unpaired(); len(lines) > 0 {
		s.lines("")
		s.lines(lines[:min(len(lines), terminalLines)]...)
		s.more(len(lines) - terminalLines)
	}
	if len(v.Differences) > 0 {
		s.section("What else differs", differencesTable(v.Differences[:min(len(v.Differences), terminalLines)]))
		s.more(len(v.Differences) - terminalLines)
	}
	if caveats := v.caveats(); len(caveats) > 0 {
		s.lines("")
		s.lines(caveats...)
	}
	return s.String()
}

func (s *screen) more(lines int) {
	if lines > 0 {
		s.lines(fmt.Sprintf("And %d more%s", lines, whereAll))
	}
}

func (v View) writeRows(s *screen) {
	left := 0
	for _, rows := range v.bySeries() {
		shown := rows
		if len(v.Rows) > terminalRows {
			shown = slices.DeleteFunc(slices.Clone(rows), func(r compare.Row) bool { return !hasChanged(r) })
		}
		left += len(rows) - len(shown)
		if len(shown) > 0 {
			s.section(rows[0].Series.String(), seriesTable(shown))
		}
	}
	if left > 0 {
		s.lines("", "Not shown: "+diag.Count(left, "size")+" with no change"+whereAll)
	}
}

func hasChanged(r compare.Row) bool {
	return r.Verdict == compare.Faster || r.Verdict == compare.Slower || r.Old.Wrong != r.New.Wrong
}
