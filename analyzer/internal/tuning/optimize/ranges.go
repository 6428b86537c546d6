package optimize

import (
	"math"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/curves"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// A piece is a candidate over a range of sizes.
type piece struct {
	*curves.Curve
	bytes rules.Range
}

// withFallbacks lists the pieces within some sizes. One that NCCL may withhold
// is followed by the answer for a machine that lacks it.
func (g *Group) withFallbacks(candidates []*curves.Curve, within rules.Range) (all []piece) {
	layOut := g.freePieces
	if len(g.options.Ranges) > 0 {
		layOut = g.fixedPieces
	}
	for _, p := range layOut(candidates) {
		if !p.bytes.Overlaps(within) {
			continue
		}
		p.bytes = p.bytes.Intersect(within)
		if from, to := g.indexes(p.bytes); from == to { // a sliver of a fallback, with no size to vouch for it
			continue
		}
		all = append(all, p)
		if p.MayBeWithheld() {
			goesToo := func(c *curves.Curve) bool { return withheldTogether(p.Pair, c.Pair) }
			all = append(all, g.withFallbacks(slices.DeleteFunc(slices.Clone(candidates), goesToo), p.bytes)...)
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

func (g *Group) fixedPieces(candidates []*curves.Curve) (all []piece) {
	for _, r := range g.options.Ranges {
		from, to := g.indexes(r)
		c := g.chooseForRange(candidates, from, to)
		switch last := len(all) - 1; {
		case c == nil:
		case last >= 0 && all[last].Curve == c && all[last].bytes.Max+1 == r.Min:
			all[last].bytes.Max = r.Max
		default:
			all = append(all, piece{c, r})
		}
	}
	return all
}

// freePieces puts the boundaries where the curves say.
func (g *Group) freePieces(candidates []*curves.Curve) (all []piece) {
	chosen := g.chooseBySize(candidates)
	for i, c := range chosen {
		if c == nil {
			continue
		}
		if i == 0 || chosen[i-1] != c || !g.Bridges(i-1, i) {
			all = append(all, piece{c, rules.Range{Min: g.boundary(chosen, i, i-1)}})
		}
		own := &all[len(all)-1].bytes
		if i > 0 && chosen[i-1] != c && chosen[i-1] != nil {
			// Where both could serve, the boundary is where their curves cross.
			if before := &all[len(all)-2].bytes; before.Max >= own.Min {
				before.Max = min(max(g.crossing(chosen[i-1], c, 0, i-1, i), own.Min-1), before.Max)
				own.Min = before.Max + 1
			}
		}
		if i+1 == len(chosen) || chosen[i+1] != c || !g.Bridges(i, i+1) {
			own.Max = g.boundary(chosen, i, i+1)
		}
	}
	return all
}

// boundary is how far the candidate chosen at size i may serve towards the
// neighbouring size next, which it never includes.
func (g *Group) boundary(chosen []*curves.Curve, i, next int) uint64 {
	reach := g.extend(rules.Range{Min: g.Sizes[i], Max: g.Sizes[i]})
	if next < 0 {
		return reach.Min
	}
	if next == len(g.Sizes) {
		return reach.Max
	}
	c := chosen[i]
	_, stillWins := g.eligibleCost(c, next)
	_, measured := g.CostAt(c, g.Sizes[next])
	_, defaultMeasured := g.CostAt(g.Default, g.Sizes[next])
	var bound uint64
	switch {
	case !g.Bridges(min(i, next), max(i, next)):
		bound = clamp(g.Sizes[next], reach)
	case stillWins || g.Default == nil && chosen[next] != nil: // with no default, a gap is no safer than a guess
		bound = g.Sizes[next]
	case measured && (defaultMeasured || g.Default == nil):
		bound = g.crossing(c, g.Default, g.options.LeastAdvantage(), i, next)
		if sooner, ok := g.overtaken(c, i, next); ok && (sooner < bound) == (next > i) {
			bound = sooner
		}
	case g.defaultChanges(i, next): // the default may jump, and nothing says how this one fares
		bound = g.Sizes[i]
	default:
		bound = clamp(g.between(i, next, 0.5), reach)
	}
	if next > i {
		return clamp(bound, rules.Range{Min: g.Sizes[i], Max: g.Sizes[next] - 1})
	}
	return clamp(bound, rules.Range{Min: g.Sizes[next] + 1, Max: g.Sizes[i]})
}

func clamp(bytes uint64, r rules.Range) uint64 { return min(max(bytes, r.Min), r.Max) }

func (g *Group) defaultChanges(i, j int) bool {
	here := g.Info[i].DefaultRan
	there := g.Info[j].DefaultRan
	return here.Exact() && there.Exact() && here != there
}

// overtaken is for where NCCL changes its own pair between sizes i and j. The
// default's curve then jumps, anywhere in between, to that of the new pair, so
// a candidate is safe only while it is ahead of that one too.
func (g *Group) overtaken(c *curves.Curve, i, j int) (size uint64, ok bool) {
	rival := g.Curve(nccl.Setting{Pair: g.Info[j].DefaultRan})
	leadHere, known := g.lead(c, rival, i)
	leadThere, _ := g.lead(c, g.Default, j)
	if !g.defaultChanges(i, j) || !known || leadThere >= 0 {
		return 0, false
	}
	leadHere = max(leadHere, 0)
	return g.between(i, j, leadHere/(leadHere-leadThere)), true
}

// lead is how much less a costs than b at size i.
func (g *Group) lead(a, b *curves.Curve, i int) (lead float64, known bool) {
	costA, knownA := g.CostAt(a, g.Sizes[i])
	costB, knownB := g.CostAt(b, g.Sizes[i])
	return costB - costA, knownA && knownB
}

// crossing is the size between i and j where a's lead over b falls to least.
// If the curves do not tell, as in a tie, it is the geometric middle.
func (g *Group) crossing(a, b *curves.Curve, least float64, i, j int) uint64 {
	here, knownHere := g.lead(a, b, i)
	there, knownThere := g.lead(a, b, j)
	here -= least
	there -= least
	if knownHere && knownThere && here >= 0 && there < 0 {
		return g.between(i, j, here/(here-there))
	}
	return g.between(i, j, 0.5)
}

// between is a share of the way from size i to size j, in logarithms.
func (g *Group) between(i, j int, share float64) uint64 {
	from := float64(g.Sizes[i])
	return ToSize(from * math.Pow(float64(g.Sizes[j])/from, share))
}

// extend is how far a rule may reach from some measured sizes.
func (g *Group) extend(r rules.Range) rules.Range {
	factor := g.options.Extend
	return r.Span(rules.Range{Min: ToSize(math.Ceil(float64(r.Min) / factor)), Max: ToSize(float64(r.Max) * factor)})
}

// ToSize rounds down, and gives rules.NoLimit for what is too large.
func ToSize(bytes float64) uint64 {
	if bytes >= math.MaxUint64 {
		return rules.NoLimit
	}
	return uint64(bytes)
}

// indexes bounds the measured sizes that lie in a range.
func (g *Group) indexes(r rules.Range) (from, to int) {
	from, _ = slices.BinarySearch(g.Sizes, r.Min)
	to, found := slices.BinarySearch(g.Sizes, r.Max)
	if found {
		to++
	}
	return from, to
}
