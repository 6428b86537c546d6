package optimize

import (
	"math"
	"slices"

	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// A piece is a candidate over a range of sizes: a rule to be.
type piece struct {
	*curve
	bytes rules.Range
}

// pieces lays the candidates out over the sizes, in order.
func (s *sweep) pieces(candidates []*curve) []piece {
	if len(s.Ranges) > 0 {
		return s.fixedPieces(candidates)
	}
	chosen := s.choose(candidates)
	var all []piece
	for i, c := range chosen {
		if c == nil {
			continue
		}
		if i == 0 || chosen[i-1] != c || !s.bridges(i-1, i) {
			all = append(all, piece{c, rules.Range{Min: s.limit(chosen, i, -1)}})
		}
		own := &all[len(all)-1].bytes
		if i > 0 && chosen[i-1] != c && chosen[i-1] != nil {
			// Where both could serve, the boundary is where their curves cross.
			if before := &all[len(all)-2].bytes; before.Max >= own.Min {
				before.Max = min(max(s.crossing(chosen[i-1], c, 0, i-1, i), own.Min-1), before.Max)
				own.Min = before.Max + 1
			}
		}
		if i+1 == len(chosen) || chosen[i+1] != c || !s.bridges(i, i+1) {
			own.Max = s.limit(chosen, i, +1)
		}
	}
	return all
}

// limit is how far a candidate chosen at size i may serve towards the next size
// up (direction +1) or down (-1), which it never includes.
func (s *sweep) limit(chosen []*curve, i, direction int) uint64 {
	c, next := chosen[i], i+direction
	reach := s.reach(rules.Range{Min: s.sizes[i], Max: s.sizes[i]})
	if next < 0 {
		return reach.Min
	} else if next == len(s.sizes) {
		return reach.Max
	}
	var bound uint64
	_, stillWins := s.eligibleCost(c, next)
	_, measured := s.costAt(c, s.sizes[next])
	if _, baseMeasured := s.costAt(s.baseline, s.sizes[next]); s.baseline != nil && !baseMeasured {
		measured = false
	}
	switch {
	case !s.bridges(min(i, next), max(i, next)):
		bound = min(max(s.sizes[next], reach.Min), reach.Max)
	case stillWins || s.baseline == nil && chosen[next] != nil: // with no default, a gap is no safer than a guess
		bound = s.sizes[next]
	case measured:
		bound = s.crossing(c, s.baseline, s.leastAdvantage(), i, next)
		if sooner, ok := s.overtaken(c, i, next); ok && (sooner < bound) == (direction > 0) {
			bound = sooner
		}
	case s.defaultChanges(i, next): // the default may jump, and nothing says how this one fares
		bound = s.sizes[i]
	default:
		bound = min(max(s.between(i, next, 0.5), reach.Min), reach.Max)
	}
	if direction > 0 {
		return min(max(bound, s.sizes[i]), s.sizes[next]-1)
	}
	return max(min(bound, s.sizes[i]), s.sizes[next]+1)
}

func (s *sweep) defaultChanges(i, j int) bool {
	here, knownHere := s.defaultRan[s.sizes[i]]
	there, knownThere := s.defaultRan[s.sizes[j]]
	return knownHere && knownThere && here != there
}

// overtaken is for where NCCL changes its own pair between sizes i and j. The
// default's curve then jumps, anywhere in between, to that of the new pair, so
// a candidate is safe only while it is ahead of that one too.
func (s *sweep) overtaken(c *curve, i, j int) (size uint64, ok bool) {
	k := slices.IndexFunc(s.candidates, func(r *curve) bool { return r.Setting == nccl.Setting{Pair: s.defaultRan[s.sizes[j]]} })
	if k < 0 || !s.defaultChanges(i, j) {
		return 0, false
	}
	rivalHere, ok := s.costAt(s.candidates[k], s.sizes[i])
	if !ok {
		return 0, false
	}
	own, _ := s.costAt(c, s.sizes[i])
	ownThere, _ := s.costAt(c, s.sizes[j])
	rivalThere, _ := s.costAt(s.baseline, s.sizes[j])
	ahead, aheadThere := max(rivalHere-own, 0), rivalThere-ownThere
	if aheadThere >= 0 {
		return 0, false
	}
	return s.between(i, j, ahead/(ahead-aheadThere)), true
}

// share is how far a size lies from size i to size j, in logarithms.
func (s *sweep) share(i, j int, bytes uint64) float64 {
	return math.Log(float64(bytes)/float64(s.sizes[i])) / math.Log(float64(s.sizes[j])/float64(s.sizes[i]))
}

// between is a share of the way from size i to size j, in logarithms.
func (s *sweep) between(i, j int, share float64) uint64 {
	return toSize(float64(s.sizes[i]) * math.Pow(float64(s.sizes[j])/float64(s.sizes[i]), share))
}

// reach extends a range of measured sizes.
func (s *sweep) reach(r rules.Range) rules.Range {
	return rules.Range{Min: min(toSize(math.Ceil(float64(r.Min)/s.Extend)), r.Min), Max: max(toSize(float64(r.Max)*s.Extend), r.Max)}
}

func toSize(f float64) uint64 {
	if f >= math.MaxUint64 {
		return rules.NoLimit
	}
	return uint64(f)
}

// crossing is the size between i and j where a stops being ahead of b by lead.
// If the curves do not tell, as in a tie, it is the geometric middle.
func (s *sweep) crossing(a, b *curve, lead float64, i, j int) uint64 {
	ahead := func(at int) float64 {
		costA, okA := s.costAt(a, s.sizes[at])
		costB, okB := s.costAt(b, s.sizes[at])
		if !okA || !okB {
			return math.NaN()
		}
		return costB - costA - lead
	}
	share := 0.5
	if here, there := ahead(i), ahead(j); here >= 0 && there < 0 {
		share = here / (here - there)
	}
	return s.between(i, j, share)
}

func (s *sweep) indexes(r rules.Range) (from, to int) {
	from, _ = slices.BinarySearch(s.sizes, r.Min)
	to, found := slices.BinarySearch(s.sizes, r.Max)
	if found {
		to++
	}
	return from, to
}

func (s *sweep) fixedPieces(candidates []*curve) (all []piece) {
	for _, r := range s.Ranges {
		from, to := s.indexes(r)
		c := s.chooseFor(candidates, from, to)
		switch last := len(all) - 1; {
		case c == nil:
		case last >= 0 && all[last].curve == c && all[last].bytes.Max+1 == r.Min:
			all[last].bytes.Max = r.Max
		default:
			all = append(all, piece{c, r})
		}
	}
	return all
}

// withFallbacks lists the pieces within some sizes. One that NCCL may withhold
// is followed by the answer for a machine that lacks it.
func (s *sweep) withFallbacks(candidates []*curve, within rules.Range) (all []piece) {
	for _, p := range s.pieces(candidates) {
		if !p.bytes.Overlaps(within) {
			continue
		}
		p.bytes = p.bytes.Intersect(within)
		if from, to := s.indexes(p.bytes); from == to { // a sliver of a fallback, with no size to vouch for it
			continue
		}
		all = append(all, p)
		if p.MayBeWithheld() {
			rest := slices.DeleteFunc(slices.Clone(candidates), func(c *curve) bool { return withheldTogether(p.Pair, c.Pair) })
			all = append(all, s.withFallbacks(rest, p.bytes)...)
		}
	}
	return all
}

// withheldTogether reports whether whatever takes p away takes q too.
func withheldTogether(p, q nccl.Pair) bool {
	switch p.Algorithm {
	case nccl.NVLS, nccl.NVLSTree:
		return q.Algorithm == nccl.NVLS || q.Algorithm == nccl.NVLSTree
	case nccl.CollNetDirect, nccl.CollNetChain:
		return q.Algorithm == nccl.CollNetDirect || q.Algorithm == nccl.CollNetChain
	case nccl.PAT:
		return q.Algorithm == nccl.PAT
	default:
		return q.Protocol == nccl.LL128
	}
}
