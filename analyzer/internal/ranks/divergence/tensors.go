package divergence

import (
	"fmt"

	"github.com/nccltune/nccltune/analyzer/internal/ranks/finding"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/torchtrace"
	"github.com/nccltune/nccltune/analyzer/internal/rankset"
	"github.com/nccltune/nccltune/internal/diag"
)

const needsEstimates = "run with LOG_TLPARSE=1; graphs that come from a cache have none"

// outputs lists the tensors that a graph makes, numbered by operation.
func outputs(g *torchtrace.Graph) listing {
	var l listing
	for i, op := range g.Ops {
		for _, output := range op.Outputs {
			l.keys = append(l.keys, output)
			l.numbers = append(l.numbers, i)
		}
	}
	l.text = func(i int) string { return ShortName(g.Ops[l.numbers[i]].Name) + " -> " + l.keys[i] }
	return l
}

// compareTensors looks at dtypes, shapes and strides alone. Estimates differ
// between healthy ranks, and so can the names of fused operations.
func (co *cohort) compareTensors() ([]finding.Finding, finding.Check) {
	var d splitList
	var compared int
	var lacking []int
	for _, s := range co.sites() {
		listings := map[int]listing{}
		var without []int
		for _, rank := range co.ranks {
			g := s.graph(rank, s.n)
			if g == nil {
				continue
			}
			if l := outputs(g); l.keys != nil {
				listings[rank] = l
			} else {
				without = append(without, rank)
			}
		}
		if len(listings) > 0 {
			lacking = append(lacking, without...)
		}
		if len(listings) > 1 {
			compared++
		}
		if sides := vote(listings); len(sides) > 1 {
			where := s.place(finding.Minority(sides), finding.Parties(sides))
			d.add(finding.TensorMetadata, sides, where, func(f *finding.Finding) {
				f.Index = locate(f.Sides, listings)
				f.Summary = fmt.Sprintf("%s, at operation %d: %s.",
					verdict(f, "the tensors of "+where.String()), *f.Index, contrast(f))
			})
		}
	}
	findings := d.done()
	incomplete := rankset.Of(lacking...)
	detail := diag.Count(compared, "graph") + " compared by dtype, shape and stride" +
		remarkOn(incomplete, incomplete.Agree("lacks", "lack")+" the data for some")
	return findings, outcome("tensor metadata",
		findings, compared, detail, "no graph has it on two ranks: "+needsEstimates)
}
