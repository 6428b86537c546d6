package measure

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/lists"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// MaxKinds is the most combinations of a setting, variables and options that one shape may have.
const MaxKinds = 20_000

// mostPools is how many sets of conditions are tried as the one to compare under.
const mostPools = 64

// A Comparison says which differences between runs count.
type Comparison struct {
	// Ignored names the variables and options that the user says do not matter.
	Ignored []string
	// Wanted are the variables that the rules will run under.
	Wanted nccl.Variables
}

// KeepComparable keeps one setting from being credited with another's gain. For
// each shape it keeps the runs that agree in all variables and options that they
// show, and warns of the rest. It returns the variables that those were measured under.
func (set *Set) KeepComparable(c Comparison) (map[Shape]nccl.Variables, error) {
	byShape, err := set.kindsByShape()
	if err != nil {
		return nil, err
	}
	under := map[Shape]nccl.Variables{}
	kept := map[*kind]bool{}
	for _, shape := range slices.SortedFunc(maps.Keys(byShape), Shape.Compare) {
		kinds := slices.SortedFunc(maps.Values(byShape[shape]), (*kind).compare)
		best := c.bestPool(kinds)
		for _, k := range best.members {
			kept[k] = true
		}
		under[shape] = best.variables()
		if shape.Collective.Tunable() {
			set.Warnings = slices.Concat(set.Warnings, best.warnOfOthers(shape, kinds), best.warnOfSilent(shape))
		}
	}
	set.Samples = slices.DeleteFunc(set.Samples, func(s Sample) bool {
		disqualifies := s.Wrong > 0 && s.Setting != nccl.DefaultSetting // under any conditions
		return !kept[byShape[s.Shape][s.kindKey()]] && !disqualifies
	})
	return under, nil
}

func (set *Set) kindsByShape() (map[Shape]map[kindKey]*kind, error) {
	byShape := map[Shape]map[kindKey]*kind{}
	for i := range set.Samples {
		s := &set.Samples[i]
		if byShape[s.Shape] == nil {
			byShape[s.Shape] = map[kindKey]*kind{}
		}
		kinds := byShape[s.Shape]
		k := kinds[s.kindKey()]
		if k == nil {
			k = newKind(s.kindKey())
			kinds[k.kindKey] = k
		}
		k.samples++
		k.runs[s.Run] = true
		if len(kinds) > MaxKinds {
			return nil, diag.Problem{
				Cause: fmt.Sprintf("%s has more than the limit of %d combinations of setting, variables and options",
					s.Shape, MaxKinds),
				Cure: "give the runs of one set of variables at a time",
			}
		}
	}
	return byShape, nil
}

// factorsOf lists those that some kind has set, and that count.
func (c Comparison) factorsOf(kinds []*kind) []factor {
	found := map[factor]bool{}
	for _, k := range kinds {
		for _, v := range k.variables {
			found[factor{v.Name, false}] = true
		}
		for _, v := range k.options {
			found[factor{v.Name, true}] = true
		}
	}
	maps.DeleteFunc(found, func(f factor, _ bool) bool {
		return slices.Contains(c.Ignored, f.name) || nccl.LeavesSpeedAlone(f.name)
	})
	return slices.SortedFunc(maps.Keys(found), func(a, b factor) int { return strings.Compare(a.name, b.name) })
}

// bestPool grows a pool from each kind of the default's, since a gain is measured against that.
func (c Comparison) bestPool(kinds []*kind) (best *pool) {
	factors := c.factorsOf(kinds)
	seeds := slices.DeleteFunc(slices.Clone(kinds), func(k *kind) bool { return k.setting != nccl.DefaultSetting })
	if len(seeds) == 0 {
		seeds = slices.Clone(kinds)
	}
	slices.SortStableFunc(seeds, func(a, b *kind) int { return b.samples - a.samples })
	for _, seed := range lists.First(seeds, mostPools) {
		p := &pool{factors: factors, agreed: map[factor]nccl.Variable{}}
		p.admit(seed)
		for _, k := range kinds {
			if k != seed && p.agreesWith(k) {
				p.admit(k)
			}
		}
		if best == nil || slices.Compare(p.merits(c.Wanted), best.merits(c.Wanted)) > 0 {
			best = p
		}
	}
	return best
}

// A pool is kinds that can be compared.
type pool struct {
	factors []factor
	members []*kind
	// agreed has the state of each factor that some member shows.
	agreed map[factor]nccl.Variable
}

func (p *pool) admit(k *kind) {
	p.members = append(p.members, k)
	for _, f := range p.factors {
		_, isAgreed := p.agreed[f]
		if state, isKnown := k.state(f); isKnown && !isAgreed {
			p.agreed[f] = state
		}
	}
}

func (p *pool) differsIn(k *kind, f factor) bool {
	agreed, isAgreed := p.agreed[f]
	state, isKnown := k.state(f)
	return isAgreed && isKnown && !f.alike(agreed, state)
}

func (p *pool) agreesWith(k *kind) bool {
	return !slices.ContainsFunc(p.factors, func(f factor) bool { return p.differsIn(k, f) })
}

// merits rank pools: by whether they compare anything, and then by wanted variables, settings and samples.
func (p *pool) merits(wanted nccl.Variables) []int {
	settings := map[nccl.Setting]bool{}
	samples := 0
	for _, k := range p.members {
		settings[k.setting] = true
		samples += k.samples
	}
	held := 0
	for _, v := range wanted {
		if p.agreed[factor{name: v.Name}] == v {
			held++
		}
	}
	return []int{min(len(settings), 2), held, len(settings), samples}
}

// variables are those that were set or removed, and that a job could be given: not the names of a site's devices.
func (p *pool) variables() (all nccl.Variables) {
	for _, f := range p.factors {
		if v := p.agreed[f]; !f.isOption && rules.CheckVariable(v) == nil && !nccl.DescribesNode(v.Name) {
			all = append(all, v)
		}
	}
	return all
}

// warnOfOthers gives a warning for each way in which kinds differ from the pool.
func (p *pool) warnOfOthers(shape Shape, kinds []*kind) []diag.Problem {
	byDifference := map[diag.Problem][]*kind{}
	var differences []diag.Problem
	for _, k := range kinds {
		if p.agreesWith(k) {
			continue
		}
		difference := p.difference(k)
		if byDifference[difference] == nil {
			differences = append(differences, difference)
		}
		byDifference[difference] = append(byDifference[difference], k)
	}
	for i, difference := range differences {
		runs := describeRuns(byDifference[difference])
		differences[i].Cause = fmt.Sprintf("%s: skipped %s, %s", shape, runs, difference.Cause)
	}
	const most = 5
	return diag.Limit(differences, most, "for runs under other variables or options")
}

func (p *pool) difference(k *kind) diag.Problem {
	var names, theirs, ours []string
	for _, f := range p.factors {
		if p.differsIn(k, f) {
			state, _ := k.state(f)
			names = append(names, f.name)
			theirs = append(theirs, f.describe(state))
			ours = append(ours, f.describe(p.agreed[f]))
		}
	}
	const most = 8
	return diag.Problem{
		Cause: fmt.Sprintf("measured with %s where the runs that are kept have %s",
			diag.Some(theirs, most), diag.Some(ours, most)),
		Cure: "measure every setting alike, or give --ignore " + strings.Join(lists.First(names, most), ",") +
			" if that changes no time",
	}
}

// warnOfSilent is for members whose logs do not tell whether they had a variable that others show.
func (p *pool) warnOfSilent(shape Shape) []diag.Problem {
	var silent []*kind
	var shown []string
	for _, k := range p.members {
		unknown := slices.DeleteFunc(slices.Clone(p.factors), func(f factor) bool {
			return p.agreed[f].Name == "" || !k.isSilentOn(f)
		})
		for _, f := range unknown {
			shown = union(shown, p.agreed[f].String())
		}
		if len(unknown) > 0 {
			silent = append(silent, k)
		}
	}
	if len(silent) == 0 {
		return nil
	}
	const most = 8
	return []diag.Problem{{
		Cause: fmt.Sprintf("%s: a gain may be that of %s, which the logs show for some runs and not for %s",
			shape, diag.Some(shown, most), describeRuns(silent)),
		Cure: "see that every setting had the same variables; NCCL_DEBUG=INFO shows them",
	}}
}

// describeRuns reads "3 runs of tree (a.log, b.log and 1 more)".
func describeRuns(kinds []*kind) string {
	var settings, runs []string
	count := 0
	for _, k := range kinds {
		settings = append(settings, k.setting.String())
		runs = slices.AppendSeq(runs, maps.Keys(k.runs))
		count += len(k.runs)
	}
	const most = 2
	return fmt.Sprintf("%s of %s (%s)", diag.Count(count, "run"),
		diag.Some(union(settings), most+1), diag.Some(union(runs), most))
}
