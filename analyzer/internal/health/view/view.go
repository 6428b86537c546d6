// Package view shows a health report on a terminal, as JSON and as a page.
package view

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/kballard/go-shellquote"

	"github.com/nccltune/nccltune/analyzer/internal/health"
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
)

// A View shows one report.
type View struct{ *health.Report }

const simulatedLabel = "The input is simulated: its figures are not a GPU's."

// describeExtent reads "ranks 8-15 on node1", or is empty if no log says.
func describeExtent(e health.Extent) string {
	const namedHosts = 3
	hosts := diag.Some(e.Hosts, namedHosts)
	ranks := diag.Count(e.RankCount, "rank")
	switch {
	case e.Runs > 1:
		return diag.Count(e.Runs, "run")
	case e.RankCount == 0:
		return ""
	case len(e.Ranks) == e.RankCount:
		ranks = e.Ranks.String()
	}
	if hosts == "" {
		return ranks
	}
	return ranks + " on " + hosts
}

func evidenceText(e health.Evidence) string {
	const longest = 160
	text := diag.Cut(strings.TrimSpace(e.Text), longest, "...")
	if e.File != "" {
		text = diag.Place(e.File, e.Line) + ": " + text
	}
	if e.Ranks > 0 {
		text += " (" + diag.Count(e.Ranks, "rank") + ")"
	}
	return text
}

// factText gives the usual value, and then the others with who has them.
func (v View) factText(f health.Fact, most int) string {
	if len(f.Values) == 1 {
		return f.Values[0].Text
	}
	texts := table.Map(f.Values, func(value health.FactValue) string {
		return fmt.Sprintf("%s (%s)", value.Text, v.describeHolders(value.Extent))
	})
	if len(texts) > most {
		texts = append(texts[:most], diag.Count(len(texts)-most, "other value"))
	}
	return strings.Join(texts, "; ")
}

func (v View) describeHolders(e health.Extent) string {
	switch {
	case v.Runs > 1:
		return diag.Count(e.Runs, "run")
	case len(e.Ranks) == e.RankCount:
		return e.Ranks.String()
	}
	return diag.Count(e.RankCount, "rank")
}

var factLabels = map[string]string{"gpu": "GPU", "nics": "NICs", "gpudirect": "GPUDirect", "nvls": "NVLS"}

func factLabel(name string) string { return cmp.Or(factLabels[name], name) }

// benchmarkText reads "allreduce on 1x8: normal, with a peak of 470.2 GB/s at 8 GiB."
func benchmarkText(b health.Benchmark) string {
	title := b.Title()
	if b.Median {
		title += ", the median run"
	}
	return fmt.Sprintf("%s: %s, with a peak of %.1f GB/s at %s.",
		title, b.Rating, b.Peak.BusGBps, nccl.FormatSize(b.Peak.Bytes))
}

var basisNames = map[health.Basis]string{
	health.Published: "published", health.Estimate: "estimate", health.Links: "links",
}

func (v View) referenceText(r health.Reference) string {
	source := r.Source
	if v.LogsRemoved && r.Basis != health.Published {
		source = "from NCCL's log"
	}
	return fmt.Sprintf("%-10s %4.0f GB/s  %s", basisNames[r.Basis], r.GBps, source)
}

func (v View) warningText(e health.Evidence) string {
	if v.LogsRemoved {
		e.File = ""
		return "NCCL warns: " + evidenceText(e)
	}
	return "NCCL warns at " + evidenceText(e)
}

func dipText(d health.Dip) string {
	return fmt.Sprintf("%s takes %s, and %s only %s",
		nccl.FormatSize(d.Bytes), table.Micros(d.Micros), nccl.FormatSize(d.Larger.Bytes), table.Micros(d.Larger.Micros))
}

func tuneText(b health.Benchmark) string { return shellquote.Join(b.Tune...) }

func (v View) excludeFlag() string {
	return "--exclude=" + shellquote.Join(strings.Join(v.Exclude(), ","))
}
