package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/output/page"
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/divergence"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/finding"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/flightrec"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/hang"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/torchtrace"
	"github.com/nccltune/nccltune/internal/diag"
)

// outline sums a log up, in words that are equal for ranks that are alike.
func outline(log *torchtrace.Log) string {
	if log.Records == 0 {
		return "no records"
	}
	var compiles, failures, schedules int
	states := map[string]int{}
	for _, c := range log.Compiles {
		if !c.Anonymous() {
			compiles++
		}
		if c.Failure != "" {
			failures++
		}
		for _, result := range c.Caches {
			states[result.State]++
		}
		for _, g := range c.Graphs {
			if ops, _ := divergence.Schedule(g); len(ops) > 0 {
				schedules++
			}
		}
	}
	parts := []string{diag.Count(compiles, "compile"), diag.Count(schedules, "graph") + " with collectives"}
	if failures > 0 {
		parts = append(parts, diag.Count(failures, "failure"))
	}
	for _, state := range []string{"hit", "miss", "bypass"} {
		if states[state] > 0 {
			parts = append(parts, diag.Count(states[state], "cache "+state))
		}
	}
	if log.Version != "" {
		parts = append(parts, "PyTorch "+log.Version)
	}
	if log.Cut {
		parts = append(parts, "cut short")
	}
	return strings.Join(parts, ", ")
}

// rankPage takes nil for a log or a dump that the rank lacks.
func (r Report) rankPage(rank int, log *torchtrace.Log, dump *flightrec.Dump) *page.Page {
	p := &page.Page{Title: fmt.Sprintf("Rank %d", rank)}
	links := page.Links{{Text: "All ranks", Href: "../" + indexFile}}
	var sources []string
	if log != nil {
		sources = append(sources, log.File)
		links = append(links, page.Link{Text: parityFile, Href: parityFile})
	}
	if dump != nil {
		sources = append(sources, dump.File)
	}
	p.Subtitle = strings.Join(sources, " and ")
	p.Add(links)
	const mostFindings = 20
	for _, f := range r.Findings {
		onSide := func(s finding.Side) bool { return s.Ranks.Has(rank) }
		tied := len(f.Ranks) == 0 && slices.ContainsFunc(f.Sides, onSide)
		if len(p.Blocks) <= mostFindings && (tied || f.Ranks.Has(rank)) {
			p.Add(findingCallout(f))
		}
	}
	if dump != nil {
		r.addDump(p, dump)
	}
	for _, state := range r.Timeouts.States {
		if state.Ranks.Has(rank) {
			p.Add(page.Heading("Standard error"), page.Paragraph("This rank: "+state.Value+"."))
		}
	}
	if log != nil {
		addCompiles(p, log)
		addSchedules(p, log)
		if len(log.Problems) > 0 {
			p.Add(page.Heading("Warnings"), warningsList(log.Problems))
		}
	}
	return p
}

func pageTable(name string, rows [][]table.Cell, headings ...string) page.Table {
	const mostRows = 5000
	return page.Table{Table: table.New(name, columns(headings...), rows), MaxRows: mostRows}
}

func addCompiles(p *page.Page, log *torchtrace.Log) {
	var compiles, caches [][]table.Cell
	var failures, recompiles, restarts []page.Block
	for _, c := range log.Compiles {
		label := c.ID.Label()
		var seconds table.Cell
		if c.Finished {
			seconds = table.Float(c.Seconds)
		}
		if !c.Anonymous() {
			compiles = append(compiles, []table.Cell{
				table.Text(label), table.Text(c.Function.String()),
				table.Text(divergence.Status(c)), table.Int(len(c.Graphs)), seconds,
			})
		}
		for _, result := range c.Caches {
			caches = append(caches,
				texts(label, result.Layer, result.State, cmp.Or(divergence.FirstLine(result.Reason), result.Key)))
		}
		heading := strings.TrimSpace(label+" "+c.Function.Name) + "\n"
		if c.Failure != "" {
			failures = append(failures, page.Code(heading+c.Failure))
		}
		if len(c.RecompileReasons) > 0 {
			recompiles = append(recompiles, page.Code(heading+strings.Join(c.RecompileReasons, "\n")))
		}
		if len(c.RestartReasons) > 0 {
			restarts = append(restarts, page.Code(heading+strings.Join(c.RestartReasons, "\n")))
		}
	}
	p.Add(page.Heading("Compiles"), page.Paragraph(outline(log)+"."))
	if compiles != nil {
		p.Add(pageTable("compiles", compiles, "id", "function", "result", "graphs", "seconds"))
	}
	for _, section := range []struct {
		heading page.Heading
		blocks  []page.Block
	}{{"Failures", failures}, {"Recompile reasons", recompiles}, {"Restarts", restarts}} {
		if section.blocks != nil {
			p.Add(section.heading)
			p.Add(section.blocks...)
		}
	}
	if caches != nil {
		p.Add(page.Heading("Cache results"), pageTable("caches", caches, "id", "cache", "result", "key or reason"))
	}
}

func addSchedules(p *page.Page, log *torchtrace.Log) {
	const longestOpen = 24
	p.Add(page.Heading("Collective schedules"))
	before := len(p.Blocks)
	for g := range graphs(log) {
		ops, fromCode := divergence.Schedule(g)
		if len(ops) == 0 {
			continue
		}
		heading := strings.TrimSpace(g.ID.Label()+" "+g.Phase) + ", graph " + g.ID.Graph()
		if fromCode {
			heading += ", read from the output code"
		}
		var text strings.Builder
		for i, op := range ops {
			fmt.Fprintf(&text, "\n%4d  %s", i, divergence.ShortName(op))
		}
		if code := page.Code(heading + text.String()); len(ops) <= longestOpen {
			p.Add(code)
		} else {
			p.Add(page.Details{Summary: heading + ": " + diag.Count(len(ops), "operation"), Blocks: []page.Block{code}})
		}
	}
	if len(p.Blocks) == before {
		p.Add(page.Paragraph("No compiled graph has a collective."))
	}

	p.Add(page.Heading("Collectives parity"))
	switch failed, checked := divergence.Parity(log); {
	case checked == 0:
		p.Add(page.Paragraph("No data: no graph has both a schedule and output code."))
	case len(failed) == 0:
		p.Add(page.Paragraph("The output code does what the schedule says in " + diag.Count(checked, "graph") + "."))
	default:
		var rows [][]table.Cell
		for _, d := range failed {
			rows = append(rows, []table.Cell{
				table.Text(d.CompileID), table.Text(d.Graph), table.Int(d.Offset), table.Int(d.MissingWaits),
			})
		}
		p.Add(pageTable("parity", rows, "id", "graph", "offset", "missing waits"))
	}
}

func (r Report) addDump(p *page.Page, dump *flightrec.Dump) {
	p.Add(page.Heading("Flight Recorder"))
	for _, state := range r.Hangs.States {
		if state.Ranks.Has(dump.Rank) {
			p.Add(page.Paragraph("This rank is " + state.Value + "."))
		}
	}
	if len(dump.Entries) == 0 {
		return
	}
	// What matters is where the rank stopped, and how it got there.
	const before = 20
	const shown = 100
	from := max(0, len(dump.Entries)-shown)
	if at, ok := r.Hangs.Stops[dump.Rank]; ok {
		stop := slices.IndexFunc(dump.Entries, func(e flightrec.Entry) bool { return e.Record >= at })
		from = min(from, max(0, stop-before))
	}
	entries := dump.Entries[from:min(len(dump.Entries), from+shown)]
	var rows [][]table.Cell
	for _, e := range entries {
		rows = append(rows, []table.Cell{
			table.Int(e.Record), table.Text(strings.TrimSpace(e.Group + " " + e.Description)), table.Int(e.Sequence()),
			table.Text(e.Name), table.Text(hang.Arguments(e.Call)),
			table.Text(entryState(e)), table.Text(flightrec.Caller(e.Stack)),
		})
	}
	p.Add(pageTable("entries", rows, "record", "group", "sequence", "operation", "tensors", "state", "called from"))
	if len(entries) < len(dump.Entries) {
		p.Add(page.Paragraph(fmt.Sprintf("These are %d of the dump's %d entries.", len(entries), len(dump.Entries))))
	}
}

func entryState(e flightrec.Entry) string {
	switch {
	case e.Completed:
		return "completed"
	case e.Retired:
		return "retired"
	case e.Started:
		return "started"
	}
	return "scheduled"
}
