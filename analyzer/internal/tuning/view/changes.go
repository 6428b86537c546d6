package view

import (
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/output/page"
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/rulejson"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/internal/diag"
)

// This file shows what became of the rules that the output had before.

const (
	removedHeading = "Removed from the older rules"
	keptHeading    = "Older rules that stay, with no evidence against them"
)

// MixedHardware has a warning if a rules file and its measurements are not all from one GPU model.
func MixedHardware(path string, c optimize.Changes) []diag.Problem {
	if len(c.Hardware) == 0 {
		return nil
	}
	return []diag.Problem{{File: path, Cause: describeHardware(c), Cure: "keep a rules file for each"}}
}

func describeHardware(c optimize.Changes) string {
	return "rules from different GPU models meet in this file (" + strings.Join(c.Hardware, "; ") +
		"), and a rule applies on any of them"
}

// rulingTable gives the lines of the file as it was.
func rulingTable(name string, all []optimize.Ruling) table.Table {
	var rows [][]table.Cell
	for _, r := range all {
		rows = append(rows, []table.Cell{
			table.Int(r.Rule.Line), table.Text(r.Calls.Collective.String() + ", " + r.Calls.Shape()),
			table.Text(r.Calls.Bytes.Sizes()), table.Text(r.Rule.Setting.String()), table.Text(r.Why),
		})
	}
	columns := []table.Column{{Name: "old line"}, {Name: "calls"}, {Name: "sizes"}, {Name: "setting"}, {Name: "why"}}
	return table.New(name, columns, rows)
}

func writeChanges(s *table.Screen, c optimize.Changes) {
	if len(c.Removed) > 0 {
		s.Paragraphs(removedHeading + ":")
		writeTable(s, rulingTable("removed", c.Removed))
	}
	if len(c.Kept) > 0 {
		s.Paragraphs(keptHeading + ":")
		writeTable(s, rulingTable("kept", c.Kept))
		s.Paragraphs("`nccltune tune verify` measures them on their own.")
	}
}

func addChanges(p *page.Page, c optimize.Changes, failures measure.Failures) {
	if len(c.Hardware) > 0 {
		p.Add(page.Callout{Tone: page.Warning, Title: "Mixed hardware", Text: "Take care: " + describeHardware(c) + "."})
	}
	if len(failures) > 0 {
		var list page.List
		for _, f := range failures {
			list = append(list, f.Shape.String()+": "+f.Setting.String()+": "+f.Why)
		}
		p.Add(page.Heading("What failed, and no rule can select"), list)
	}
	if len(c.Removed) > 0 {
		p.Add(page.Heading(removedHeading), page.Table{Table: rulingTable("removed", c.Removed), MaxRows: len(c.Removed)})
	}
	if len(c.Kept) > 0 {
		p.Add(page.Heading(keptHeading), page.Table{Table: rulingTable("kept", c.Kept)})
	}
}

type (
	changesJSON struct {
		Removed       []rulingJSON `json:"removed"`
		Kept          []rulingJSON `json:"kept"`
		MixedHardware []string     `json:"mixed_hardware,omitempty"`
	}
	rulingJSON struct {
		Rule  rulejson.Rule  `json:"rule"`
		Bytes rulejson.Range `json:"bytes"`
		Nodes rulejson.Range `json:"nodes"`
		Ranks rulejson.Range `json:"ranks"`
		Why   string         `json:"why"`
	}
	failureJSON struct {
		shapeJSON
		settingJSON
		Why string `json:"why"`
	}
)

func newChangesJSON(c optimize.Changes) changesJSON {
	return changesJSON{table.Map(c.Removed, newRulingJSON), table.Map(c.Kept, newRulingJSON), c.Hardware}
}

func newRulingJSON(r optimize.Ruling) rulingJSON {
	calls := r.Calls
	return rulingJSON{
		rulejson.New(r.Rule), rulejson.Range(calls.Bytes), rulejson.Range(calls.Nodes), rulejson.Range(calls.Ranks), r.Why,
	}
}

func newFailureJSON(f measure.Failure) failureJSON {
	return failureJSON{newShapeJSON(f.Shape), newSettingJSON(f.Setting), f.Why}
}
