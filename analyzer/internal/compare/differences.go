package compare

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/lists"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// A Difference is something other than a time in which the sides differ.
type Difference struct {
	// What is release, hardware, hosts, variable, option, network, tuner, rules, rule, ran, or a Trait.
	What string
	// Name is the variable, or the sizes that it is about.
	Name string
	// Old and New are empty for a side that does not say.
	Old, New string
}

func setupDifferences(old, now Setup) (all []Difference, unstated []string) {
	add := func(what string, before, after []string) {
		if len(before)+len(after) == 0 {
			unstated = append(unstated, what)
		} else if !slices.Equal(before, after) {
			all = append(all, Difference{What: what, Old: describeList(before, after), New: describeList(after, before)})
		}
	}
	add("release", old.Releases, now.Releases)
	add("hardware", old.Hardware, now.Hardware)
	add("hosts", old.Hosts, now.Hosts)
	all = append(all, valueDifferences("variable", old.variables(), now.variables())...)
	if !old.ShowsVariables && !now.ShowsVariables && len(old.Variables)+len(now.Variables) == 0 {
		unstated = append(unstated, "variables")
	}
	if len(old.Options) > 0 && len(now.Options) > 0 {
		all = append(all, valueDifferences("option", values{old.Options, "default"}, values{now.Options, "default"})...)
	}
	if len(old.Networks) > 0 && len(now.Networks) > 0 {
		add("network", old.Networks, now.Networks)
	}
	if len(old.Tuners) > 0 && len(now.Tuners) > 0 {
		add("tuner", old.Tuners, now.Tuners)
	}
	add("rules", old.Digests, now.Digests)
	return all, unstated
}

// describeList names a short list whole. Of a long one it names first what the other lacks.
func describeList(list, other []string) string {
	const most = 8
	if len(list) <= most {
		return strings.Join(list, ", ")
	}
	var own, shared []string
	for _, item := range list {
		if _, found := slices.BinarySearch(other, item); found {
			shared = append(shared, item)
		} else {
			own = append(own, item)
		}
	}
	switch inCommon := strconv.Itoa(len(shared)) + " in common"; {
	case len(shared) == 0:
		return diag.Some(own, most)
	case len(own) == 0:
		return inCommon
	default:
		return diag.Some(own, most) + ", and " + inCommon
	}
}

// values are those of some names, and what to say of any other name.
type values struct {
	byName map[string][]string
	absent string
}

func (s Setup) variables() values {
	if s.ShowsVariables {
		return values{s.Variables, nccl.UnsetWord}
	}
	return values{byName: s.Variables}
}

func (v values) of(name string) string { return cmp.Or(strings.Join(v.byName[name], " or "), v.absent) }

func valueDifferences(what string, old, now values) (all []Difference) {
	names := slices.AppendSeq(slices.Collect(maps.Keys(old.byName)), maps.Keys(now.byName))
	for _, name := range lists.Distinct(names) {
		if d := (Difference{what, name, old.of(name), now.of(name)}); d.Old != d.New {
			all = append(all, d)
		}
	}
	return all
}

// ruleDifferences needs to know the rules of both sides.
func ruleDifferences(old, now Setup) (all []Difference) {
	for _, s := range []Setup{old, now} {
		if len(s.Rules) == 0 && !slices.Equal(s.Digests, []string{None}) {
			return nil
		}
	}
	var conditions []rules.Conditions
	for _, r := range slices.Concat(old.Rules, now.Rules) {
		if !slices.Contains(conditions, r.Conditions) {
			conditions = append(conditions, r.Conditions)
		}
	}
	slices.SortStableFunc(conditions, func(a, b rules.Conditions) int {
		return cmp.Or(cmp.Compare(a.Collective.String(), b.Collective.String()), cmp.Compare(a.Ranks.Min, b.Ranks.Min),
			cmp.Compare(a.Nodes.Min, b.Nodes.Min), cmp.Compare(a.Bytes.Min, b.Bytes.Min))
	})
	for _, c := range conditions {
		name := c.Collective.String() + ", " + c.Shape() + ", " + c.Bytes.Sizes()
		if d := (Difference{"rule", name, old.settingsFor(c), now.settingsFor(c)}); d.Old != d.New {
			all = append(all, d)
		}
	}
	return all
}

func (s Setup) settingsFor(c rules.Conditions) string {
	var settings []string
	for _, r := range s.Rules {
		if r.Conditions == c {
			settings = append(settings, r.Setting.String())
		}
	}
	return cmp.Or(strings.Join(settings, ", else "), None)
}

// RanDiffers reports whether the sides are known to have run different pairs or channel counts.
func (r Row) RanDiffers() bool {
	bothKnown := len(r.Old.Ran) > 0 && len(r.New.Ran) > 0
	return bothKnown && (lacksSome(r.New.Ran, r.Old.Ran) || lacksSome(r.Old.Ran, r.New.Ran))
}

// lacksSome reports whether one of the wanted settings can be none of the others.
func lacksSome(settings, wanted []nccl.Setting) bool {
	return slices.ContainsFunc(wanted, func(s nccl.Setting) bool {
		return !slices.ContainsFunc(settings, func(t nccl.Setting) bool { return mayBeEqual(s, t) })
	})
}

func mayBeEqual(s, t nccl.Setting) bool {
	samePair := s.Pair == t.Pair || !s.Exact() || !t.Exact()
	return samePair && (s.Channels == t.Channels || s.Channels == 0 || t.Channels == 0)
}

// DescribeRan is empty if that is not known.
func (m Measurement) DescribeRan() string {
	names := make([]string, len(m.Ran))
	for i, s := range m.Ran {
		names[i] = s.String()
		if s.Pair == nccl.DefaultPair {
			names[i] = diag.Count(s.Channels, "channel")
		}
	}
	return strings.Join(names, " or ")
}

// ranDifferences joins neighbouring rows with the same change.
func ranDifferences(rows []Row) (all []Difference) {
	changeOf := func(r Row) Difference {
		return Difference{What: "ran", Name: r.Series.String(), Old: r.Old.DescribeRan(), New: r.New.DescribeRan()}
	}
	for _, series := range lists.SplitBy(rows, func(r Row) Series { return r.Series }) {
		for _, alike := range lists.SplitBy(series, changeOf) {
			if !alike[0].RanDiffers() {
				continue
			}
			d := changeOf(alike[0])
			d.Name += ", " + alike[0].DescribeBytes()
			if len(alike) > 1 {
				d.Name += " to " + alike[len(alike)-1].DescribeBytes()
			}
			all = append(all, d)
		}
	}
	return all
}

// DescribeBytes reads "4 MiB", "about 4 MiB" or "unknown size".
func (s Size) DescribeBytes() string {
	switch {
	case s.Bytes == 0:
		return "unknown size"
	case s.Class:
		return "about " + nccl.FormatSize(s.Bytes)
	}
	return nccl.FormatSize(s.Bytes)
}
