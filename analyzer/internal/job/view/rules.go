package view

import (
	"fmt"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/rulejson"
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
	out.WriteString(describeVariables(config))
	errors := len(rules.Errors(findings))
	fmt.Fprintf(&out, "%s, %s, %s\ndigest %s\n", config.Contents(),
		diag.Count(errors, "error"), diag.Count(len(findings)-errors, "warning"), config.Digest())
	return out.String()
}

func describeVariables(config *rules.Config) string {
	var out strings.Builder
	for _, v := range config.Variables {
		text := fmt.Sprintf("variable, line %d: %s", v.Line, v.Variable)
		if v.Replaces != "" {
			text += " in place of " + diag.Quote(v.Replaces)
		}
		if evidence := v.Evidence.String(); evidence != "" {
			text += ": " + evidence
		}
		fmt.Fprintln(&out, table.Printable(text))
	}
	return out.String()
}

// Explain is the text of `explain`.
func Explain(config *rules.Config, call rules.Call, e rules.Explanation) string {
	var out strings.Builder
	switch r := e.Decides; {
	case !call.Collective.Tunable():
		fmt.Fprintf(&out, "No rule applies: NCCL never asks a tuner about %s.\n", call.Collective)
	case r == nil:
		fmt.Fprintln(&out, "No rule applies: NCCL's own choice stands.")
	default:
		fmt.Fprintf(&out, "%s:%d decides: %s\n", table.Printable(config.Path), r.Line, r.Setting)
		fmt.Fprintf(&out, "  it is the first offered rule for %s, %s, %s\n", r.Collective, r.Bytes.Sizes(), r.Shape())
		if r.Evidence.Gain != 0 {
			fmt.Fprintf(&out, "  %s\n", r.Evidence)
		}
		if r.Evidence.MeasuredUnder != "" {
			fmt.Fprintf(&out, "  measured under %s\n", table.Printable(r.Evidence.MeasuredUnder))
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
	if len(config.Variables) > 0 {
		fmt.Fprintln(&out, "Every call runs under the file's variables, once `nccltune run` has set them:")
	}
	return out.String() + describeVariables(config)
}

// CheckJSON is the output of `check --json`.
type CheckJSON struct {
	Rules     []rulejson.Rule     `json:"rules"`
	Digest    string              `json:"digest"`
	Findings  []findingJSON       `json:"findings"`
	Variables []rulejson.Variable `json:"variables,omitempty"`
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
	return CheckJSON{
		table.Map(config.Rules, rulejson.New), config.Digest(), table.Map(findings, finding),
		table.Map(config.Variables, rulejson.NewVariable),
	}
}

// ExplainJSON is the output of `explain --json`.
type ExplainJSON struct {
	Rule      *rulejson.Rule      `json:"rule"`
	Fallbacks []rulejson.Rule     `json:"fallbacks"`
	Passed    []passedJSON        `json:"passed"`
	Variables []rulejson.Variable `json:"variables,omitempty"`
}

type passedJSON struct {
	Rule rulejson.Rule `json:"rule"`
	Why  string        `json:"why"`
}

// NewExplainJSON converts an explanation.
func NewExplainJSON(config *rules.Config, e rules.Explanation) ExplainJSON {
	passed := func(p rules.Passed) passedJSON { return passedJSON{rulejson.New(p.Rule), p.Why} }
	j := ExplainJSON{Fallbacks: table.Map(e.Fallbacks, rulejson.New), Passed: table.Map(e.Passed, passed)}
	j.Variables = table.Map(config.Variables, rulejson.NewVariable)
	if e.Decides != nil {
		j.Rule = new(rulejson.New(*e.Decides))
	}
	return j
}
