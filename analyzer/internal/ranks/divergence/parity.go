package divergence

import (
	"fmt"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/ranks/finding"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/torchtrace"
	"github.com/nccltune/nccltune/analyzer/internal/rankset"
	"github.com/nccltune/nccltune/internal/diag"
)

// A Disparity is a graph whose output code does not do what its schedule says.
type Disparity struct {
	Graph        string
	CompileID    string
	Offset       int // collectives in one and not in the other
	MissingWaits int // collectives in the code, less its waits

	where place
}

// families are tried in order, since later names occur within earlier ones.
var families = [...]string{"all_reduce", "reduce_scatter", "all_gather", "broadcast", "all_to_all", "reduce"}

type tally [len(families)]int

func (t *tally) add(op string) {
	for i, family := range families {
		if strings.Contains(op, family) {
			t[i]++
			return
		}
	}
}

func tallies(g *torchtrace.Graph) (scheduled, called tally, waits int) {
	for _, op := range g.Schedule {
		scheduled.add(op)
	}
	for _, call := range g.Calls {
		called.add(call.Op)
		if call.Op == "wait_tensor" {
			waits++
		}
	}
	return scheduled, called, waits
}

func offset(g *torchtrace.Graph) (n int) {
	scheduled, called, _ := tallies(g)
	for i := range families {
		n += max(scheduled[i]-called[i], called[i]-scheduled[i])
	}
	return n
}

// Parity checks each graph of a rank that has both a schedule and output code.
// It returns those that fail, and the number checked.
func Parity(log *torchtrace.Log) (failed []Disparity, checked int) {
	for _, c := range log.Compiles {
		for _, g := range c.Graphs {
			if g.Schedule == nil || !g.HasCode {
				continue
			}
			checked++
			_, called, waits := tallies(g)
			for _, n := range called {
				waits -= n
			}
			d := Disparity{g.ID.Graph(), g.ID.Label(), offset(g), max(0, -waits), place{g.ID, g.Phase, c.Function}}
			if d.Offset+d.MissingWaits > 0 {
				failed = append(failed, d)
			}
		}
	}
	return failed, checked
}

func (d Disparity) String() string {
	var faults []string
	if d.Offset > 0 {
		faults = append(faults, "differs from its schedule by "+diag.Count(d.Offset, "collective"))
	}
	if d.MissingWaits > 0 {
		faults = append(faults, "lacks "+diag.Count(d.MissingWaits, "wait"))
	}
	return fmt.Sprintf("the output code of %s %s", d.where, strings.Join(faults, " and "))
}

// checkParity needs no vote: each rank is held against itself.
func (co *cohort) checkParity() ([]finding.Finding, finding.Check) {
	var findings []finding.Finding
	index := map[string]int{}
	total := 0
	for _, m := range co.members {
		failed, checked := Parity(m.Log)
		total += checked
		for _, d := range failed {
			i, ok := index[d.String()]
			if !ok {
				i = len(findings)
				index[d.String()] = len(findings)
				findings = append(findings, finding.Finding{
					Kind: finding.CollectivesParity, Graph: d.Graph, CompileID: d.CompileID,
					Frame: d.where.function.String(), Summary: d.String(),
				})
				if d.MissingWaits > 0 {
					findings[i].Details = []string{"Unless a later graph waits for it, " +
						"a result may be read before it is complete."}
				}
			}
			findings[i].Ranks = append(findings[i].Ranks, m.Rank)
		}
	}
	for i, f := range findings {
		findings[i].Ranks = rankset.Of(f.Ranks...)
		findings[i].Summary = fmt.Sprintf("On %s, %s.", findings[i].Ranks, f.Summary)
	}
	detail := "schedule held against output code in " + diag.Count(total, "graph")
	return findings, outcome("collectives parity",
		findings, total, detail, "no graph has both a schedule and output code")
}
