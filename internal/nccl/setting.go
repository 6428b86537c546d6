package nccl

import (
	"cmp"
	"fmt"
	"math/bits"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
)

// A Pair is a cell of the cost table or, with a default part, a row or column.
type Pair struct {
	Algorithm Algorithm `json:"algorithm"`
	Protocol  Protocol  `json:"protocol"`
}

// DefaultPair leaves both choices to NCCL.
var DefaultPair = Pair{DefaultAlgorithm, DefaultProtocol}

func (p Pair) String() string {
	if p == DefaultPair {
		return "default"
	}
	return p.Algorithm.String() + "/" + p.Protocol.String()
}

// ParsePair reads "tree/ll", or an algorithm or a protocol alone.
func ParsePair(text string) (p Pair, err error) {
	algorithm, protocol, both := strings.Cut(text, "/")
	if !both {
		if p.Protocol, err = ParseProtocol(text); err == nil {
			return Pair{Algorithm: DefaultAlgorithm, Protocol: p.Protocol}, nil
		}
		protocol = "default"
	}
	if p.Algorithm, err = ParseAlgorithm(algorithm); err == nil {
		p.Protocol, err = ParseProtocol(protocol)
	}
	return p, err
}

// Exact reports whether p is a single cell.
func (p Pair) Exact() bool { return p.Algorithm != DefaultAlgorithm && p.Protocol != DefaultProtocol }

// Covers reports whether every cell of q is one of p's.
func (p Pair) Covers(q Pair) bool {
	return (p.Algorithm == DefaultAlgorithm || p.Algorithm == q.Algorithm) &&
		(p.Protocol == DefaultProtocol || p.Protocol == q.Protocol)
}

// MayBeWithheld reports whether p depends on hardware or on the call's
// datatype, so that NCCL may leave it out of the cost table.
func (p Pair) MayBeWithheld() bool { return p.Protocol == LL128 || p.Algorithm > Ring }

// Pairs lists the cells that NCCL can ever offer for c.
func (c Collective) Pairs() []Pair {
	ring := []Pair{{Ring, LL}, {Ring, LL128}, {Ring, Simple}}
	switch c {
	case Broadcast, Reduce:
		return ring
	case AllGather, ReduceScatter:
		return append(ring, Pair{CollNetDirect, Simple}, Pair{NVLS, Simple}, Pair{PAT, Simple})
	case AllReduce:
		return append(append([]Pair{{Tree, LL}, {Tree, LL128}, {Tree, Simple}}, ring...),
			Pair{CollNetDirect, Simple}, Pair{CollNetChain, Simple}, Pair{NVLS, Simple}, Pair{NVLSTree, Simple})
	default:
		return nil
	}
}

// CanRun reports whether NCCL can ever offer a cell of p for c.
func (c Collective) CanRun(p Pair) bool {
	for _, q := range c.Pairs() {
		if p.Covers(q) {
			return true
		}
	}
	return false
}

// A Setting is everything a tuner can choose for a call.
type Setting struct {
	Pair
	Channels int `json:"channels"` // 0 leaves the count to NCCL
}

// DefaultSetting is NCCL left alone.
var DefaultSetting = Setting{Pair: DefaultPair}

func (s Setting) String() string {
	if s.Channels == 0 {
		return s.Pair.String()
	}
	return fmt.Sprintf("%s, %s", s.Pair, diag.Count(s.Channels, "channel"))
}

// Compare orders settings for display, the default first.
func (s Setting) Compare(t Setting) int {
	return cmp.Or(cmp.Compare(s.Algorithm, t.Algorithm),
		cmp.Compare(s.Protocol, t.Protocol), cmp.Compare(s.Channels, t.Channels))
}

// ChannelsOrGuess is the count of a setting that ran, or a usual one where NCCL does not say.
func (s Setting) ChannelsOrGuess() int { return cmp.Or(s.Channels, MaxChannels/2) }

// FewerChannels is the greatest power of two below a count of two or more.
func FewerChannels(count int) int { return 1 << (bits.Len(uint(count-1)) - 1) }
