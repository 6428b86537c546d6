package collectives

import (
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/traces/kineto"
	"github.com/nccltune/nccltune/internal/format/textfile"
	"github.com/nccltune/nccltune/internal/nccl"
)

// A Kind is what an operation does, whichever of PyTorch's names it goes by.
type Kind uint8

// The kinds. An Operation of a send and its receive has the Kind Send.
const (
	Other Kind = iota // unnamed, or by a name that is not known here
	AllReduce
	AllGather
	ReduceScatter
	AllToAll
	Barrier
	AllToAllV
	Broadcast
	Reduce
	Gather
	Scatter
	Send
	Recv
	Batch // sends and receives in one kernel, with peers unknown
)

var kinds = [...]struct {
	name       string
	collective nccl.Collective // whose bus factor applies
}{
	Other:         {"other", nccl.SendRecv},
	AllReduce:     {"allreduce", nccl.AllReduce},
	AllGather:     {"allgather", nccl.AllGather},
	ReduceScatter: {"reducescatter", nccl.ReduceScatter},
	AllToAll:      {"alltoall", nccl.AllToAll},
	Barrier:       {"barrier", nccl.SendRecv},
	AllToAllV:     {"alltoallv", nccl.AllToAll},
	Broadcast:     {"broadcast", nccl.Broadcast},
	Reduce:        {"reduce", nccl.Reduce},
	Gather:        {"gather", nccl.Gather},
	Scatter:       {"scatter", nccl.Scatter},
	Send:          {"sendrecv", nccl.SendRecv},
	Recv:          {"recv", nccl.Recv},
	Batch:         {"batched sendrecv", nccl.SendRecv},
}

func (k Kind) String() string { return kinds[k].name }

// Collective is k in NCCL's terms. What NCCL has no term for is SendRecv.
func (k Kind) Collective() nccl.Collective { return kinds[k].collective }

// synchronises reports whether no rank can finish before the last has arrived.
func (k Kind) synchronises() bool { return k >= AllReduce && k <= Barrier }

// oneWay reports whether a sender can finish before a receiver has begun.
func (k Kind) oneWay() bool { return k >= Broadcast }

// ragged reports whether the members run at once, but each ends when it has
// received its own share.
func (k Kind) ragged() bool { return k == AllToAll || k == AllToAllV }

// uneven reports whether the members may differ in size.
func (k Kind) uneven() bool { return k == AllToAll || k == AllToAllV || k == Gather || k == Scatter }

// A classifier remembers the Kind of each name.
type classifier map[string]Kind

func (known classifier) kind(c *kineto.Call) Kind {
	k, ok := known[c.Collective]
	if !ok {
		k = classify(textfile.Fold(c.Collective))
		known[c.Collective] = k
	}
	// Among the collectives of a group, only a batch runs as a nameless SendRecv.
	if k == Other && (c.Group != "" || c.Collective == "coalesced") && strings.Contains(c.KernelName, "SendRecv") {
		return Batch
	}
	return k
}

func classify(folded string) Kind {
	switch folded {
	case "send":
		return Send
	case "recv":
		return Recv
	}
	// A name that holds another comes first.
	for _, k := range []Kind{
		Barrier, AllToAllV, AllToAll, ReduceScatter, AllGather, AllReduce, Broadcast, Reduce, Gather, Scatter,
	} {
		if strings.Contains(folded, k.String()) {
			return k
		}
	}
	return Other
}

// A signature is what the members of one operation have in common.
type signature struct {
	kind       Kind
	name       string // of Other
	bytes, seq int64
}

func signatureOf(k Kind, m *Member) signature {
	s := signature{kind: k, bytes: m.Bytes(m.In), seq: m.Seq}
	switch {
	case k == Other:
		s.name = m.Collective
		s.bytes = Unknown
	case k == Send || k == Recv:
		// Peers need not agree on the sequence number of a send.
		s.kind = Send
		s.bytes = m.Bytes(max(m.In, m.Out))
		s.seq = Unknown
	case k == AllGather && m.Collective == "all_gather": // the form that takes a list, of any sizes
		s.bytes = m.Bytes(m.Out)
	case k.uneven():
		s.bytes = Unknown
	}
	return s
}

func (s *signature) blank() bool { return s.kind == Other && s.name == "" }

// fits reports whether nothing that both know differs.
func (s *signature) fits(t *signature) bool {
	same := func(a, b int64) bool { return a == b || a == Unknown || b == Unknown }
	sameKind := s.kind == t.kind && s.name == t.name || s.blank() || t.blank()
	return sameKind && same(s.bytes, t.bytes) && same(s.seq, t.seq)
}

func (s *signature) learn(t *signature) {
	if s.blank() {
		s.kind = t.kind
		s.name = t.name
	}
	s.bytes = max(s.bytes, t.bytes)
	s.seq = max(s.seq, t.seq)
}
