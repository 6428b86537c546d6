package collectives

import (
	"math"
	"math/bits"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/stats"
	"github.com/nccltune/nccltune/analyzer/internal/traces/kineto"
)

// An Exchange is an all-to-all of uneven sizes, seen from both directions.
type Exchange struct {
	Sent, Received int64 // bytes, of all members; Unknown if one's are
	// OffRank is Sent less what ranks send to themselves, which crosses no link.
	OffRank float64
	// The largest share over the mean share.
	SendImbalance, ReceiveImbalance float64
	// Complete says that every member's split sizes are known.
	Complete bool
}

// Traffic is what all-to-alls of uneven sizes sent from rank to rank.
type Traffic struct {
	// From has a row for each rank that sent, with a Flow for each of the job's.
	From map[int][]Flow
	// TooLarge says that From is empty because it would be too large.
	TooLarge bool
	// Kernels whose split sizes are known only in part, or not at all.
	Partial, Unreadable int
}

// A Flow is from one rank to another.
type Flow struct {
	Bytes float64
	Count int
}

// MaxFlows is the largest Traffic: ranks with a trace times ranks in the job.
const MaxFlows = 2048 * 2048

func (j *Job) measureTraffic() {
	j.Traffic.From = map[int][]Flow{}
	positions := map[*Group]map[int]int{}
	for _, op := range j.Operations {
		if op.Kind != AllToAllV {
			continue
		}
		j.Traffic.TooLarge = len(j.Ranks)*j.WorldSize > MaxFlows
		if positions[op.Group] == nil {
			positions[op.Group] = map[int]int{}
			for i, rank := range op.Group.Ranks {
				positions[op.Group][rank] = i
			}
		}
		op.Exchange = exchangeOf(op)
		j.addSplits(op, positions[op.Group])
	}
}

func exchangeOf(op *Operation) *Exchange {
	total := func(elements func(*Member) int64) (sum int64, imbalance float64) {
		var largest int64
		for _, m := range op.Members {
			bytes := m.Bytes(elements(m))
			if bytes == Unknown || sum > math.MaxInt64-bytes {
				return Unknown, math.NaN()
			}
			sum += bytes
			largest = max(largest, bytes)
		}
		return sum, float64(largest) / (float64(sum) / float64(len(op.Members)))
	}
	x := &Exchange{Complete: true}
	x.Sent, x.SendImbalance = total(func(m *Member) int64 { return m.In })
	x.Received, x.ReceiveImbalance = total(func(m *Member) int64 { return m.Out })
	x.OffRank = float64(x.Sent)
	return x
}

// timeOfExchanges has a row for each power of two, since hardly two exchanges are of one
// size. The size is the mean that a rank sends, and the bandwidth that of what leaves it.
func timeOfExchanges(ops []*Operation) (times []SizeTime) {
	type samples struct{ sizes, transfers, bandwidths []float64 }
	var all []samples
	index := map[Class]int{}
	for _, op := range ops {
		members := int64(len(op.Members))
		if op.Exchange == nil || !op.Counted() || op.Exchange.Sent < members || op.Transfer == 0 {
			continue
		}
		class := op.Class()
		class.Bytes = op.Exchange.Sent / members
		size := float64(class.Bytes)
		bandwidth := op.Exchange.OffRank / float64(members) / float64(op.Transfer) * 1e9
		if math.IsNaN(bandwidth) {
			bandwidth = class.busBandwidth(op.Transfer)
		}
		class.Bytes = 1 << bits.Len64(uint64(class.Bytes/2))
		i, ok := index[class]
		if !ok {
			i = len(times)
			index[class] = i
			times = append(times, SizeTime{Class: class})
			all = append(all, samples{})
		}
		times[i].add(op)
		all[i].sizes = append(all[i].sizes, size)
		all[i].transfers = append(all[i].transfers, float64(op.Transfer))
		all[i].bandwidths = append(all[i].bandwidths, bandwidth)
	}
	for i := range times {
		times[i].Bytes = int64(stats.Median(all[i].sizes))
		times[i].Latency = stats.Median(all[i].transfers)
		times[i].BusBandwidth = stats.Median(all[i].bandwidths)
	}
	return times
}

// A split is how much one rank sends to the one at a position in the group. It
// counts rows of the tensor, of a width that only the sum of splits gives away.
type split struct {
	position int
	rows     int64
}

func (j *Job) addSplits(op *Operation, positions map[int]int) {
	n := len(op.Group.Ranks)
	splits := make([][]split, len(op.Members))
	rowBytes := make([]float64, len(op.Members))
	sharedRowBytes := math.NaN()
	var received map[int][]split
	for i, m := range op.Members {
		own, ok := splitsOf(m.InSplits, n)
		rowBytes[i] = math.NaN()
		if !ok || m.Bytes(m.In) == Unknown {
			continue
		}
		// What was cut from a sender's list is in its receivers' lists, unless cut there too.
		if position, member := positions[m.Rank.Rank]; len(own) < n && member && op.Counted() {
			if received == nil {
				received = receivedSplits(op, positions)
			}
			own = append(own, received[position]...)
			slices.SortStableFunc(own, func(a, b split) int { return a.position - b.position })
			own = slices.CompactFunc(own, func(a, b split) bool { return a.position == b.position })
		}
		splits[i] = own
		if len(own) == n {
			rows := 0.0
			for _, s := range own {
				rows += float64(s.rows)
			}
			rowBytes[i] = float64(m.Bytes(m.In)) / max(rows, 1)
			if rows > 0 {
				sharedRowBytes = rowBytes[i]
			}
		}
	}
	for i, m := range op.Members {
		if math.IsNaN(rowBytes[i]) {
			op.Exchange.Complete = false
			rowBytes[i] = sharedRowBytes
			if splits[i] == nil || math.IsNaN(sharedRowBytes) {
				j.Traffic.Unreadable++
				splits[i] = nil
			} else {
				j.Traffic.Partial++
			}
		}
		op.Exchange.OffRank -= j.addFlows(m, splits[i], rowBytes[i])
	}
}

// addFlows returns the bytes that m sent to itself, or NaN if that split is not there.
func (j *Job) addFlows(m *Member, splits []split, rowBytes float64) (toItself float64) {
	toItself = math.NaN()
	row := j.Traffic.From[m.Rank.Rank]
	if row == nil && len(splits) > 0 && !j.Traffic.TooLarge {
		row = make([]Flow, j.WorldSize)
		j.Traffic.From[m.Rank.Rank] = row
	}
	for _, s := range splits {
		to := m.Operation.Group.Ranks[s.position]
		bytes := float64(s.rows) * rowBytes
		if to == m.Rank.Rank {
			toItself = bytes
		}
		if to < len(row) {
			row[to].Bytes += bytes
			row[to].Count++
		}
	}
	return toItself
}

// splitsOf reads a list for a group of n. An empty list means equal splits.
func splitsOf(text string, n int) (splits []split, ok bool) {
	l, ok := kineto.ParseList(text)
	if ok && !l.Cut && len(l.Head) == 0 {
		l.Head = slices.Repeat([]int64{1}, n)
	}
	if !ok || n == 0 || !l.Fits(n) {
		return nil, false
	}
	splits = make([]split, 0, len(l.Head)+len(l.Tail))
	for position, rows := range l.All(n) {
		splits = append(splits, split{position, rows})
	}
	return splits, true
}

// receivedSplits turns the receivers' lists into splits by the sender's position.
func receivedSplits(op *Operation, positions map[int]int) map[int][]split {
	bySender := map[int][]split{}
	for _, m := range op.Members {
		to, member := positions[m.Rank.Rank]
		if l, ok := kineto.ParseList(m.OutSplits); ok && member && l.Fits(len(op.Group.Ranks)) {
			for from, rows := range l.All(len(op.Group.Ranks)) {
				bySender[from] = append(bySender[from], split{to, rows})
			}
		}
	}
	return bySender
}
