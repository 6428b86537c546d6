package view

import (
	"github.com/nccltune/nccltune/analyzer/internal/health"
	"github.com/nccltune/nccltune/analyzer/internal/health/nodes"
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/rankset"
)

// JSON is the report for scripts. No list is ever null.
type JSON struct {
	Verdict    string          `json:"verdict"`
	Simulated  bool            `json:"simulated"`
	Findings   []findingJSON   `json:"findings"`
	Exclude    []string        `json:"exclude"`
	Benchmarks []benchmarkJSON `json:"benchmarks"`
	NodeTests  []nodeTestJSON  `json:"node_tests"`
	Setup      []factJSON      `json:"setup"`
	Variables  []factJSON      `json:"variables"`
	Notes      []string        `json:"notes"`
	Warnings   []evidenceJSON  `json:"nccl_warnings"`
	Limits     []string        `json:"limits"`
}

type extentJSON struct {
	Hosts     []string    `json:"hosts"`
	Ranks     rankset.Set `json:"ranks"`
	RankCount int         `json:"rank_count"`
	Runs      int         `json:"runs"`
}

type findingJSON struct {
	Kind    string `json:"kind"`
	Summary string `json:"summary"`
	extentJSON
	Evidence []evidenceJSON `json:"evidence"`
	Cost     string         `json:"cost"`
	Cure     string         `json:"cure"`
}

type evidenceJSON struct {
	File  string `json:"file,omitempty"`
	Line  int    `json:"line,omitempty"`
	Text  string `json:"text"`
	Ranks int    `json:"rank_count,omitempty"`
}

type factJSON struct {
	Name   string      `json:"name"`
	Values []valueJSON `json:"values"`
}

type valueJSON struct {
	Value string `json:"value"`
	extentJSON
}

type benchmarkJSON struct {
	File       string          `json:"file"`
	Line       int             `json:"line"`
	Collective string          `json:"collective"`
	Nodes      int             `json:"nodes"`
	Ranks      int             `json:"ranks"`
	GPU        string          `json:"gpu"`
	Median     bool            `json:"median_of_many"`
	Peak       pointJSON       `json:"peak"`
	Rating     string          `json:"rating"`
	Reason     string          `json:"reason"`
	References []referenceJSON `json:"references"`
	Dips       []dipJSON       `json:"dips"`
	Tune       string          `json:"tune_command,omitempty"`
	Curve      []pointJSON     `json:"curve"`
}

type pointJSON struct {
	Bytes   uint64  `json:"bytes"`
	Micros  float64 `json:"time_us"`
	BusGBps float64 `json:"busbw_gbps"`
}

type dipJSON struct {
	pointJSON
	Larger pointJSON `json:"slower_than"`
}

type referenceJSON struct {
	Basis   string  `json:"basis"`
	BusGBps float64 `json:"busbw_gbps"`
	What    string  `json:"what"`
	Source  string  `json:"source"`
	Assumed bool    `json:"hardware_assumed"`
}

type nodeTestJSON struct {
	Name    string     `json:"name"`
	Alone   bool       `json:"alone"`
	Typical float64    `json:"typical_gbps"`
	Cells   []cellJSON `json:"cells"`
}

type cellJSON struct {
	Hosts   []string `json:"hosts"`
	BusGBps float64  `json:"busbw_gbps"`
	Passed  int      `json:"passed"`
	Failed  int      `json:"failed"`
}

// JSON converts the report.
func (v View) JSON() JSON {
	var tests []nodes.Test
	if v.Nodes != nil {
		tests = v.Nodes.Tests
	}
	return JSON{
		Verdict:    v.Verdict(),
		Simulated:  v.Simulated,
		Findings:   table.Map(v.Findings, toFinding),
		Exclude:    append([]string{}, v.Exclude()...),
		Benchmarks: table.Map(v.Benchmarks, toBenchmark),
		NodeTests:  table.Map(tests, toNodeTest),
		Setup:      table.Map(v.Facts, toFact),
		Variables:  table.Map(v.Variables, toFact),
		Notes:      append([]string{}, v.Notes...),
		Warnings:   table.Map(v.Warnings, toEvidence),
		Limits:     append([]string{}, v.Limits...),
	}
}

func toExtent(e health.Extent) extentJSON {
	return extentJSON{Hosts: append([]string{}, e.Hosts...), Ranks: e.Ranks, RankCount: e.RankCount, Runs: e.Runs}
}

func toFinding(f health.Finding) findingJSON {
	return findingJSON{
		Kind: string(f.Kind), Summary: f.Summary, extentJSON: toExtent(f.Extent),
		Evidence: table.Map(f.Evidence, toEvidence), Cost: f.Cost, Cure: f.Cure,
	}
}

func toEvidence(e health.Evidence) evidenceJSON {
	return evidenceJSON{File: e.File, Line: e.Line, Text: e.Text, Ranks: e.Ranks}
}

func toFact(f health.Fact) factJSON {
	return factJSON{Name: f.Name, Values: table.Map(f.Values, func(v health.FactValue) valueJSON {
		return valueJSON{Value: v.Text, extentJSON: toExtent(v.Extent)}
	})}
}

func toPoint(p health.Point) pointJSON {
	return pointJSON{Bytes: p.Bytes, Micros: p.Micros, BusGBps: p.BusGBps}
}

func toBenchmark(b health.Benchmark) benchmarkJSON {
	return benchmarkJSON{
		File: b.File, Line: b.Line, Collective: b.Collective, Nodes: b.Nodes, Ranks: b.Ranks, GPU: b.GPU,
		Median: b.Median, Peak: toPoint(b.Peak), Rating: string(b.Rating), Reason: b.Reason,
		References: table.Map(b.References, func(r health.Reference) referenceJSON {
			return referenceJSON{Basis: string(r.Basis), BusGBps: r.GBps, What: r.What, Source: r.Source, Assumed: r.Assumed}
		}),
		Dips:  table.Map(b.Dips, func(d health.Dip) dipJSON { return dipJSON{toPoint(d.Point), toPoint(d.Larger)} }),
		Tune:  tuneText(b),
		Curve: table.Map(b.Curve, toPoint),
	}
}

func toNodeTest(t nodes.Test) nodeTestJSON {
	cells := table.Map(t.Cells, func(c nodes.Cell) cellJSON {
		return cellJSON{Hosts: c.Hosts, BusGBps: c.Bandwidth, Passed: len(c.Passed), Failed: len(c.Failed)}
	})
	return nodeTestJSON{Name: t.Name, Alone: t.Alone, Typical: t.Typical, Cells: cells}
}
