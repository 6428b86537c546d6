// Package view shows a health report on a terminal, as JSON and as a page.
package view

import (
	"fmt"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/health"
	"github.com/nccltune/nccltune/analyzer/internal/output/page"
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
)

// A View shows one report.
type View struct{ *health.Report }

// Terminal begins with the verdict.
func (v View) Terminal() string {
	var out strings.Builder
	fmt.Fprintln(&out, v.Verdict())
	for _, f := range v.Findings {
		fmt.Fprintln(&out, table.Printable(fmt.Sprintf("%s: %s", f.Kind, f.Summary)))
	}
	return out.String()
}

// JSON is the report for scripts.
type JSON struct {
	Verdict  string        `json:"verdict"`
	Findings []findingJSON `json:"findings"`
}

type findingJSON struct {
	Kind    string   `json:"kind"`
	Summary string   `json:"summary"`
	Hosts   []string `json:"hosts"`
}

// JSON converts the report.
func (v View) JSON() JSON {
	return JSON{Verdict: v.Verdict(), Findings: table.Map(v.Findings, func(f health.Finding) findingJSON {
		return findingJSON{Kind: string(f.Kind), Summary: f.Summary, Hosts: f.Hosts}
	})}
}

// Page begins with the verdict.
func (v View) Page() *page.Page {
	p := &page.Page{Title: "NCCL's health", Subtitle: v.Scope}
	p.Add(page.Callout{Tone: page.Info, Title: v.Verdict()})
	p.Add(page.List(table.Map(v.Findings, func(f health.Finding) string { return f.Summary })))
	return p
}
