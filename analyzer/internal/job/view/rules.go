package view

import (
	"fmt"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/rules"
)

// Check is the text of `check`.
func Check(config *rules.Config, findings []rules.Finding) string {
	var out strings.Builder
	for _, f := range findings {
		level := "warning:"
		if f.Kind.IsError() {
			level = "error:"
		}
		fmt.Fprintln(&out, level, table.Printable(f.Error()))
	}
	errors := len(rules.Errors(findings))
	fmt.Fprintf(&out, "%s, %s, %s\ndigest %s\n", diag.Count(len(config.Rules), "rule"),
		diag.Count(errors, "error"), diag.Count(len(findings)-errors, "warning"), config.Digest())
	return out.String()
}

// Explain is the text of `explain`.
func Explain(path string, call rules.Call, e rules.Explanation) string {
	var out strings.Builder
	switch r := e.Decides; {
	case !call.Collective.Tunable():
		fmt.Fprintf(&out, "No rule applies: NCCL never asks a tuner about %s.\n", call.Collective)
	case r == nil:
		fmt.Fprintln(&out, "No rule applies: NCCL's own choice stands.")
	default:
		fmt.Fprintf(&out, "%s:%d decides: %s\n", table.Printable(path), r.Line, r.Setting)
		fmt.Fprintf(&out, "  it is the first offered rule for %s, %s, %s\n", r.Collective, r.Bytes.Sizes(), r.Shape())
		if r.Evidence.Gain != 0 {
			fmt.Fprintf(&out, "  %s\n", r.Evidence)
		}
		if e.ChannelsIgnored {
			fmt.Fprintln(&out, "  its channel count is not applied, since NCCL would not check it")
		}
	}
	for _, p := range e.Passed {
		fmt.Fprintf(&out, "passed over, line %d (%s): %s\n", p.Rule.Line, p.Rule, p.Why)
	}
	for _, r := range e.Fallbacks {
		fmt.Fprintf(&out, "if NCCL withholds that, line %d: %s\n", r.Line, r.Setting)
	}
	return out.String()
}

// RuleJSON is a rule in any command's JSON.
type RuleJSON struct {
	Collective string       `json:"collective"`
	Bytes      rangeJSON    `json:"bytes"`
	Nodes      rangeJSON    `json:"nodes"`
	Ranks      rangeJSON    `json:"ranks"`
	PipeOps    int          `json:"pipe_ops"`
	RegBuff    int          `json:"reg_buff"`
	Algorithm  string       `json:"algorithm"`
	Protocol   string       `json:"protocol"`
	Channels   int          `json:"channels"`
	Evidence   evidenceJSON `json:"evidence,omitzero"`
	Line       int          `json:"line,omitempty"`
}

type rangeJSON struct {
	Min uint64 `json:"min"`
	Max uint64 `json:"max"`
}

type evidenceJSON struct {
	Gain        float64 `json:"gain,omitempty"`
	GainLow     float64 `json:"gain_low,omitempty"`
	GainHigh    float64 `json:"gain_high,omitempty"`
	Provisional bool    `json:"provisional,omitempty"`
	Simulated   bool    `json:"simulated,omitempty"`
	Hardware    string  `json:"hardware,omitempty"`
	NCCLVersion string  `json:"nccl_version,omitempty"`
	Hosts       int     `json:"hosts,omitempty"`
}

// NewRuleJSON converts a rule.
func NewRuleJSON(r rules.Rule) RuleJSON {
	return RuleJSON{
		r.Collective.String(), rangeJSON(r.Bytes), rangeJSON(r.Nodes), rangeJSON(r.Ranks), r.PipeOps, r.RegBuff,
		r.Algorithm.String(), r.Protocol.String(), r.Channels, evidenceJSON(r.Evidence), r.Line,
	}
}

// CheckJSON is the output of `check --json`.
type CheckJSON struct {
	Rules    []RuleJSON    `json:"rules"`
	Digest   string        `json:"digest"`
	Findings []findingJSON `json:"findings"`
}

type findingJSON struct {
	Kind  rules.Kind `json:"kind"`
	File  string     `json:"file,omitempty"`
	Line  int        `json:"line,omitempty"`
	Cause string     `json:"cause"`
	Cure  string     `json:"cure,omitempty"`
}

// NewCheckJSON converts a config and its findings.
func NewCheckJSON(config *rules.Config, findings []rules.Finding) CheckJSON {
	finding := func(f rules.Finding) findingJSON { return findingJSON{f.Kind, f.File, f.Line, f.Cause, f.Cure} }
	return CheckJSON{table.Map(config.Rules, NewRuleJSON), config.Digest(), table.Map(findings, finding)}
}

// ExplainJSON is the output of `explain --json`.
type ExplainJSON struct {
	Rule      *RuleJSON    `json:"rule"`
	Fallbacks []RuleJSON   `json:"fallbacks"`
	Passed    []passedJSON `json:"passed"`
}

type passedJSON struct {
	Rule RuleJSON `json:"rule"`
	Why  string   `json:"why"`
}

// NewExplainJSON converts an explanation.
func NewExplainJSON(e rules.Explanation) ExplainJSON {
	passed := func(p rules.Passed) passedJSON { return passedJSON{NewRuleJSON(p.Rule), p.Why} }
	j := ExplainJSON{Fallbacks: table.Map(e.Fallbacks, NewRuleJSON), Passed: table.Map(e.Passed, passed)}
	if e.Decides != nil {
		j.Rule = new(NewRuleJSON(*e.Decides))
	}
	return j
}
