package generate

import (
	"encoding/binary"
	"slices"

	"github.com/nccltune/nccltune/analyzer/msccl"
)

// A wiring is a set of links on which each GPU has at most one peer each way.
// Stages with the same links share it. It has one or more lanes, each a channel
// and a set of blocks, among which its transfers take turns.
type wiring struct {
	key          wiringKey
	next         []int
	lanes, turns int
	opened       map[int]*lane
}

type wiringKey struct {
	links  string
	paired bool // one block of each GPU both sends and receives
}

// localWiring stands for the blocks without peers.
var localWiring wiringKey

type lane struct {
	channel            int
	senders, receivers []*msccl.BlockRef // by GPU
}

// An allocator hands out blocks and channels.
type allocator struct {
	builder *msccl.Builder
	least   int               // lanes of any wiring with peers
	lanes   map[wiringKey]int // of those that an earlier try found to need more
	wirings map[wiringKey]*wiring
	locals  []map[int]*msccl.BlockRef // by GPU and lane
	owners  map[link]*wiring
	keys    map[*msccl.BlockRef]wiringKey // of the blocks with peers
	peers   [][]peerCount                 // by channel and GPU
}

type link struct{ from, to, channel int }

type peerCount struct{ senders, receivers int }

const maxPeersPerChannel = 32

func newAllocator(b *msccl.Builder, gpus, least int, lanes map[wiringKey]int) *allocator {
	s := &allocator{
		builder: b, least: least, lanes: lanes, wirings: map[wiringKey]*wiring{},
		owners: map[link]*wiring{}, keys: map[*msccl.BlockRef]wiringKey{},
	}
	for range gpus {
		s.locals = append(s.locals, map[int]*msccl.BlockRef{})
	}
	return s
}

func (s *allocator) lanesOf(key wiringKey) int {
	if key == localWiring {
		return max(s.lanes[key], 1)
	}
	return max(s.lanes[key], s.least)
}

func (s *allocator) wiring(next []int, paired bool) *wiring {
	links := make([]byte, 0, 2*len(next))
	for _, to := range next {
		links = binary.AppendVarint(links, int64(to))
	}
	key := wiringKey{string(links), paired}
	if s.wirings[key] == nil {
		s.wirings[key] = &wiring{key: key, next: next, lanes: s.lanesOf(key), opened: map[int]*lane{}}
	}
	return s.wirings[key]
}

func (s *allocator) local(gpu, turn int) *msccl.BlockRef {
	blocks := s.locals[gpu]
	lane := turn % s.lanesOf(localWiring)
	if blocks[lane] == nil {
		blocks[lane] = s.builder.AddBlock(gpu, msccl.None, msccl.None, 0)
	}
	return blocks[lane]
}

// link gives the blocks at the two ends of a GPU's link, for one turn.
func (s *allocator) link(w *wiring, from, turn int) (sender, receiver *msccl.BlockRef) {
	l := w.opened[turn%w.lanes]
	if l == nil {
		l = s.open(w)
		w.opened[turn%w.lanes] = l
	}
	to := w.next[from]
	if l.senders[from] == nil {
		l.senders[from] = s.builder.AddBlock(from, to, msccl.None, l.channel)
		l.receivers[to] = s.builder.AddBlock(to, msccl.None, from, l.channel)
		s.keys[l.senders[from]] = w.key
		s.keys[l.receivers[to]] = w.key
	}
	return l.senders[from], l.receivers[to]
}

// open takes the lowest channel that has room. Paired blocks are all made at
// once, as a block that names a peer needs that peer to name it.
func (s *allocator) open(w *wiring) *lane {
	gpus := len(w.next)
	l := &lane{senders: make([]*msccl.BlockRef, gpus), receivers: make([]*msccl.BlockRef, gpus)}
	for l.channel < len(s.peers) && !s.hasRoom(w, l.channel) {
		l.channel++
	}
	if l.channel == len(s.peers) {
		s.peers = append(s.peers, make([]peerCount, gpus))
	}
	previous := slices.Repeat([]int{msccl.None}, gpus)
	for from, to := range w.next {
		if to != msccl.None {
			previous[to] = from
			s.owners[link{from, to, l.channel}] = w
			s.peers[l.channel][from].senders++
			s.peers[l.channel][to].receivers++
		}
	}
	for gpu, to := range w.next {
		if w.key.paired && (to != msccl.None || previous[gpu] != msccl.None) {
			l.senders[gpu] = s.builder.AddBlock(gpu, to, previous[gpu], l.channel)
			l.receivers[gpu] = l.senders[gpu]
			s.keys[l.senders[gpu]] = w.key
		}
	}
	return l
}

func (s *allocator) hasRoom(w *wiring, channel int) bool {
	peers := s.peers[channel]
	for from, to := range w.next {
		if to == msccl.None {
			continue
		}
		isFull := max(peers[from].senders, peers[to].receivers) == maxPeersPerChannel
		if isFull || s.owners[link{from, to, channel}] != nil {
			return false
		}
	}
	return true
}

// longest gives the steps of each wiring's longest block in the built program.
func (s *allocator) longest(p *msccl.Program) map[wiringKey]int {
	longest := map[wiringKey]int{}
	for _, g := range p.GPUs {
		for _, b := range g.Blocks {
			key := localWiring
			channel := b.Channel % max(len(s.peers), 1) // that of the first instance
			if b.Send != msccl.None {
				key = s.owners[link{g.ID, b.Send, channel}].key
			} else if b.Recv != msccl.None {
				key = s.owners[link{b.Recv, g.ID, channel}].key
			}
			longest[key] = max(longest[key], len(b.Steps))
		}
	}
	return longest
}

// widen gives more lanes to the wirings whose blocks are too long, and reports
// whether another try is worth while.
func (s *allocator) widen(longest map[wiringKey]int, mostSteps int) bool {
	for key, steps := range longest {
		if lanes := s.lanesOf(key); steps > mostSteps {
			s.lanes[key] = (lanes*steps + mostSteps - 1) / mostSteps
			if lanes > maxChannels {
				return false
			}
		}
	}
	return true
}
