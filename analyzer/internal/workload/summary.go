package workload

import (
	"cmp"
	"slices"

	"github.com/nccltune/nccltune/internal/nccl"
)

// The machine behind a Rough time.
const (
	nominalLatencyMicros = 20
	nominalBusGBps       = 50
)

func (l *ledger) groups() []Group {
	groups := []Group{}
	for _, a := range l.accounts() {
		if g := a.group(); len(g.Sizes) > 0 {
			groups = append(groups, g)
		}
	}
	slices.SortStableFunc(groups, func(a, b Group) int { return cmp.Compare(b.Micros, a.Micros) })
	return groups
}

func (a *account) group() Group {
	g := Group{Key: a.key, Offered: a.offered.pairs()}
	entries := a.sorted()
	wasAsked := slices.ContainsFunc(entries, func(e *entry) bool { return e.rows[asked] > 0 })
	partsBelow := false // a smaller size ran that the tuner was never shown
	ranBelow := 0.0     // in bytes, which no sum of parts can exceed
	for _, e := range entries {
		s := a.size(e)
		ran := e.rows[completed] > 0 || e.rows[logged] > 0 || e.rows[selected] > 0
		switch {
		case s.Calls == 0:
		case partsBelow && !ran && float64(e.bytes) <= ranBelow:
			g.Merged = append(g.Merged, s)
		default:
			g.Sizes = append(g.Sizes, s)
			g.add(s.Traffic)
		}
		if ran {
			ranBelow += s.TotalBytes
		}
		partsBelow = partsBelow || wasAsked && ran && e.rows[asked] == 0
	}
	return g
}

func (a *account) size(e *entry) Size {
	s := Size{Bytes: e.bytes, Settings: e.settings()}
	const usualRanks = 8
	busBytes := float64(e.bytes) * a.key.Collective.BusFactor(cmp.Or(a.key.Ranks, usualRanks))
	var each float64
	switch {
	case e.measured.n > 0:
		each, s.Basis = e.measured.value(), Measured
		s.BusGBps = busBytes / each / 1e3
	case e.predicted.n > 0:
		each, s.Basis = e.predicted.value(), Predicted
	default:
		each, s.Basis = nominalLatencyMicros+busBytes/nominalBusGBps/1e3, Rough
	}
	s.Calls = a.calls(e)
	s.TotalBytes, s.Micros = float64(s.Calls)*float64(e.bytes), float64(s.Calls)*each
	return s
}

func (e *entry) settings() (uses []Use) {
	known := *e
	if len(e.ran) == 0 {
		for _, d := range e.decisions {
			known.run(d.outcome, d.rows, 0)
		}
	}
	var all uint64
	for _, x := range known.ran {
		all += x.rows
	}
	for _, x := range known.ran {
		uses = append(uses, Use{x.setting, float64(x.rows) / float64(all), x.measured.value()})
	}
	slices.SortFunc(uses, func(a, b Use) int { return cmp.Or(cmp.Compare(b.Share, a.Share), a.Compare(b.Setting)) })
	return uses
}

// totals counts a transfer once, though both a send and a receive show it.
func totals(groups []Group) (total, untunable Traffic) {
	for i, g := range groups {
		if g.Collective == nccl.Send || g.Collective == nccl.Recv {
			other := g.Key
			other.Collective = nccl.Send + nccl.Recv - g.Collective
			if slices.ContainsFunc(groups[:i], func(h Group) bool { return h.Key == other }) {
				continue
			}
		}
		if total.add(g.Traffic); !g.Tunable() {
			untunable.add(g.Traffic)
		}
	}
	return total, untunable
}
