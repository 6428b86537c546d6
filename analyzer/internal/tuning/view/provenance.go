package view

import (
	"cmp"
	"strings"
	"time"

	"github.com/nccltune/nccltune/analyzer/internal/output/page"
	"github.com/nccltune/nccltune/internal/diag"
)

// Provenance is when, where and under what some measurements were made.
type Provenance struct {
	// First and Last are zero if the measurements have no date. The page then gives its own.
	First, Last, Written time.Time
	Hosts                []string
	// Variables read NAME=value. AllVariables says that they are all of NCCL's that were set.
	Variables    []string
	AllVariables bool
}

func addProvenance(p *page.Page, from Provenance) {
	const layout = "2006-01-02 15:04 MST"
	date := "Measured: " + from.First.Format(layout)
	if from.First.IsZero() {
		date = "Written: " + from.Written.Format(layout) + ". The measurements have no date."
	} else if last := from.Last.Format(layout); last != from.First.Format(layout) {
		date += " to " + last
	}
	const mostHosts = 16
	hosts := "Hosts: " + cmp.Or(diag.Some(from.Hosts, mostHosts), "the measurements do not name them")
	variables := "Variables: " + strings.Join(from.Variables, " ")
	switch {
	case len(from.Variables) > 0 && !from.AllVariables:
		variables = "Variables that some logs show: " + strings.Join(from.Variables, " ")
	case len(from.Variables) == 0 && from.AllVariables:
		variables = "Variables: none of NCCL's was set"
	case len(from.Variables) == 0:
		variables = "Variables: the measurements name none"
	}
	p.Add(page.List{date, hosts, variables})
	if len(from.Hosts) > mostHosts {
		p.Add(folded("Every host", page.Paragraph(strings.Join(from.Hosts, ", "))))
	}
}
