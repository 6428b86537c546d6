package analysis

import (
	"cmp"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/workload"
	"github.com/nccltune/nccltune/internal/nccl"
)

// The machine behind a Rough time.
const (
	nominalLatencyMicros = 20
	nominalBusGBps       = 50
)

func (a *Analysis) groups() (groups []workload.Group) {
	hosts := a.hostsByShape()
	for _, account := range a.accounts() {
		if g := account.group(); len(g.Sizes) > 0 {
			g.Hosts = max(g.Nodes, account.hosts, hosts[g.Shape])
			groups = append(groups, g)
		}
	}
	slices.SortStableFunc(groups, func(g, h workload.Group) int { return cmp.Compare(h.Micros, g.Micros) })
	return groups
}

func (a *account) group() workload.Group {
	g := workload.Group{Key: a.key, Offered: a.offered.pairs(), Datatype: a.usualDatatype()}
	entries := a.sorted()
	wasAsked := slices.ContainsFunc(entries, func(e *entry) bool { return e.rows[asked] > 0 })
	partsBelow := false // a smaller size ran in a group, or was never shown to the tuner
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
			g.Add(s.Traffic)
		}
		if ran {
			ranBelow += s.TotalBytes
		}
		partsBelow = partsBelow || wasAsked && ran && (e.grouped || e.rows[asked] == 0)
	}
	return g
}

func (a *account) size(e *entry) workload.Size {
	s := workload.Size{Bytes: e.bytes, Settings: e.settings()}
	const usualRanks = 8
	busBytes := float64(e.bytes) * a.key.Collective.BusFactor(cmp.Or(a.key.Ranks, usualRanks))
	var each float64
	switch {
	case e.measured.n > 0:
		s.Basis = workload.Measured
		each = e.measured.value()
		s.BusGBps = busBytes / each / 1e3
	case e.predicted.n > 0:
		s.Basis = workload.Predicted
		each = e.predicted.value()
	default:
		s.Basis = workload.Rough
		each = nominalLatencyMicros + busBytes/nominalBusGBps/1e3
	}
	s.Calls = a.calls(e)
	s.TotalBytes = float64(s.Calls) * float64(e.bytes)
	s.Micros = float64(s.Calls) * each
	return s
}

func (e *entry) settings() (uses []workload.Use) {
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
		share := float64(x.rows) / float64(all)
		uses = append(uses, workload.Use{Setting: x.setting, Share: share, MeanMicros: x.measured.value()})
	}
	slices.SortFunc(uses, func(a, b workload.Use) int {
		return cmp.Or(cmp.Compare(b.Share, a.Share), a.Compare(b.Setting))
	})
	return uses
}

// totals counts a transfer once, though both a send and a receive show it.
func totals(groups []workload.Group) (total, untunable workload.Traffic) {
	for i, g := range groups {
		if g.Collective == nccl.Send || g.Collective == nccl.Recv {
			other := g.Key
			other.Collective = nccl.Send + nccl.Recv - g.Collective
			if slices.ContainsFunc(groups[:i], func(h workload.Group) bool { return h.Key == other }) {
				continue
			}
		}
		total.Add(g.Traffic)
		if !g.Tunable() {
			untunable.Add(g.Traffic)
		}
	}
	return total, untunable
}
