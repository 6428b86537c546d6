package machine

import (
	"slices"

	"github.com/nccltune/nccltune/internal/nccl"
)

// A Selector picks operations. What it leaves out does not matter.
type Selector struct {
	Collective *nccl.Collective `toml:"collective"`
	Pair       *pair            `toml:"pair"`
	MinBytes   Size             `toml:"min_bytes"`
	MaxBytes   *Size            `toml:"max_bytes"`
	Node       string           `toml:"node"`
	Link       []string         `toml:"link"`
}

type pair struct{ nccl.Pair }

func (p *pair) UnmarshalText(text []byte) (err error) {
	p.Pair, err = nccl.ParsePair(string(text))
	return err
}

func (s Selector) selects(o Operation) bool {
	crossesLink := func(h Hop) bool {
		return slices.Equal(s.Link, []string{h.From, h.To}) || slices.Equal(s.Link, []string{h.To, h.From})
	}
	switch {
	case s.Collective != nil && *s.Collective != o.Collective:
		return false
	case s.Pair != nil && !s.Pair.Covers(o.Pair):
		return false
	case o.Bytes < uint64(s.MinBytes), s.MaxBytes != nil && o.Bytes > uint64(*s.MaxBytes):
		return false
	case s.Node != "" && !slices.Contains(o.Hosts, s.Node):
		return false
	}
	return s.Link == nil || slices.ContainsFunc(o.Hops, crossesLink)
}

func (s Selector) isInvalid() bool { return s.Link != nil && len(s.Link) != 2 }

// A Slowdown multiplies the duration of the operations that it selects.
type Slowdown struct {
	Selector
	Times float64 `toml:"times"`
}

func (s Slowdown) isInvalid() bool { return !(s.Times > 0) || s.Selector.isInvalid() }

func (m *Machine) slowdown(o Operation) float64 {
	times := 1.0
	for _, s := range m.Slowdowns {
		if s.selects(o) {
			times *= s.Times
		}
	}
	return times
}

// An Effect is what a fault does. The empty one is none.
type Effect string

// The effects.
const (
	Hang    Effect = "hang"
	Crash   Effect = "crash"
	Corrupt Effect = "corrupt"
)

// A Fault befalls the operations that it selects.
type Fault struct {
	Selector
	Effect Effect `toml:"effect"`
	// AtStart has it befall every process of its node as that starts CUDA, and no operation.
	AtStart bool `toml:"at_start"`
}

func (f Fault) isInvalid() bool {
	if f.AtStart && (f.Node == "" || f.Effect == Corrupt) {
		return true
	}
	return !slices.Contains([]Effect{Hang, Crash, Corrupt}, f.Effect) || f.Selector.isInvalid()
}

// Effect returns that of the first fault that selects the operation.
func (m *Machine) Effect(o Operation) Effect {
	for _, f := range m.Faults {
		if !f.AtStart && f.selects(o) {
			return f.Effect
		}
	}
	return ""
}
