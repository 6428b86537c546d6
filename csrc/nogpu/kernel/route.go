package kernel

import (
	"bytes"

	"github.com/nccltune/nccltune/internal/nccl"
)

// A Transport is how NCCL connected two ranks.
type Transport int

// The transports. Network has GPUDirect RDMA.
const (
	PeerToPeer Transport = iota
	SharedMemory
	Network
	NetworkThroughHost
	Socket
)

// A Hop is a connection that a rank sends on.
type Hop struct {
	Peer      int
	Transport Transport
}

// NCCL has two connections to each peer on a channel.
const (
	forCollectives = 0
	forTransfers   = 1
)

// Hops lists the connections that NCCL set up for this rank's part in an operation, one for each channel.
// It is empty for an algorithm that follows neither the ring nor the tree.
func (l *Launch) Hops(o *Operation) ([]Hop, error) {
	w := &walker{Process: l.Process}
	if o.Collective == nccl.Send && o.Peer != l.Rank {
		hop := w.hop(l, o.firstChannel, o.Peer, forTransfers)
		return []Hop{hop}, w.err
	}
	if o.Algorithm != nccl.Ring && o.Algorithm != nccl.Tree {
		return nil, nil
	}
	var hops []Hop
	for _, channel := range ChannelsOf(o.ChannelMask) {
		if hop := w.neighbour(l, hopKey{channel, o.Algorithm}); hop.Peer >= 0 {
			hops = append(hops, hop)
		}
	}
	return hops, w.err
}

type hopKey struct {
	channel   int
	algorithm nccl.Algorithm
}

// neighbour is the next rank of a ring, or the parent in a tree. The root's is -1.
func (w *walker) neighbour(l *Launch, key hopKey) Hop {
	if known, found := l.known.hops.Load(key); found {
		return known.(Hop)
	}
	host := &w.layout.host
	place := host.ringNext
	if key.algorithm == nccl.Tree {
		place = host.treeUp
	}
	hop := Hop{Peer: w.getInt(at(l.hostComm, host.channels, key.channel), place)}
	if hop.Peer >= 0 {
		hop = w.hop(l, key.channel, hop.Peer, forCollectives)
	}
	l.known.hops.Store(key, hop)
	return hop
}

func (w *walker) hop(l *Launch, channel, peer, connection int) Hop {
	const pointerBytes = 8
	const directNIC = 0x04
	host := &w.layout.host
	peers := w.get(at(l.hostComm, host.channels, channel), host.peers)
	connector := at(w.number(peers+uint64(peer)*pointerBytes, pointerBytes), host.sends, connection)
	transport := w.layout.transports[w.get(connector, host.transport)-w.library]
	if transport == Network && w.get(connector, host.flags)&directNIC == 0 {
		transport = NetworkThroughHost
	}
	if transport == NetworkThroughHost && w.usesSockets(l) {
		transport = Socket
	}
	return Hop{peer, transport}
}

func (w *walker) usesSockets(l *Launch) bool {
	name := []byte("Socket\x00")
	network := w.get(l.hostComm, w.layout.host.network)
	return bytes.Equal(name, w.bytes(w.get(network, w.layout.host.networkName), uint64(len(name))))
}
