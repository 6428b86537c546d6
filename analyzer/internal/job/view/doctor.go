// Package view shows what `doctor`, `check` and `explain` found, on a terminal
// and as JSON. Scripts depend on the JSON, which has types of its own.
package view

import (
	"fmt"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/job/doctor"
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/internal/diag"
)

// Doctor is the text for a terminal. A process that is one rank of many has its
// name before each line, and its digests after the checks.
func Doctor(r doctor.Report) string {
	prefix := ""
	checks := r.Checks
	if r.OneOfMany != nil {
		prefix = r.Nodes[0].Name() + ": "
		checks = append(checks, *r.OneOfMany)
	}
	var out strings.Builder
	for _, c := range checks {
		fmt.Fprintln(&out, table.Printable(fmt.Sprintf("%s%-8s %-10s %s", prefix, c.Level, c.Topic, c)))
	}
	return out.String() + table.Printable(prefix) + diag.Count(doctor.CountProblems(checks), "problem") + "\n"
}

// DoctorJSON is the output of `doctor --json`.
type DoctorJSON struct {
	Healthy bool        `json:"healthy"`
	Checks  []checkJSON `json:"checks"`
	Nodes   []nodeJSON  `json:"nodes"`
}

type checkJSON struct {
	Level doctor.Level `json:"level"`
	Topic string       `json:"topic"`
	Text  string       `json:"text"`
	Cure  string       `json:"cure,omitempty"`
}

type nodeJSON struct {
	Host           string            `json:"host"`
	Rank           int               `json:"rank"`
	Ranks          int               `json:"ranks"`
	Library        string            `json:"library"`
	LibraryDigest  string            `json:"library_digest"`
	ConfigDigest   string            `json:"config_digest"`
	NCCL           string            `json:"nccl"`
	Overrides      string            `json:"overrides"`
	Checks         []checkJSON       `json:"checks"`
	Baseline       string            `json:"baseline,omitempty"`
	BaselineDigest string            `json:"baseline_digest,omitempty"`
	Variables      map[string]string `json:"variables,omitempty"`
}

// NewDoctorJSON converts a report.
func NewDoctorJSON(r doctor.Report) DoctorJSON {
	check := func(c doctor.Check) checkJSON { return checkJSON(c) }
	node := func(n doctor.Node) nodeJSON {
		checks := table.Map(n.Checks, check)
		return nodeJSON{
			n.Host, n.Rank, n.Ranks, n.Library, n.LibraryDigest, n.ConfigDigest, n.NCCL, n.Overrides, checks,
			n.Baseline, n.BaselineDigest, n.Variables,
		}
	}
	return DoctorJSON{r.Healthy(), table.Map(r.Checks, check), table.Map(r.Nodes, node)}
}
