package view

import (
	"cmp"
	"math"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/output/page"
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/curves"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/search"
	"github.com/nccltune/nccltune/internal/lists"
)

// Page shows the curves, and the config that they led to.
func (o *Optimization) Page() *page.Page {
	subtitle := "Settings compared with NCCL's default, by " + o.Metric.String()
	p := &page.Page{Title: "NCCL tuning rules", Subtitle: subtitle}
	addHeadline(p, &search.Result{Groups: o.Groups, Saving: o.Saving})
	if o.Saving != nil {
		addSentences(p, describeSaving(o.Saving, o.Groups))
	}
	addProvenance(p, o.Provenance)
	addChanges(p, o.Changes, o.Failures)
	addGroups(p, o.Groups)
	p.Add(page.Heading("The config"), page.Code(o.Config))
	return p
}

// Page also shows the validation, and the lines that apply the config.
func (t *Tuning) Page() *page.Page {
	subtitle := effort(t.Result) + ". The gains of rules are from fresh runs with and without nccltune."
	p := &page.Page{Title: "NCCL tuning", Subtitle: subtitle}
	addHeadline(p, t.Result)
	addSentences(p, remarks(t.Result)...)
	addSentences(p, fileRemarks(t)...)
	addProvenance(p, t.Provenance)
	addChanges(p, t.Changes, t.Failures)
	addVariables(p, t.Variables)
	addGroups(p, t.Groups)
	if len(t.Checks) > 0 {
		p.Add(page.Heading("Validation"), page.Table{Table: checkTable(t.Checks)})
	}
	if t.JobScript != "" {
		p.Add(page.Heading("For the job script"), page.Code(t.JobScript), folded("The config", page.Code(t.Config)))
	}
	return p
}

func folded(summary string, block page.Block) page.Block {
	return page.Details{Summary: summary, Blocks: []page.Block{block}}
}

func addSentences(p *page.Page, sentences ...string) {
	for _, sentence := range sentences {
		p.Add(page.Callout{Tone: page.Info, Text: sentence})
	}
}

// addGroups gives each shape's rules, its curves, and what was rejected.
func addGroups(p *page.Page, groups optimize.Groups) {
	for _, g := range groups {
		p.Add(page.Heading(title(g)))
		addSentences(p, conclusions(g)...)
		if len(g.Rules) > 0 {
			p.Add(page.Table{Table: ruleTable(g)})
		}
		p.Add(plots(g), folded("Every size", page.Table{Table: sizeTable(g)}))
		var rows [][]table.Cell
		for _, r := range g.Rejected() {
			rows = append(rows, []table.Cell{table.Text(r.Setting.String()), table.Text(r.Why)})
		}
		if len(rows) > 0 {
			rejected := table.New("rejected", []table.Column{{Name: "setting"}, {Name: "why"}}, rows)
			p.Add(folded("What was rejected, and why", page.Table{Table: rejected}))
		}
	}
}

// shownCurves are the default, the settings in rules, and then the most
// measured: as many as can be told apart.
func shownCurves(g *optimize.Group) []*curves.Curve {
	const most = 10
	priority := func(c *curves.Curve) (known int) {
		if c == g.Default || g.Uses(c.Setting) {
			return math.MaxInt
		}
		for i := range c.Points {
			if c.Points[i].Known() {
				known++
			}
		}
		return known
	}
	all := slices.Clone(g.All())
	slices.SortStableFunc(all, func(a, b *curves.Curve) int { return cmp.Compare(priority(b), priority(a)) })
	return lists.First(all, most)
}

func plots(g *optimize.Group) page.Block {
	sizes := page.Axis{Label: "message size", Scale: page.Log2, Show: showSize}
	absolute := page.LinePlot{Title: "Bus bandwidth (higher is better)", X: sizes}
	absolute.Y = page.Axis{Label: "GB/s", FromZero: true}
	if g.Metric == measure.Cost {
		absolute.Title = "Cost (lower is better)"
		absolute.Y = page.Axis{Label: "cost_metric", Scale: page.Log10}
	}
	relative := page.LinePlot{Title: "Speed against the default (above 1 is better)", X: sizes}
	relative.Y = page.Axis{Label: "default's time / time"}
	shown := shownCurves(g)
	for _, c := range shown {
		own, ratio := series(g, c)
		absolute.Series = append(absolute.Series, own)
		relative.Series = append(relative.Series, ratio)
	}
	for i, r := range g.Rules {
		if at := slices.Index(shown, g.Curve(r.Setting)); at >= 0 && !g.IsFallback(i) {
			name := "rule: " + r.Setting.String()
			band := page.Band{Name: name, From: float64(r.Bytes.Min), To: float64(r.Bytes.Max), Series: at}
			absolute.Bands = append(absolute.Bands, band)
		}
	}
	if g.Default == nil {
		return absolute
	}
	relative.Bands = absolute.Bands
	return page.SideBySide{relative, absolute}
}

// series is a curve in its own unit, and as a ratio to the default.
func series(g *optimize.Group, c *curves.Curve) (own, ratio page.Series) {
	own.Name = c.Setting.String()
	ratio.Name = own.Name
	for i, bytes := range g.Sizes {
		if !c.Points[i].Known() {
			continue
		}
		cost := math.Exp(c.Points[i].Cost)
		if g.Default != nil && g.Default.Points[i].Known() {
			speedup := math.Exp(g.Default.Points[i].Cost) / cost
			ratio.Points = append(ratio.Points, page.Point{X: float64(bytes), Y: speedup})
		}
		if g.Metric != measure.Cost {
			cost = g.BusBandwidth(bytes, cost)
		}
		own.Points = append(own.Points, page.Point{X: float64(bytes), Y: cost})
	}
	return own, ratio
}
