package tuning

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
)

const (
	// channelHeadroom is how far behind a pair may be, in logarithms, and still
	// win with other channels.
	channelHeadroom = 0.3
	// A difference of decisive standard errors settles a comparison with the
	// default; one of doubtful keeps a setting in the race.
	decisive = 6
	doubtful = 2
	// negligible is a difference between two settings that is not worth a launch.
	negligible = 0.005
	// leastRuns is how often a winner and the default are measured, however clear.
	leastRuns = 3
)

// A pace is how far through its window each phase of a search may go. The
// rest is for validation.
type pace struct{ pairs, channels, finals, refine float64 }

// A search sweeps one benchmark, or the job.
type search struct {
	*Session
	options  optimize.Options
	random   *rand.Rand
	samples  []measure.Sample
	rejected map[measure.Shape][]optimize.Rejection
	banned   map[measure.Shape][]nccl.Setting
}

func (s *Session) newSearch(uses []optimize.Use) *search {
	h := &search{
		Session: s, options: optimize.Defaults(), random: rand.New(rand.NewPCG(1, 1)),
		rejected: map[measure.Shape][]optimize.Rejection{}, banned: map[measure.Shape][]nccl.Setting{},
	}
	h.options.MinGain, h.options.Workload = s.Plan.MinGain, uses
	return h
}

// reject notes why a setting is out. A ban is for every size.
func (h *search) reject(shape measure.Shape, s nccl.Setting, why string, ban bool) {
	if ban && !h.isBanned(shape, s) {
		h.banned[shape] = append(h.banned[shape], s)
	} else if slices.ContainsFunc(h.rejected[shape], func(r optimize.Rejection) bool { return r.Setting == s }) {
		return
	}
	h.rejected[shape] = append(h.rejected[shape], optimize.Rejection{Setting: s, Why: why})
	h.Warn(diag.Problem{Cause: fmt.Sprintf("%s: %s is skipped: %s", shape, s, why)})
}

// isBanned extends a pair's ban to all its channel counts.
func (h *search) isBanned(shape measure.Shape, s nccl.Setting) bool {
	return slices.Contains(h.banned[shape], s) || slices.Contains(h.banned[shape], nccl.Setting{Pair: s.Pair})
}

func (h *search) optimize() optimize.Result {
	h.samples = slices.DeleteFunc(h.samples, func(s measure.Sample) bool { return h.isBanned(s.Shape, s.Setting) })
	return optimize.Optimize(h.samples, h.options)
}

// run ends early, with what it has, when the budget does. That is enough for an
// answer if every pair was timed, and the default more than once.
func (h *search) run(t target, w window, p pace) (enough bool, err error) {
	b, err := h.probe(t, "probing")
	if errors.Is(err, errBudget) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	for _, step := range []func() error{
		func() error { return b.pairs(w.at(p.pairs), w.at(p.finals)) },
		func() error { return b.channels(w.at(p.channels)) },
		func() error { return b.finals(w.at(p.finals), "repeating the best") },
		func() error { return b.refine(w.at(p.refine)) },
	} {
		if err := step(); errors.Is(err, errBudget) {
			break
		} else if err != nil {
			return false, err
		}
	}
	b.estimate()
	return h.room(w.at(p.finals)) > 0 || !slices.ContainsFunc(b.slots, func(sl *slot) bool {
		return sl.arms[0].runs < 2 || len(sl.where(func(a *arm) bool { return a.parent == nil && a.runs == 0 })) > 0
	}), nil
}
