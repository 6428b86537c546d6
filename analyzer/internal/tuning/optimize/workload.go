package optimize

import (
	"cmp"
	"math"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/curves"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/analyzer/internal/workload"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// A Use is one size that a job sends.
type Use struct {
	Collective   nccl.Collective
	Nodes, Ranks int    // rules.Any if not known
	Bytes        uint64 // 0 if no rule can reach it
	Calls        float64
	// Micros is the time of all those calls. If it is Estimated, it gives way to
	// the default's curve, where there is one.
	Micros    float64
	Estimated bool
}

// Uses lists the sizes of a workload, which may be nil.
func Uses(w *workload.Workload) (uses []Use) {
	if w == nil {
		return nil
	}
	for _, g := range w.Groups {
		for _, size := range g.Sizes {
			use := Use{
				Collective: g.Collective, Nodes: cmp.Or(g.Nodes, rules.Any), Ranks: cmp.Or(g.Ranks, rules.Any),
				Calls: float64(size.Calls), Micros: size.Micros, Estimated: size.Basis != workload.Measured,
			}
			if g.Bypass == "" {
				use.Bytes = size.Bytes
			}
			uses = append(uses, use)
		}
	}
	return uses
}

func (g *Group) fits(u Use) bool {
	agree := func(a, b int) bool { return a == b || a == rules.Any || b == rules.Any }
	return u.Bytes > 0 && u.Collective == g.Collective && agree(u.Nodes, g.Nodes) && agree(u.Ranks, g.Ranks)
}

// defaultNear is the default's cost at a size, or at its nearest end if a rule could reach that far.
func (g *Group) defaultNear(bytes uint64) (cost float64, ok bool) {
	if g.Default == nil {
		return 0, false
	}
	known := g.sizesWhere(g.Default, (*curves.Point).Known)
	if !g.extend(known).Contains(bytes) {
		return 0, false
	}
	return g.CostAt(g.Default, clamp(bytes, known))
}

// sizesWhere spans the sizes whose points pass a test.
func (g *Group) sizesWhere(c *curves.Curve, test func(*curves.Point) bool) rules.Range {
	span := rules.Range{Min: rules.NoLimit}
	for i, size := range g.Sizes {
		if test(&c.Points[i]) {
			span = span.Span(rules.Range{Min: size, Max: size})
		}
	}
	return span
}

func (g *Group) micros(u Use) float64 {
	if cost, ok := g.defaultNear(u.Bytes); ok && u.Estimated && g.Metric != measure.Cost {
		return u.Calls * math.Exp(cost)
	}
	return u.Micros
}

// weighSizes credits the job's time to the nearest measured sizes. Sizes that the
// job does not use keep a little weight, so they still get a sensible rule.
func (g *Group) weighSizes() {
	const leastWeight = 0.05
	bySize := make([]float64, len(g.Sizes))
	total := 0.0
	for _, u := range g.options.Workload {
		if g.fits(u) {
			micros := g.micros(u)
			bySize[g.nearestSize(u.Bytes)] += micros
			total += micros
		}
	}
	for _, micros := range bySize {
		weight := 1.0
		if total > 0 {
			weight = leastWeight + (1-leastWeight)*float64(len(g.Sizes))*micros/total
		}
		g.weights = append(g.weights, weight)
	}
}

// nearestSize goes by ratio.
func (g *Group) nearestSize(bytes uint64) int {
	i, _ := slices.BinarySearch(g.Sizes, bytes)
	if i == len(g.Sizes) || i > 0 && float64(bytes)/float64(g.Sizes[i-1]) < float64(g.Sizes[i])/float64(bytes) {
		return i - 1
	}
	return i
}

// A Saving is what the rules should do for a job. It is a prediction from
// benchmarks, which have no compute to compete with.
type Saving struct {
	// TotalMicros is the job's time in the calls whose time is known or can be
	// read off the default's curve.
	TotalMicros, SavedMicros float64
	// SavedWithoutMicros supposes that NCCL withholds every pair it may.
	SavedWithoutMicros float64
	// UnmeasuredCalls are of a shape or size that the measurements do not reach.
	UnmeasuredCalls, Calls float64
}

// Workload is the one that the groups were chosen for.
func (groups Groups) Workload() []Use {
	if len(groups) == 0 {
		return nil
	}
	return groups[0].options.Workload
}

// Saving is nil for no workload.
func (groups Groups) Saving(uses []Use) *Saving {
	if len(uses) == 0 {
		return nil
	}
	saving := &Saving{}
	for _, u := range uses {
		saving.Calls += u.Calls
		i := slices.IndexFunc(groups, func(g *Group) bool {
			_, reached := g.defaultNear(u.Bytes)
			return g.fits(u) && reached
		})
		if i < 0 {
			saving.TotalMicros += u.Micros
			saving.UnmeasuredCalls += u.Calls
			continue
		}
		g := groups[i]
		micros := g.micros(u)
		serving := g.rulesFor(u.Bytes)
		saving.TotalMicros += micros
		saving.SavedMicros += micros * g.gainAt(serving, u.Bytes)
		alwaysOffered := slices.DeleteFunc(serving, rules.Rule.MayBeWithheld)
		saving.SavedWithoutMicros += micros * g.gainAt(alwaysOffered, u.Bytes)
	}
	return saving
}

// gainAt is that of the first rule, at the nearest size where it was compared with the default.
func (g *Group) gainAt(serving []rules.Rule, bytes uint64) float64 {
	if len(serving) == 0 {
		return 0
	}
	c := g.Curve(serving[0].Setting)
	bytes = clamp(bytes, g.sizesWhere(c, func(p *curves.Point) bool { return p.Compared }))
	cost, known := g.CostAt(c, bytes)
	base, baseKnown := g.CostAt(g.Default, bytes)
	if !known || !baseKnown {
		return 0
	}
	return -math.Expm1(cost - base)
}
