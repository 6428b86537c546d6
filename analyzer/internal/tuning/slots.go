package tuning

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// A slot is one size of one shape, and the settings that compete for it. A
// rule can be for one size, so a launch tries a different arm in every slot.
type slot struct {
	place
	sizes   rules.Range // what a rule for it covers
	offered []nccl.Pair
	arms    []*arm // the default first
}

type arm struct {
	nccl.Setting
	parent *arm // the same pair with other channels
	// ran is what an observed launch showed; the default setting until then.
	ran       nccl.Setting
	confirmed bool
	out       bool
	expanded  bool

	cost, err float64 // in logarithms
	runs      int
}

func (sl *slot) add(s nccl.Setting, parent *arm) {
	if !slices.ContainsFunc(sl.arms, func(a *arm) bool { return a.Setting == s }) {
		sl.arms = append(sl.arms, &arm{Setting: s, parent: parent, ran: nccl.DefaultSetting})
	}
}

// A board is the slots of one target.
type board struct {
	*search
	target target
	slots  []*slot
}

// probe learns a target's sizes, and what NCCL offers and picks for each.
func (h *search) probe(t target, phase string) (*board, error) {
	o, err := h.launch(request{target: t, phase: phase, rules: harmless, observed: true})
	if err != nil {
		return nil, err
	}
	b := &board{search: h, target: t}
	times := o.logTimes()
	for _, seen := range o.Seen {
		if _, timed := times[place{seen.Shape, seen.Bytes}]; !seen.Asked || !timed {
			continue
		}
		own := &arm{Setting: nccl.DefaultSetting, ran: whatRan(seen), confirmed: true}
		sl := &slot{place: place{seen.Shape, seen.Bytes}, sizes: rules.All, offered: seen.Offered, arms: []*arm{own}}
		if len(sl.offered) == 0 { // NCCL 2.21 does not say, and the plugin then applies only what is safe
			sl.offered = slices.DeleteFunc(seen.Collective.Pairs(), nccl.Pair.MayBeWithheld)
		}
		if last := len(b.slots) - 1; last >= 0 && b.slots[last].Shape == sl.Shape {
			b.slots[last].sizes.Max = uint64(math.Sqrt(float64(b.slots[last].bytes) * float64(sl.bytes)))
			sl.sizes.Min = b.slots[last].sizes.Max + 1
		}
		b.slots = append(b.slots, sl)
	}
	if len(b.slots) == 0 {
		return nil, diag.Problem{File: h.log(o), Cause: "the tuner was not asked about any size that ran", Cure: "symmetric memory and grouped calls cannot be tuned this way"}
	}
	if t.job {
		b.keep(o, b.fill(assignment{}))
	}
	return b, nil
}

// whatRan falls back on the tuner's own word where NCCL gives none.
func whatRan(seen measure.Observation) nccl.Setting {
	if seen.Ran.Exact() {
		return seen.Ran
	}
	if seen.Applied.Exact() {
		return seen.Applied
	}
	return nccl.Setting{Pair: seen.Own}
}

// An assignment is the arm that each slot tries in one launch.
type assignment map[*slot]*arm

// fill gives the default to the slots that have nothing to try.
func (b *board) fill(a assignment) assignment {
	for _, sl := range b.slots {
		a[sl] = cmp.Or(a[sl], sl.arms[0])
	}
	return a
}

func (b *board) request(a assignment, phase string, observed bool) request {
	r := request{target: b.target, phase: phase, observed: observed || b.target.job}
	span := rules.Range{Min: rules.NoLimit}
	for _, sl := range b.slots {
		if a[sl] == nil {
			continue
		}
		span = span.Span(rules.Range{Min: sl.bytes, Max: sl.bytes})
		if a[sl].Setting != nccl.DefaultSetting {
			r.rules = append(r.rules, rules.Rule{Conditions: sl.Over(sl.sizes), Setting: a[sl].Setting})
			r.shared = r.shared || a[sl].Setting != r.rules[0].Setting
		}
	}
	r.target = r.over(span.Min, span.Max)
	return r
}

// try launches an assignment: observed, to confirm its arms, or timed. A job is both.
func (b *board) try(a assignment, phase string, observed bool) error {
	r := b.request(a, phase, observed)
	o, err := b.launch(r)
	switch {
	case err != nil:
		return err
	case o.Failure != "":
		return b.blame(a, o)
	}
	if r.observed {
		b.confirm(o, a)
	}
	if !observed || r.job {
		b.keep(o, b.fill(a))
	}
	return nil
}

// confirm retires the arms that did not run as asked, or ran what another does.
func (b *board) confirm(o outcome, a assignment) {
	seen := map[place]measure.Observation{}
	for _, s := range o.Seen {
		seen[place{s.Shape, s.Bytes}] = s
	}
	for _, sl := range b.slots {
		tried := a[sl]
		if tried == nil || tried.confirmed {
			continue
		}
		s, found := seen[sl.place]
		tried.confirmed, tried.ran = true, whatRan(s)
		if !found || s.Applied != tried.Setting || tried.ran.Pair != tried.Pair {
			tried.out = true
			b.reject(sl.Shape, tried.Setting, fmt.Sprintf("at %s, NCCL did not run it when asked to", nccl.FormatSize(sl.bytes)), false)
			continue
		}
		if tried.ran.Channels == 0 {
			tried.ran.Channels = tried.Channels
		}
		tried.out = slices.ContainsFunc(sl.arms, func(other *arm) bool {
			return other != tried && other.confirmed && !other.out && other.ran == tried.ran
		})
	}
}

func (b *board) keep(o outcome, a assignment) {
	arms := map[place]*arm{}
	for sl, tried := range a {
		arms[sl.place] = tried
	}
	for _, t := range o.Timings {
		if tried := arms[t.place()]; tried != nil && !tried.out {
			b.samples = append(b.samples, o.sample(t, tried.Setting, tried.ran))
		}
	}
}

// blame finds the setting that made a launch fail, and bans it. Wrong results
// name their size; for a crash or a hang, each suspect runs alone.
func (b *board) blame(a assignment, o outcome) error {
	suspects := map[nccl.Setting]assignment{}
	for sl, tried := range a {
		isWrong := slices.ContainsFunc(o.Timings, func(t timing) bool { return t.place() == sl.place && t.Wrong > 0 })
		if tried.Setting != nccl.DefaultSetting && (isWrong || !o.isWrong()) {
			if suspects[tried.Setting] == nil {
				suspects[tried.Setting] = assignment{}
			}
			suspects[tried.Setting][sl] = tried
		}
	}
	if len(suspects) == 0 {
		b.Warn(diag.Problem{File: b.log(o), Cause: "a launch " + o.Failure + " under NCCL's own choice, though not again", Cure: "check the machine before you trust it"})
	}
	for _, setting := range slices.SortedFunc(maps.Keys(suspects), nccl.Setting.Compare) {
		if len(suspects) > 1 {
			if err := b.try(suspects[setting], "finding what failed", true); err != nil {
				return err
			}
			continue
		}
		for _, sl := range b.slots {
			if suspects[setting][sl] != nil {
				b.reject(sl.Shape, setting, fmt.Sprintf("its launch %s: see %s", o.Failure, b.log(o)), true)
			}
		}
	}
	for _, sl := range b.slots {
		b.retireBanned(sl)
	}
	return nil
}

func (b *board) retireBanned(sl *slot) {
	for _, a := range sl.arms {
		a.out = a.out || b.isBanned(sl.Shape, a.Setting)
	}
}
