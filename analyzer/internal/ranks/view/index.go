package view

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/output/page"
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/finding"
	"github.com/nccltune/nccltune/analyzer/internal/rankset"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/lists"
)

func rankFolder(rank int) string { return fmt.Sprintf("rank_%d", rank) }

// rankLinks leads from the index to those of the ranks that have a page.
func (r Report) rankLinks(ranks rankset.Set) (links page.Links) {
	for _, rank := range ranks.Intersect(r.Ranks) {
		links = append(links, page.Link{Text: fmt.Sprintf("Rank %d", rank), Href: rankFolder(rank) + "/" + indexFile})
	}
	return links
}

func (r Report) index(downloads page.Links) *page.Page {
	p := &page.Page{
		Title: "Multi-rank analysis (" + diag.Count(len(r.Ranks), "rank") + ")", Subtitle: r.scope() + ", in " + r.Path,
	}
	r.addFindings(p)
	p.Add(page.Heading("Checks"), page.Table{Table: checksTable(r.Checks)})
	if len(r.Warnings) > 0 {
		p.Add(page.Details{
			Summary: diag.Count(len(r.Warnings), "warning") + " about the input",
			Blocks:  []page.Block{warningsList(r.Warnings)},
		})
	}
	if len(r.Hangs.States) > 0 {
		p.Add(page.Heading("Where each rank is"), sidesTable(r.Hangs.States, "state"))
	}
	if len(r.Timeouts.States) > 0 {
		p.Add(page.Heading("What each rank printed"), sidesTable(r.Timeouts.States, "standard error"))
	}
	if len(r.Compiles.Runtimes) > 0 {
		p.Add(page.Heading("Runtime estimates"),
			page.Paragraph("Inductor's estimate for each graph, "+
				"over the ranks that have one. It comes from a model, and nothing was timed."),
			page.Table{Table: runtimesTable(r.Compiles.Runtimes)})
	}
	if o := r.Compiles.Order; o != nil {
		verdict := map[bool]string{false: "consistent", true: "differ"}
		p.Add(page.Heading("Execution order"), page.Facts{
			{Label: "Graphs called", Value: verdict[o.Differs]},
			{Label: "Their collectives", Value: verdict[o.ScheduleMismatch]},
			{Label: "Their cache results", Value: verdict[o.CacheMismatch]},
		})
	}
	r.addRanks(p)
	p.Add(page.Heading("Downloads"), downloads)
	if slices.ContainsFunc(downloads, func(l page.Link) bool { return l.Href == eventsFile }) {
		p.Add(page.Paragraph("The chromium files are traces, which open in Perfetto."))
	}
	return p
}

func (r Report) addFindings(p *page.Page) {
	const mostOpen = 8
	const mostShown = 100
	const mostLinks = 8
	if len(r.Findings) == 0 {
		callout := page.Callout{Tone: page.Good, Title: r.allClear(), Text: "The checks below say what was compared."}
		if len(r.Warnings) > 0 {
			callout.Text = "The checks below say what was compared, and the warnings under them what was left out."
		}
		if !r.Compared() {
			callout.Tone = page.Warning
		}
		p.Add(callout)
	}
	var folded []page.Block
	for i, f := range lists.First(r.Findings, mostShown) {
		blocks := findingBlocks(f)
		linked := f.Ranks
		if len(linked) == 0 {
			linked = finding.Parties(f.Sides)
		}
		if links := r.rankLinks(lists.First(linked, mostLinks)); links != nil {
			blocks = append(blocks, links)
		}
		if i < mostOpen {
			p.Add(blocks...)
		} else {
			folded = append(folded, blocks...)
		}
	}
	if len(r.Findings) > mostShown {
		folded = append(folded, page.Paragraph("The rest are in "+findingsFile+"."))
	}
	if folded != nil {
		p.Add(page.Details{Summary: diag.Count(len(r.Findings)-mostOpen, "more finding"), Blocks: folded})
	}
	if r.MayDifferByDesign() {
		p.Add(page.Callout{Tone: page.Info, Text: byDesignAdvice})
	}
	if advice := r.dumpAdvice(); advice != "" {
		p.Add(page.Callout{Tone: page.Info, Text: advice})
	}
}

func findingCallout(f finding.Finding) page.Callout {
	tone := page.Bad
	if f.Kind == finding.Cache || f.Kind == finding.CollectivesParity {
		tone = page.Warning
	}
	return page.Callout{Tone: tone, Title: title(f), Text: f.Summary}
}

func findingBlocks(f finding.Finding) []page.Block {
	blocks := []page.Block{findingCallout(f)}
	var sides page.SideBySide
	for _, side := range shownSides(f) {
		text := sideLabel(side) + ": " + side.Value
		if len(side.Context) > 0 {
			text += "\n\n" + strings.Join(side.Context, "\n")
		}
		sides = append(sides, page.Code(text))
	}
	if sides != nil {
		blocks = append(blocks, sides)
	}
	if lines := remarks(f); lines != nil {
		blocks = append(blocks, page.List(lines))
	}
	return blocks
}

func warningsList(problems []diag.Problem) page.List {
	const most = 200
	return table.Map(diag.Limit(problems, most, "which are in "+findingsFile), diag.Problem.Error)
}

func sidesTable(sides []finding.Side, what string) page.Table {
	var rows [][]table.Cell
	for _, side := range sides {
		rows = append(rows, texts(side.Ranks.Ranges(), side.Value))
	}
	return page.Table{Table: table.New(what, columns("ranks", what), rows), MaxRows: 64}
}

func (r Report) addRanks(p *page.Page) {
	p.Add(page.Heading("Ranks"))
	var alike finding.Vote
	for _, log := range r.Logs {
		alike.Cast(log.Rank, outline(log))
	}
	if len(r.Logs) > 0 {
		p.Add(sidesTable(alike.Sides(), "compile log"))
	}
	const perBlock = 64
	if len(r.Ranks) <= perBlock {
		p.Add(r.rankLinks(r.Ranks))
		return
	}
	for block := range slices.Chunk(r.Ranks, perBlock*(1+len(r.Ranks)/2048)) {
		p.Add(page.Details{Summary: "Pages of " + block.String(), Blocks: []page.Block{r.rankLinks(block)}})
	}
}
