package paired

import (
	"cmp"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/nccl"
)

// A place is one size of one collective, and all that was measured there.
type place struct {
	series   *series
	bytes    uint64
	weight   float64
	tooLarge bool

	candidates []*candidate // the baseline first
	blocks     []block
	// deviation is the standard deviation of the logarithm of one timing.
	deviation float64
}

// A candidate is a setting at a place.
type candidate struct {
	nccl.Setting
	ran nccl.Setting
	// twin is an earlier candidate that runs the same thing, and has the timings of both.
	twin *candidate
	// refused says that NCCL did not run it when asked to, or that its pair failed.
	refused bool

	// advantage is the baseline's logarithmic time less its own.
	advantage, stdErr float64
	timings, launches int
}

// A block is some candidates that were timed back to back, in random order.
// Whatever slows a launch, or a part of one, slows them alike.
type block struct {
	launch  int // an index of search.launches
	inPlace bool
	timings []timing
}

type timing struct {
	*candidate
	log float64 // of the microseconds
}

func newPlace(s *series, bytes uint64) *place {
	p := &place{series: s, bytes: bytes}
	p.candidate(nccl.DefaultSetting)
	return p
}

func (p *place) baseline() *candidate { return p.candidates[0] }

func (p *place) isTimed() bool { return len(p.blocks) > 0 }

func (p *place) isOnLadder() bool { return p.weight >= ladderWeight }

// find is nil for a setting that was never considered here.
func (p *place) find(setting nccl.Setting) *candidate {
	if i := slices.IndexFunc(p.candidates, func(c *candidate) bool { return c.Setting == setting }); i >= 0 {
		return p.candidates[i]
	}
	return nil
}

// candidate finds a setting, or adds it.
func (p *place) candidate(setting nccl.Setting) *candidate {
	c := p.find(setting)
	if c == nil {
		c = &candidate{Setting: setting, ran: nccl.DefaultSetting}
		p.candidates = append(p.candidates, c)
	}
	return c
}

// estimate is the candidate that has the figures of a setting, or nil if it may not be used or has none.
func (p *place) estimate(setting nccl.Setting) *candidate {
	c := p.find(setting)
	if c == nil || c.refused || c.original().timings == 0 {
		return nil
	}
	return c.original()
}

func (c *candidate) original() *candidate { return cmp.Or(c.twin, c) }

// confirm reports whether a step ran what it asked for.
func (c *candidate) confirm(m runner.Measured) bool {
	if c.Setting != nccl.DefaultSetting && (!m.Applied || !m.Ran.Exact() || !c.Covers(m.Ran.Pair)) {
		c.refused = true
		return false
	}
	c.ran = m.Ran
	c.ran.Channels = cmp.Or(m.Ran.Channels, c.Channels) // NCCL before 2.27 does not say
	return true
}

// findTwins joins the candidates that ran the same thing, as when NCCL caps a channel count.
func (p *place) findTwins() {
	for i, c := range p.candidates {
		isSame := func(earlier *candidate) bool { return earlier.ran == c.ran && !earlier.refused }
		c.twin = nil
		if at := slices.IndexFunc(p.candidates[:i], isSame); at >= 0 && c.ran.Exact() && !c.refused {
			c.twin = p.candidates[at]
		}
	}
}

// ranking lists the candidates that have timings, the fastest first. The baseline is among them.
func (p *place) ranking() []*candidate {
	all := slices.DeleteFunc(slices.Clone(p.candidates), func(c *candidate) bool { return c.refused || c.timings == 0 })
	slices.SortStableFunc(all, func(a, b *candidate) int { return cmp.Compare(b.advantage, a.advantage) })
	return all
}

// UsualCalls is about how many calls of a size of the ladder one launch makes, with those at the sizes nearby.
func UsualCalls(bytes uint64) int {
	const usualSteps = 20
	return usualSteps * (runner.CallsFor(bytes) + 1)
}
