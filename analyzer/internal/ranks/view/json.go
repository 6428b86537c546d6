package view

import (
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/divergence"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/finding"
	"github.com/nccltune/nccltune/analyzer/internal/rankset"
	"github.com/nccltune/nccltune/internal/diag"
)

// JSON is the output of --json, and findings.json. Scripts depend on it.
type JSON struct {
	Ranks       rankset.Set   `json:"ranks"`
	LogRanks    rankset.Set   `json:"log_ranks"`
	DumpRanks   rankset.Set   `json:"dump_ranks"`
	StderrRanks rankset.Set   `json:"stderr_ranks,omitempty"`
	Findings    []findingJSON `json:"findings"`
	Checks      []checkJSON   `json:"checks"`
	Runtimes    []runtimeJSON `json:"runtime_estimates"`
	Order       *orderJSON    `json:"execution_order"`
	Warnings    []warningJSON `json:"warnings"`
	Advice      string        `json:"advice,omitempty"`
}

type findingJSON struct {
	Kind      finding.Kind `json:"kind"`
	Ranks     rankset.Set  `json:"ranks"`
	Summary   string       `json:"summary"`
	Details   []string     `json:"details,omitempty"`
	Sides     []sideJSON   `json:"sides,omitempty"`
	Graph     string       `json:"graph,omitempty"`
	CompileID string       `json:"compile_id,omitempty"`
	Index     *int         `json:"index,omitempty"`
	Set       rankset.Set  `json:"set,omitempty"`
	Group     string       `json:"group,omitempty"`
	Sequence  int64        `json:"sequence,omitempty"`
	Operation string       `json:"operation,omitempty"`
	Victims   rankset.Set  `json:"victims,omitempty"`
	Frame     string       `json:"frame,omitempty"`
	Source    string       `json:"source,omitempty"`
}

type sideJSON struct {
	Ranks    rankset.Set `json:"ranks"`
	Majority bool        `json:"majority"`
	Value    string      `json:"value"`
	Context  []string    `json:"context,omitempty"`
}

type checkJSON struct {
	Name    string          `json:"name"`
	Outcome finding.Outcome `json:"outcome"`
	Detail  string          `json:"detail"`
	Set     rankset.Set     `json:"set,omitempty"`
}

type runtimeJSON struct {
	Graph        string      `json:"graph"`
	CompileID    string      `json:"compile_id"`
	Phase        string      `json:"phase,omitempty"`
	Function     string      `json:"function,omitempty"`
	Ranks        rankset.Set `json:"ranks"`
	FastestRanks rankset.Set `json:"fastest_ranks"`
	FastestMS    float64     `json:"fastest_ms"`
	SlowestRanks rankset.Set `json:"slowest_ranks"`
	SlowestMS    float64     `json:"slowest_ms"`
	DeltaMS      float64     `json:"delta_ms"`
	StddevNS     float64     `json:"stddev_ns"`
}

type orderJSON struct {
	Differs          bool `json:"order_differs"`
	ScheduleMismatch bool `json:"schedule_mismatch"`
	CacheMismatch    bool `json:"cache_mismatch"`
}

type warningJSON struct {
	File  string `json:"file,omitempty"`
	Line  int    `json:"line,omitempty"`
	Cause string `json:"cause"`
	Cure  string `json:"cure,omitempty"`
}

// JSON converts the report.
func (r Report) JSON() JSON {
	runtime := func(t divergence.Runtime) runtimeJSON { return runtimeJSON(t) }
	return JSON{
		Ranks:       r.Ranks,
		LogRanks:    r.LogRanks,
		DumpRanks:   r.DumpRanks,
		StderrRanks: r.Timeouts.Ranks,
		Advice:      r.dumpAdvice(),
		Findings:    table.Map(r.Findings, newFindingJSON),
		Checks:      table.Map(r.Checks, func(c finding.Check) checkJSON { return checkJSON(c) }),
		Runtimes:    table.Map(r.Compiles.Runtimes, runtime),
		Order:       (*orderJSON)(r.Compiles.Order),
		Warnings:    table.Map(r.Warnings, func(p diag.Problem) warningJSON { return warningJSON(p) }),
	}
}

func newFindingJSON(f finding.Finding) findingJSON {
	sides := table.Map(f.Sides, func(s finding.Side) sideJSON { return sideJSON(s) })
	return findingJSON{
		f.Kind, f.Ranks, f.Summary, f.Details, sides, f.Graph, f.CompileID, f.Index, f.Set,
		f.Group, f.Sequence, f.Operation, f.Victims, f.Frame, f.Source,
	}
}
