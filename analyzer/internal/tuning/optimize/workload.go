package optimize

import (
	"cmp"
	"math"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/analyzer/internal/workload"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// A Use is one size that a job sends.
type Use struct {
	Collective   nccl.Collective
	Nodes, Ranks int // rules.Any if not known
	Bytes        uint64
	Calls        float64
	// Micros is the time of all those calls in the job.
	Micros    float64
	Estimated bool
}

// Uses lists the sizes of a workload. A time that was not measured gives way
// to the default's curve, where there is one.
func Uses(w *workload.Workload) (uses []Use) {
	known := func(n int) int { return cmp.Or(n, rules.Any) }
	for _, g := range w.Groups {
		for _, size := range g.Sizes {
			u := Use{g.Collective, known(g.Nodes), known(g.Ranks), size.Bytes, float64(size.Calls), size.Micros, size.Basis != workload.Measured}
			if g.Bypass != "" {
				u.Bytes = 0 // which no rule reaches
			}
			uses = append(uses, u)
		}
	}
	return uses
}

// A Saving is what the rules should do for a job. It is a prediction from
// benchmarks, which have no compute to compete with.
type Saving struct {
	// TotalMicros is the job's time in the calls whose time is known or can be
	// read off the default's curve.
	TotalMicros float64 `json:"total_us"`
	SavedMicros float64 `json:"saved_us"`
	// SavedWithoutMicros supposes that NCCL withholds every pair it may.
	SavedWithoutMicros float64 `json:"saved_without_withheld_us"`
	// UnmeasuredCalls are of a shape or size that the measurements do not reach.
	UnmeasuredCalls float64 `json:"unmeasured_calls"`
	Calls           float64 `json:"calls"`
}

func (s *sweep) fits(u Use) bool {
	agree := func(a, b int) bool { return a == b || a == rules.Any || b == rules.Any }
	return u.Collective == s.group.Collective && agree(u.Nodes, s.group.Nodes) && agree(u.Ranks, s.group.Ranks)
}

// within moves a size that is in reach of a curve onto it.
func (s *sweep) within(c *curve, bytes uint64) (cost float64, ok bool) {
	if c == nil {
		return 0, false
	}
	_, first, _ := c.bracket(0)
	last, _, _ := c.bracket(len(s.sizes) - 1)
	if last < 0 || !s.reach(rules.Range{Min: s.sizes[first], Max: s.sizes[last]}).Contains(bytes) {
		return 0, false
	}
	return s.costAt(c, min(max(bytes, s.sizes[first]), s.sizes[last]))
}

func (s *sweep) micros(u Use) float64 {
	if cost, ok := s.within(s.baseline, u.Bytes); ok && u.Estimated && s.Metric != measure.Cost {
		return u.Calls * math.Exp(cost)
	}
	return u.Micros
}

// weigh credits the job's time to the nearest measured sizes. Sizes that the
// job does not use keep a little weight, so they still get a sensible rule.
func (s *sweep) weigh() {
	const leastWeight = 0.05
	s.weights = make([]float64, len(s.sizes))
	total := 0.0
	for _, u := range s.Workload {
		if !s.fits(u) || u.Bytes == 0 {
			continue
		}
		i, _ := slices.BinarySearch(s.sizes, u.Bytes)
		if i == len(s.sizes) || i > 0 && float64(u.Bytes)/float64(s.sizes[i-1]) < float64(s.sizes[i])/float64(u.Bytes) {
			i--
		}
		micros := s.micros(u)
		s.weights[i] += micros
		total += micros
	}
	for i, w := range s.weights {
		if s.weights[i] = 1; total > 0 {
			s.weights[i] = leastWeight + (1-leastWeight)*float64(len(s.sizes))*w/total
		}
	}
}

func predictSaving(sweeps []*sweep, o Options) *Saving {
	saving := &Saving{}
	for _, u := range o.Workload {
		saving.Calls += u.Calls
		i := slices.IndexFunc(sweeps, func(s *sweep) bool {
			_, reached := s.within(s.baseline, u.Bytes)
			return s.fits(u) && reached && u.Bytes > 0
		})
		if i < 0 {
			saving.TotalMicros += u.Micros
			saving.UnmeasuredCalls += u.Calls
			continue
		}
		s := sweeps[i]
		micros, serving := s.micros(u), s.serving(u.Bytes)
		saving.TotalMicros += micros
		saving.SavedMicros += micros * s.gainAt(serving, u.Bytes)
		saving.SavedWithoutMicros += micros * s.gainAt(slices.DeleteFunc(serving, func(p piece) bool { return p.MayBeWithheld() }), u.Bytes)
	}
	return saving
}

// gainAt is that of the first piece, at the nearest size where both it and the default were measured.
func (s *sweep) gainAt(serving []piece, bytes uint64) float64 {
	if len(serving) == 0 {
		return 0
	}
	c := serving[0].curve
	first := slices.IndexFunc(c.cells, func(c cell) bool { return c.compared })
	last := len(c.cells) - 1
	for last > first && !c.cells[last].compared {
		last--
	}
	bytes = min(max(bytes, s.sizes[first]), s.sizes[last])
	cost, known := s.costAt(c, bytes)
	base, baseKnown := s.costAt(s.baseline, bytes)
	if !known || !baseKnown {
		return 0
	}
	return -math.Expm1(cost - base)
}
