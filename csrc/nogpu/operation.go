package nogpu

import (
	"errors"
	"math"

	"golang.org/x/sys/unix"

	"github.com/nccltune/nccltune/csrc/nogpu/kernel"
	"github.com/nccltune/nccltune/csrc/nogpu/machine"
	"github.com/nccltune/nccltune/internal/nccl"
)

// hold carries out a meeting that all its ranks have reached. One that hangs or crashes is never done.
func (c *cluster) hold(m *meeting) error {
	operation, err := c.describe(m)
	if err != nil {
		return m.unlessAbandoned(err)
	}
	effect := c.machine.Effect(operation)
	switch effect {
	case machine.Hang:
		return nil
	case machine.Crash:
		return m.unlessAbandoned(unix.Kill(m.parties[0].kernel.PID, unix.SIGSEGV))
	}
	if err := m.moveData(effect == machine.Corrupt); err != nil {
		return m.unlessAbandoned(err)
	}
	us, medium := c.machine.Duration(operation)
	m.medium = medium
	m.durationNS = uint64(math.Round(1e3 * us * m.noise))
	for _, p := range m.parties {
		m.startNS = max(m.startNS, p.kernel.startNS)
	}
	close(m.done)
	return nil
}

// unlessAbandoned drops an error if a rank has ended or aborted, and taken its memory along.
// The others then wait for it, as on GPUs.
func (m *meeting) unlessAbandoned(err error) error {
	if m.abandoned() || errors.Is(err, unix.ESRCH) {
		return nil
	}
	return err
}

func (m *meeting) abandoned() bool {
	for _, p := range m.parties {
		aborted, err := p.kernel.Aborted()
		if aborted || err != nil {
			return true
		}
	}
	return false
}

// describe tells the machine what NCCL set up for a meeting.
func (c *cluster) describe(m *meeting) (machine.Operation, error) {
	first := m.parties[0]
	o := machine.Operation{
		Collective: first.operation.Collective,
		Setting:    nccl.Setting{Pair: first.operation.Pair, Channels: first.operation.ChannelCount()},
		Bytes:      first.operation.Bytes,
		Nodes:      first.kernel.Nodes,
		Share:      first.share(),
	}
	hosts := map[int]string{}
	for _, p := range m.parties {
		o.Hosts = append(o.Hosts, p.kernel.Host)
		hosts[p.kernel.Rank] = p.kernel.Host
	}
	for _, p := range m.parties {
		hops, err := p.kernel.Hops(p.operation)
		if err != nil {
			return o, err
		}
		for _, hop := range hops {
			o.Hops = append(o.Hops, machine.Hop{From: p.kernel.Host, To: hosts[hop.Peer], Medium: c.medium(hop.Transport)})
		}
	}
	if first.operation.IsTransfer() {
		o.Nodes = min(o.Nodes, len(m.parties))
	}
	if len(o.Hops) == 0 {
		o.Hops = c.allHops(o)
	}
	return o, nil
}

// share is the part of its kernel's collective channels that an operation has.
func (p party) share() float64 {
	all := kernel.Signature{}
	for _, o := range p.kernel.Operations {
		if !o.IsTransfer() {
			all.ChannelMask |= o.ChannelMask
		}
	}
	if p.operation.IsTransfer() {
		return 1
	}
	return float64(p.operation.ChannelCount()) / float64(all.ChannelCount())
}

func (c *cluster) medium(t kernel.Transport) machine.Medium {
	switch t {
	case kernel.SharedMemory:
		return machine.SharedMemory
	case kernel.Network:
		return machine.Network
	case kernel.NetworkThroughHost:
		return machine.NetworkThroughHost
	case kernel.Socket:
		return machine.Socket
	default:
		return c.machine.PeerToPeer()
	}
}

// allHops stands for the connections of NVLS and PAT, and of a send to oneself: every host to every other.
func (c *cluster) allHops(o machine.Operation) []machine.Hop {
	var hops []machine.Hop
	for _, from := range o.Hosts {
		for _, to := range o.Hosts {
			medium := c.machine.PeerToPeer()
			if from != to && o.Nodes > 1 {
				medium = machine.Network
			}
			hops = append(hops, machine.Hop{From: from, To: to, Medium: medium})
		}
	}
	return hops
}
