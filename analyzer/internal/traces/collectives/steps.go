package collectives

import (
	"cmp"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/traces/kineto"
)

// A StepTime is one profiler step. Where none is marked, a profiling window is one
// step, from its GPU's first work to its last, whose Number is Unknown.
type StepTime struct {
	Number    int64
	Breakdown            // the mean of the Ranks
	Ranks     []RankStep // those whose traces have the step
}

// A RankStep is one rank's part in a step.
type RankStep struct {
	Rank *Rank
	Span kineto.Span // as the GPU ran it, in the trace's own time
	Breakdown

	number int64
}

// MeanStep is the mean of the Steps. It is zero if there are none.
func (s *Summary) MeanStep() (mean Breakdown) {
	for _, step := range s.Steps {
		mean.add(step.Breakdown, 1/float64(len(s.Steps)))
	}
	return mean
}

// MeanStepOf is the mean of one rank's steps. It is zero if there are none.
func (s *Summary) MeanStepOf(r *Rank) (mean Breakdown) {
	var own []Breakdown
	for _, step := range s.Steps {
		if i := slices.IndexFunc(step.Ranks, func(part RankStep) bool { return part.Rank == r }); i >= 0 {
			own = append(own, step.Ranks[i].Breakdown)
		}
	}
	for _, step := range own {
		mean.add(step, 1/float64(len(own)))
	}
	return mean
}

func (j *Job) timeBySteps() (steps []StepTime) {
	// A number may come again in a later profiling window.
	type key struct{ number, repeat int64 }
	index := map[key]int{}
	var buffers kineto.Unions
	marked := slices.ContainsFunc(j.Ranks, func(r *Rank) bool { return len(r.Steps) > 0 })
	for _, r := range j.Ranks {
		if marked && len(r.Steps) == 0 {
			continue // a whole profile does not compare with a step
		}
		repeats := map[int64]int64{}
		for _, step := range r.steps(&buffers) {
			k := key{step.number, repeats[step.number]}
			repeats[step.number]++
			if _, ok := index[k]; !ok {
				index[k] = len(steps)
				steps = append(steps, StepTime{Number: step.number})
			}
			steps[index[k]].Ranks = append(steps[index[k]].Ranks, step)
		}
	}
	for i := range steps {
		steps[i].Breakdown = meanOfRanks(steps[i].Ranks)
	}
	start := func(s StepTime) int64 { return s.Ranks[0].Rank.OnJobClock(s.Ranks[0].Span.Start) }
	slices.SortStableFunc(steps, func(a, b StepTime) int { return cmp.Compare(start(a), start(b)) })
	return steps
}

// meanOfRanks leaves out the ranks without Activity, unless all are.
func meanOfRanks(ranks []RankStep) (mean Breakdown) {
	seen := slices.DeleteFunc(slices.Clone(ranks), func(r RankStep) bool { return r.Rank.Activity == nil })
	if len(seen) > 0 {
		ranks = seen
	}
	for _, r := range ranks {
		mean.add(r.Breakdown, 1/float64(len(ranks)))
	}
	return mean
}

// steps leaves out those that launched nothing, as the one does that a profiler
// opens just before it stops.
func (r *Rank) steps(buffers *kineto.Unions) (steps []RankStep) {
	if r.Activity == nil {
		return r.stepsWithoutActivity()
	}
	*buffers = r.Activity.Unions(*buffers)
	use := r.use(*buffers)
	add := func(number int64, span kineto.Span) {
		if span.Length() > 0 {
			steps = append(steps, RankStep{r, span, use.breakdown(span), number})
		}
	}
	for i, step := range r.Steps {
		add(step.Number, r.Activity.Steps[i])
	}
	if len(r.Steps) == 0 {
		for _, w := range r.Windows() {
			add(Unknown, use.extent(w.Span))
		}
	}
	return steps
}

// stepsWithoutActivity has only the CPU's marks, and the kernels launched between them.
func (r *Rank) stepsWithoutActivity() []RankStep {
	steps := make([]RankStep, len(r.Steps))
	communicates := map[int64]bool{}
	for _, k := range r.Kernels {
		if k.Step != Unknown {
			communicates[r.Steps[k.Step].Number] = true
			steps[k.Step].Unsplit += float64(k.Busy - k.Hidden)
		}
	}
	for i, step := range r.Steps {
		s := &steps[i]
		s.Rank = r
		s.number = step.Number
		s.Span = kineto.Span{Start: step.Start, End: step.Start + step.Duration}
		s.Duration = max(float64(step.Duration), s.Unsplit)
		s.Unseen = s.Duration - s.Unsplit
	}
	return slices.DeleteFunc(steps, func(s RankStep) bool { return !communicates[s.number] })
}
