package curves

import (
	"math"
	"math/bits"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/internal/rules"
)

// BaselineTime is the default's time at the one of some sizes that a later plan is likeliest to
// measure too: the middle power of two, or else the middle size. It is zero if there is none.
func (s *Set) BaselineTime(sizes rules.Range) rules.BaselineTime {
	if s.Default == nil || s.Metric == measure.Cost || s.Ranks == rules.Any {
		return rules.BaselineTime{}
	}
	var measured, round []int
	for i, bytes := range s.Sizes {
		if !sizes.Contains(bytes) || !s.Default.Points[i].Measured() {
			continue
		}
		measured = append(measured, i)
		if bits.OnesCount64(bytes) == 1 {
			round = append(round, i)
		}
	}
	if len(round) > 0 {
		measured = round
	}
	if len(measured) == 0 {
		return rules.BaselineTime{}
	}
	i := measured[len(measured)/2]
	micros := math.Round(100*math.Exp(s.Default.Points[i].Cost)) / 100 // as a file keeps it
	return rules.BaselineTime{BaselineBytes: s.Sizes[i], BaselineMicros: micros, BaselineInJob: s.FromJob}
}
