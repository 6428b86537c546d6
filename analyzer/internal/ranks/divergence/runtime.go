package divergence

import (
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/nccltune/nccltune/analyzer/internal/ranks/finding"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/torchtrace"
	"github.com/nccltune/nccltune/analyzer/internal/rankset"
	"github.com/nccltune/nccltune/internal/diag"
)

// A Runtime compares Inductor's estimates for a graph over the ranks that have
// one. They come from a model, not a clock, so a spread is no finding.
type Runtime struct {
	Graph        string
	CompileID    string
	Phase        string
	Function     string
	Ranks        rankset.Set
	FastestRanks rankset.Set
	FastestMS    float64
	SlowestRanks rankset.Set
	SlowestMS    float64
	DeltaMS      float64
	StddevNS     float64 // of the population
}

// EstimatedNS is the sum of a graph's estimates.
func EstimatedNS(g *torchtrace.Graph) (total float64) {
	for _, op := range g.Ops {
		total += op.EstimatedNS
	}
	return total
}

func milliseconds(ns float64) float64 { return math.Round(ns/1e3) / 1e3 }

func (co *cohort) compareRuntimes() ([]Runtime, finding.Check) {
	var rows []Runtime
	var widest, longest float64
	for _, s := range co.sites() {
		var row Runtime
		var totals []float64
		for _, rank := range co.ranks {
			if g := s.graph(rank, s.n); g != nil && len(g.Ops) > 0 {
				row.Ranks = append(row.Ranks, rank)
				totals = append(totals, EstimatedNS(g))
			}
		}
		if totals == nil {
			continue
		}
		where := s.place(row.Ranks)
		fastest := slices.Min(totals)
		slowest := slices.Max(totals)
		for i, total := range totals {
			if total == fastest {
				row.FastestRanks = append(row.FastestRanks, row.Ranks[i])
			}
			if total == slowest {
				row.SlowestRanks = append(row.SlowestRanks, row.Ranks[i])
			}
		}
		row.Graph = where.id.Graph()
		row.CompileID = where.id.Label()
		row.Phase = where.phase
		row.Function = where.function.Name
		row.FastestMS = milliseconds(fastest)
		row.SlowestMS = milliseconds(slowest)
		row.DeltaMS = milliseconds(slowest - fastest)
		if slowest > fastest {
			row.StddevNS = stat.PopStdDev(totals, nil)
		}
		rows = append(rows, row)
		widest = max(widest, row.DeltaMS)
		longest = max(longest, slowest)
	}
	check := finding.Check{
		Name: "runtime estimates", Outcome: finding.Agree, Detail: diag.Count(len(rows), "graph") + " with estimates",
	}
	switch {
	case rows == nil:
		check.Outcome = finding.NoData
		check.Detail = "none in the logs: " + needsEstimates
	case longest == 0:
		check.Outcome = finding.NoData
		check.Detail = "every estimate is 0, as on a CPU"
	case widest > 0:
		check.Outcome = finding.Vary
		check.Detail += fmt.Sprintf(", up to %.3f ms apart; these are Inductor's model, not timings", widest)
	}
	return rows, check
}
