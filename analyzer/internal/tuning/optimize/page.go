package optimize

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/output/page"
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// mostCurves is as many as can be told apart.
const mostCurves = 10

// Page shows the result, and the config that it led to.
func (r Result) Page(config string) *page.Page {
	p := &page.Page{Title: "NCCL tuning rules", Subtitle: "Settings compared with NCCL's default, by " + r.Metric.String()}
	p.Add(r.Headline()...)
	for _, g := range r.Groups {
		p.Add(r.Section(g)...)
	}
	p.Add(page.Heading("The config"), page.Code(config))
	return p
}

// Headline is the answer in a few figures.
func (r Result) Headline() (blocks []page.Block) {
	if slices.ContainsFunc(r.Groups, func(g *Group) bool { return g.Origin.Simulated }) {
		blocks = append(blocks, page.Callout{Tone: page.Warning, Title: "Simulated", Text: "These figures come from a simulated cluster, not from GPUs."})
	}
	all := r.Rules()
	facts := page.Facts{{Label: "Rules", Value: fmt.Sprint(len(all)), Note: "for " + diag.Count(len(r.Groups), "shape")}}
	if len(all) > 0 {
		if best := slices.MaxFunc(all, func(a, b rules.Rule) int { return cmp.Compare(a.Evidence.Gain, b.Evidence.Gain) }); best.Evidence.Gain > 0 {
			facts = append(facts, page.Fact{Label: "Largest gain", Value: table.Percent(best.Evidence.Gain) + " less time", Note: fmt.Sprintf("%s, %s", best.Collective, best.Bytes.Sizes())})
		}
	}
	blocks = append(blocks, facts)
	if r.Saving != nil {
		blocks = append(blocks, page.Callout{Tone: page.Info, Text: r.Saving.String()})
	}
	return blocks
}

// Section is one shape: its rules, its curves, and what was rejected.
func (r Result) Section(g *Group) []page.Block {
	blocks := []page.Block{page.Heading(g.Title())}
	for _, sentence := range g.Conclusions() {
		blocks = append(blocks, page.Callout{Tone: page.Info, Text: sentence})
	}
	if len(g.Rules) > 0 {
		blocks = append(blocks, page.Table{Table: RuleTable(g.Rules)})
	}
	blocks = append(blocks, r.plots(g), page.Details{Summary: "Every size", Blocks: []page.Block{page.Table{Table: r.SizeTable(g)}}})
	if len(g.Rejected) > 0 {
		var rows [][]table.Cell
		for _, rejection := range g.Rejected {
			rows = append(rows, []table.Cell{table.Text(rejection.Setting.String()), table.Text(rejection.Why)})
		}
		blocks = append(blocks, page.Details{Summary: "What was rejected, and why", Blocks: []page.Block{
			page.Table{Table: table.New("rejected", []table.Column{{Name: "setting"}, {Name: "why"}}, rows)},
		}})
	}
	return blocks
}

// shownCurves are the default, the settings in rules, and then the most measured.
func (g *Group) shownCurves() []Curve {
	rank := func(c Curve) int {
		if c.Setting == nccl.DefaultSetting {
			return -2 * measure.MaxSamples
		}
		if slices.ContainsFunc(g.Rules, func(r rules.Rule) bool { return r.Setting == c.Setting }) {
			return -measure.MaxSamples
		}
		return -len(c.Points)
	}
	curves := slices.Clone(g.Curves)
	slices.SortStableFunc(curves, func(a, b Curve) int { return cmp.Compare(rank(a), rank(b)) })
	return curves[:min(len(curves), mostCurves)]
}

func (r Result) plots(g *Group) page.Block {
	sizes := page.Axis{Label: "message size", Scale: page.Log2, Show: showSize}
	absolute := page.LinePlot{Title: "Bus bandwidth (higher is better)", X: sizes, Y: page.Axis{Label: "GB/s", FromZero: true}}
	if r.Metric == measure.Cost {
		absolute.Title, absolute.Y = "Cost (lower is better)", page.Axis{Label: "cost_metric", Scale: page.Log10}
	}
	relative := page.LinePlot{Title: "Speed against the default (above 1 is better)", X: sizes, Y: page.Axis{Label: "default's time / time"}}
	curves := g.shownCurves()
	for _, c := range curves {
		own, ratio := page.Series{Name: c.Setting.String()}, page.Series{Name: c.Setting.String()}
		for _, p := range c.Points {
			bytes, y := p.Bytes, p.Cost
			if j := slices.IndexFunc(curves[0].Points, func(q Point) bool { return q.Bytes == bytes }); j >= 0 {
				ratio.Points = append(ratio.Points, page.Point{X: float64(bytes), Y: curves[0].Points[j].Cost / y})
			}
			if r.Metric != measure.Cost {
				y = g.BusBandwidth(bytes, y)
			}
			own.Points = append(own.Points, page.Point{X: float64(bytes), Y: y})
		}
		absolute.Series, relative.Series = append(absolute.Series, own), append(relative.Series, ratio)
	}
	for i, rule := range g.Rules {
		series := slices.IndexFunc(curves, func(c Curve) bool { return c.Setting == rule.Setting })
		if series >= 0 && !slices.ContainsFunc(g.Rules[:i], func(e rules.Rule) bool { return e.Bytes.Overlaps(rule.Bytes) }) {
			absolute.Bands = append(absolute.Bands, page.Band{Name: "rule: " + rule.Setting.String(), From: float64(rule.Bytes.Min), To: float64(rule.Bytes.Max), Series: series})
		}
	}
	if relative.Bands = absolute.Bands; !g.HasDefault {
		return absolute
	}
	return page.SideBySide{relative, absolute}
}
