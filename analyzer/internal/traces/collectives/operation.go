package collectives

import (
	"fmt"
	"math"
	"strconv"

	"github.com/nccltune/nccltune/analyzer/internal/rankset"
	"github.com/nccltune/nccltune/analyzer/internal/traces/kineto"
)

// An Operation is one collective, or one send with its receive.
type Operation struct {
	Group   *Group
	Index   int       // in its series; see ID
	Members []*Member // by rank
	Kind    Kind
	Call    *kineto.Call // of the member that says most
	Bypass  kineto.Bypass
	In, Out int64 // elements; the largest, where members differ
	Size    int   // of the group
	Bytes   int64 // as nccl-tests counts them: the whole buffer
	// Source and Destination are the ranks of a Send.
	Source, Destination int
	// Synchronises says that no member could end before the last had arrived.
	Synchronises bool
	Flag         Flag

	FirstStart, LastStart, FirstEnd, LastEnd int64
	Last                                     *Member // to arrive
	// Transfer is the time that the operation takes once all have arrived. With
	// ranks absent it is an upper bound.
	Transfer int64
	Exchange *Exchange // of an AllToAllV

	signature    signature
	expected     int  // members, going by which traces have kernels of its kind
	bySeq, clash bool // matched by sequence number; members' signatures differ
	ambiguous    bool // a member fits another operation as well
}

// A Flag is what is amiss with an operation.
type Flag uint8

// The flags. From Unmatched on, an operation is not Counted.
const (
	Sound Flag = iota
	Incomplete
	EndsDisagree
	Unmatched
	Clash
	NeverTogether
	Doubtful
	Ambiguous
)

var flags = [...]struct{ name, reason string }{
	Sound:         {"", ""},
	Incomplete:    {"incomplete", "a rank's trace lacks its kernel, so the bandwidth is a lower bound"},
	EndsDisagree:  {"ends disagree", "the sequence number matches, but the ranks finish far apart"},
	Unmatched:     {"unmatched", "no other trace has a kernel that fits this one"},
	Clash:         {"doubtful", "the sequence number matches, but the collective or its size differs"},
	NeverTogether: {"doubtful", "one kernel ends before another begins"},
	Doubtful:      {"doubtful", "the ranks finish too far apart for one operation"},
	Ambiguous:     {"doubtful", "a rank's kernel fits a neighbouring operation as well as this one"},
}

func (f Flag) String() string { return flags[f].name }

// Reason explains f in a clause.
func (f Flag) Reason() string { return flags[f].reason }

// Counted reports whether op's figures are fit to be averaged.
func (op *Operation) Counted() bool { return op.Flag < Unmatched }

// ID is unique in the job, and the same on all members. Collectives are one
// series for each group; each direction between two ranks is another.
func (op *Operation) ID() string {
	if op.Group.isSole() && op.series() == "" {
		return strconv.Itoa(op.Index)
	}
	return op.Group.id + "_" + op.series() + strconv.Itoa(op.Index)
}

func (op *Operation) series() string {
	rank := func(r int) string {
		if r == Unknown {
			return "?"
		}
		return strconv.Itoa(r)
	}
	switch op.Kind {
	case Send:
		return rank(op.Source) + "to" + rank(op.Destination) + "_"
	case Batch:
		return fmt.Sprintf("batch%d_", op.Members[0].Rank.Rank)
	}
	return ""
}

// Ranks are those of the members, in order.
func (op *Operation) Ranks() rankset.Set {
	ranks := make(rankset.Set, len(op.Members))
	for i, m := range op.Members {
		ranks[i] = m.Rank.Rank
	}
	return ranks
}

// Absent is the ranks whose traces should have op and do not.
func (j *Job) Absent(op *Operation) (absent rankset.Set) {
	present := op.Ranks()
	expected := op.Group.Ranks
	if op.Kind == Send {
		expected = []int{op.Source, op.Destination}
	}
	for _, rank := range expected {
		if !present.Has(rank) && j.byNumber[rank] != nil {
			absent = append(absent, rank)
		}
	}
	return rankset.Of(absent...)
}

// AlgorithmBandwidth is Bytes over Transfer.
func (op *Operation) AlgorithmBandwidth() float64 { return Rate(op.Bytes, op.Transfer) }

// BusBandwidth is comparable between group sizes, and with nccl-tests.
func (op *Operation) BusBandwidth() float64 { return op.Class().busBandwidth(op.Transfer) }

func (c Class) busBandwidth(transfer int64) float64 {
	collective := c.Kind.Collective()
	if c.Ranks == 0 && collective.BusFactor(2) != collective.BusFactor(4) {
		return math.NaN()
	}
	return Rate(c.Bytes, transfer) * collective.BusFactor(c.Ranks)
}

// Rate is in bytes a second, and NaN for an Unknown size or no time.
func Rate(bytes, nanoseconds int64) float64 {
	if bytes < 0 || nanoseconds <= 0 {
		return math.NaN()
	}
	return float64(bytes) / float64(nanoseconds) * 1e9
}

// Wait is how much of m's duration passed before the last member arrived. It
// is known if there is another member to compare with.
func (m *Member) Wait() (wait int64, known bool) {
	op := m.Operation
	if !op.Counted() || len(op.Members) == 1 && op.Size != 1 {
		return 0, false
	}
	wait = op.LastStart - m.Arrival()
	if wait > m.Duration && !op.Synchronises {
		return 0, true // it finished without the last
	}
	return min(wait, m.Duration), true
}

func (op *Operation) measure(bypasses map[string]kineto.Bypass) {
	first := op.Members[0]
	op.Call = first.Call
	op.In = Unknown
	op.Out = Unknown
	op.Size = op.Group.Size
	op.FirstStart = math.MaxInt64
	op.FirstEnd = math.MaxInt64
	op.LastStart = math.MinInt64
	op.LastEnd = math.MinInt64
	shortest := first.Duration
	for _, m := range op.Members {
		if detail(m.Call) > detail(op.Call) {
			op.Call = m.Call
		}
		op.In = max(op.In, m.In)
		op.Out = max(op.Out, m.Out)
		shortest = min(shortest, m.Duration)
		start := m.Arrival()
		if start > op.LastStart || op.Last == nil {
			op.LastStart = start
			op.Last = m
		}
		op.FirstStart = min(op.FirstStart, start)
		op.FirstEnd = min(op.FirstEnd, start+m.Duration)
		op.LastEnd = max(op.LastEnd, start+m.Duration)
	}
	op.Kind = op.signature.kind
	if _, known := bypasses[op.Call.KernelName]; !known {
		bypasses[op.Call.KernelName] = op.Call.Bypass()
	}
	op.Bypass = bypasses[op.Call.KernelName]
	if size := sizeOf(op.Kind, op.Call); size != Unknown && op.Group.Inferred {
		op.Size = size
	}
	ranTogether := len(op.Members) > 1 && op.LastStart <= op.FirstEnd
	op.Synchronises = op.Kind.synchronises() || op.Kind == Other && (op.Group.isSole() || ranTogether)
	// The root of a broadcast, or a sender, may finish early and alone.
	op.Transfer = op.Last.Duration
	if op.Synchronises {
		op.Transfer = shortest
	}
	op.measureBytes()
}

func (op *Operation) measureBytes() {
	if op.Out == Unknown && op.In != Unknown {
		switch {
		case op.Kind == AllReduce || op.Kind == Broadcast:
			op.Out = op.In
		case op.Kind == AllGather && op.Size > 0 && op.In < 1<<40:
			op.Out = op.In * int64(op.Size)
		case op.Kind == ReduceScatter && op.Size > 0:
			op.Out = op.In / int64(op.Size)
		}
	}
	switch op.Kind {
	case AllReduce, ReduceScatter, AllToAll:
		op.Bytes = op.Call.Bytes(op.In)
	case AllGather:
		op.Bytes = op.Call.Bytes(op.Out)
	case Broadcast, Reduce, Gather, Scatter, Send:
		op.Bytes = op.Call.Bytes(max(op.In, op.Out))
	default:
		op.Bytes = Unknown
	}
}

func detail(c *kineto.Call) (n int) {
	for _, known := range [...]bool{c.Collective != "", c.DType != "", c.In != Unknown, c.Out != Unknown} {
		if known {
			n++
		}
	}
	return n
}

// sizeOf is the size of the group, as far as one call gives it away.
func sizeOf(k Kind, c *kineto.Call) int {
	if c.GroupSize > 0 {
		return int(c.GroupSize)
	}
	whole := c.Out
	part := c.In
	if k == ReduceScatter {
		whole, part = part, whole
	}
	divides := part > 0 && whole > 0 && whole%part == 0 && whole/part <= kineto.MaxRanks
	if divides && (k == AllGather || k == ReduceScatter) {
		return int(whole / part)
	}
	return Unknown
}

// slack is what clocks may still disagree by, once corrected.
const slack = 50_000

func (op *Operation) judge() {
	apart := op.LastStart-op.FirstEnd > slack
	// Matched with its neighbour, a kernel is off by at least a whole transfer.
	// The ranks of an all-to-all have different amounts to receive.
	ragged := op.Synchronises && op.Kind != AllToAll && op.LastEnd-op.FirstEnd > max(slack, op.Transfer/5*4)
	switch {
	case op.clash:
		op.Flag = Clash
	case len(op.Members) == 1 && op.expected > 1:
		op.Flag = Unmatched
	case apart && op.mustMeet():
		op.Flag = NeverTogether
	case ragged && !op.bySeq:
		op.Flag = Doubtful
	case op.ambiguous:
		op.Flag = Ambiguous
	case ragged:
		op.Flag = EndsDisagree
	case len(op.Members) < op.expected || op.Kind != Send && op.Kind != Batch && len(op.Members) < op.Group.traced:
		op.Flag = Incomplete
	}
}

// mustMeet reports whether members that never ran at once are a wrong match.
func (op *Operation) mustMeet() bool {
	if op.Kind == Send { // a small send may be over before its receive begins
		return op.Last.Rank.Rank == op.Source
	}
	return op.Synchronises || !op.bySeq && !op.Kind.oneWay()
}
