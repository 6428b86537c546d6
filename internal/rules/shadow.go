package rules

import (
	"cmp"
	"slices"
	"sort"

	"github.com/nccltune/nccltune/internal/nccl"
)

// A coverage is the calls that some rules take. Rules that differ only in their
// sizes are one layer, and a rule is compared only with the layers that may cover it.
type coverage map[layerKey][]*layer

// A layerKey has Any for a number that is not one exact value.
type layerKey struct {
	collective                     nccl.Collective
	nodes, ranks, pipeOps, regBuff int
}

type layer struct {
	like            Rule // the first, for all but its sizes and channels
	isAlwaysOffered bool
	// isShield tells a shield from a rule of channels alone, whose pair is the same.
	isShield bool
	sizes    []Range // in order, and apart
	members  []member
}

type member struct {
	bytes Range
	line  int
}

func keyOf(c Conditions) layerKey {
	exact := func(r Range) int {
		if r.Min == r.Max {
			return int(r.Min)
		}
		return Any
	}
	return layerKey{c.Collective, exact(c.Nodes), exact(c.Ranks), c.PipeOps, c.RegBuff}
}

// mostLayers bounds those of one key, since a rule is compared with each of them.
const mostLayers = 1000

// add leaves a rule out, and reports that, if it would need one layer too many.
func (c coverage) add(r Rule) (added bool) {
	key := keyOf(r.Conditions)
	isShield := r.Setting == nccl.DefaultSetting
	i := slices.IndexFunc(c[key], func(l *layer) bool {
		return l.like.Nodes == r.Nodes && l.like.Ranks == r.Ranks && l.like.Pair == r.Pair && l.isShield == isShield
	})
	if i < 0 && len(c[key]) == mostLayers {
		return false
	}
	if i < 0 {
		i = len(c[key])
		c[key] = append(c[key], &layer{like: r, isShield: isShield, isAlwaysOffered: r.AlwaysOffered()})
	}
	c[key][i].add(r)
	return true
}

func (l *layer) add(r Rule) {
	l.members = append(l.members, member{r.Bytes, r.Line})
	merged := r.Bytes
	from := sort.Search(len(l.sizes), func(i int) bool { return !endsWellBefore(l.sizes[i], merged) })
	to := from
	for ; to < len(l.sizes) && !endsWellBefore(r.Bytes, l.sizes[to]); to++ {
		merged = merged.Span(l.sizes[to])
	}
	l.sizes = slices.Replace(l.sizes, from, to, merged)
}

// endsWellBefore reports whether some number lies between a and b.
func endsWellBefore(a, b Range) bool { return a.Max < b.Min && a.Max+1 < b.Min }

// shadows reports whether the rules so far between them take every call of r,
// and the line of the first. A shield before later rules still has work to do
// where NCCL_ALGO, NCCL_PROTO or fp8 rules the earlier ones out, or once they are removed.
func (c coverage) shadows(r Rule, shieldsLater bool) (line int, shadowed bool) {
	layers := c.above(r)
	if !holdAll(layers, r.Bytes) {
		return 0, false
	}
	if shieldsLater {
		layers = slices.DeleteFunc(layers, func(l *layer) bool { return !l.isShield })
		if !holdAll(layers, r.Bytes) {
			return 0, false
		}
	}
	var lines []int
	for _, l := range layers {
		if i := slices.IndexFunc(l.members, func(m member) bool { return m.bytes.Overlaps(r.Bytes) }); i >= 0 {
			lines = append(lines, l.members[i].line)
		}
	}
	return slices.Min(lines), true
}

// above lists the layers that take a call of r wherever they have its size.
func (c coverage) above(r Rule) (layers []*layer) {
	own := keyOf(r.Conditions)
	for _, nodes := range orAny(own.nodes) {
		for _, ranks := range orAny(own.ranks) {
			for _, pipeOps := range orAny(own.pipeOps) {
				for _, regBuff := range orAny(own.regBuff) {
					for _, l := range c[layerKey{own.collective, nodes, ranks, pipeOps, regBuff}] {
						if l.takes(&r) {
							layers = append(layers, l)
						}
					}
				}
			}
		}
	}
	// In this order, holdAll walks a chain of layers in one pass.
	slices.SortFunc(layers, func(a, b *layer) int { return cmp.Compare(a.sizes[0].Min, b.sizes[0].Min) })
	return layers
}

func (l *layer) takes(r *Rule) bool {
	fits := l.like.Nodes.Covers(r.Nodes) && l.like.Ranks.Covers(r.Ranks)
	return fits && (l.isAlwaysOffered || l.like.Covers(r.Pair))
}

func orAny(n int) []int {
	if n == Any {
		return []int{Any}
	}
	return []int{n, Any}
}

// holdAll reports whether the layers between them have every size of a range.
func holdAll(layers []*layer, sizes Range) bool {
	for next := sizes.Min; ; {
		before := next
		for _, l := range layers {
			i := sort.Search(len(l.sizes), func(i int) bool { return l.sizes[i].Max >= next })
			if i == len(l.sizes) || l.sizes[i].Min > next {
				continue
			}
			if l.sizes[i].Max >= sizes.Max {
				return true
			}
			next = l.sizes[i].Max + 1
		}
		if next == before {
			return false
		}
	}
}
