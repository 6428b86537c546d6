package msccl

import (
	"fmt"
	"slices"
)

// A Collective is the value of the coll attribute.
type Collective string

// The collectives. The last four have no result that a file could state.
const (
	AllReduce     Collective = "allreduce"
	AllGather     Collective = "allgather"
	ReduceScatter Collective = "reducescatter"
	// LegacyReduceScatter is the only spelling that the msccl runtime knows, and
	// one that the others refuse.
	LegacyReduceScatter Collective = "reduce_scatter"
	AllToAll            Collective = "alltoall"
	Broadcast           Collective = "broadcast"
	ReduceToRoot        Collective = "reduce"
	Gather              Collective = "gather"
	Scatter             Collective = "scatter"
	AllToAllV           Collective = "alltoallv"
	Custom              Collective = "custom"
	PointToPointSend    Collective = "send"
	PointToPointRecv    Collective = "recv"
)

var collectives = []Collective{
	AllReduce, AllGather, ReduceScatter, LegacyReduceScatter, AllToAll, Broadcast, ReduceToRoot, Gather, Scatter,
	AllToAllV, Custom, PointToPointSend, PointToPointRecv,
}

// A contract is what a collective means for a number of ranks and chunks.
type contract struct {
	collective    Collective
	ranks, chunks int
	// For an alltoallv with known counts: where each peer's part of a rank's
	// input and output starts, and lastly where the buffer ends.
	sendStart, recvStart [][]int
}

func newContract(c Collective, ranks, chunks int) contract {
	if c == LegacyReduceScatter {
		c = ReduceScatter
	}
	return contract{collective: c, ranks: ranks, chunks: chunks}
}

func (c contract) is(oneOf ...Collective) bool { return slices.Contains(oneOf, c.collective) }

func (c contract) rooted() bool { return c.is(Broadcast, ReduceToRoot, Gather, Scatter) }

// open reports whether nothing is known of the result, or the buffers' sizes.
func (c contract) open() bool {
	return c.sendStart == nil && c.is(AllToAllV, Custom, PointToPointSend, PointToPointRecv)
}

// uneven reports chunks that cannot be shared out as the collective must.
func (c contract) uneven() bool {
	return c.is(AllGather, ReduceScatter, AllToAll) && c.chunks%c.ranks != 0
}

// sizes gives the real input and output of a rank, in chunks, whatever the
// file declares.
func (c contract) sizes(rank int) (input, output int) {
	switch {
	case c.sendStart != nil:
		return c.sendStart[rank][c.ranks], c.recvStart[rank][c.ranks]
	case c.is(AllGather):
		return c.chunks / c.ranks, c.chunks
	case c.is(ReduceScatter):
		return c.chunks, c.chunks / c.ranks
	case c.is(Gather):
		return c.chunks, c.chunks * c.ranks
	case c.is(Scatter):
		return c.chunks * c.ranks, c.chunks
	}
	return c.chunks, c.chunks
}

// layout lays a rank's buffers out as one row of cells, and gives the first
// cell of each. In place, the input and the output share cells.
func (c contract) layout(rank, input, output int, inPlace bool) [3]int {
	switch {
	case !inPlace:
		return [3]int{0, input, input + output}
	case c.is(AllGather, Gather):
		return [3]int{rank * input, 0, output}
	case c.is(ReduceScatter, Scatter):
		return [3]int{0, rank * output, input}
	}
	return [3]int{0, 0, max(input, output)}
}

// A term is a chunk of a rank's input as it was at the start.
type term struct{ rank, chunk int }

// everyRank is the rank of a term that stands for the sum over all ranks.
const everyRank = -1

// delivers reports whether the collective defines the rank's output.
func (c contract) delivers(rank, root int) bool { return rank == root || !c.is(ReduceToRoot, Gather) }

// expected is what chunk k of a rank's output must hold at the end.
func (c contract) expected(rank, k, root int) term {
	share := c.chunks / c.ranks
	if c.sendStart != nil {
		next, _ := slices.BinarySearch(c.recvStart[rank], k+1)
		from := next - 1
		return term{from, c.sendStart[from][rank] + k - c.recvStart[rank][from]}
	}
	switch c.collective {
	case AllGather:
		return term{k / share, k % share}
	case ReduceScatter:
		return term{everyRank, rank*share + k}
	case AllToAll:
		return term{k / share, rank*share + k%share}
	case Broadcast:
		return term{root, k}
	case Gather:
		return term{k / c.chunks, k % c.chunks}
	case Scatter:
		return term{root, rank*c.chunks + k}
	}
	return term{everyRank, k}
}

// withCounts makes c an alltoallv in which the largest buffer is all the chunks.
func (c contract) withCounts(counts [][]int) (contract, error) {
	if len(counts) != c.ranks || slices.ContainsFunc(counts, func(row []int) bool { return len(row) != c.ranks }) {
		return c, fmt.Errorf("the program is for %d GPUs, so the matrix must have %[1]d rows of %[1]d counts", c.ranks)
	}
	c.collective = AllToAllV
	largest := 0
	for rank := range c.ranks {
		send, recv := make([]int, c.ranks+1), make([]int, c.ranks+1)
		for peer := range c.ranks {
			if n := counts[rank][peer]; n < 0 || n > 1<<40 {
				return c, fmt.Errorf("the count from rank %d to rank %d is %d; use counts from 0 to 2^40", rank, peer, n)
			}
			send[peer+1], recv[peer+1] = send[peer]+counts[rank][peer], recv[peer]+counts[peer][rank]
		}
		c.sendStart, c.recvStart = append(c.sendStart, send), append(c.recvStart, recv)
		largest = max(largest, send[c.ranks], recv[c.ranks])
	}
	divisor := gcd(largest, c.chunks)
	unit, scale := largest/divisor, c.chunks/divisor
	for _, starts := range slices.Concat(c.sendStart, c.recvStart) {
		for i, start := range starts {
			if unit == 0 || start%unit != 0 {
				return c, fmt.Errorf("the matrix's largest row or column sums to %d, and its counts are not whole chunks when that is cut into the program's %d; give the matrix that the program was made from", largest, c.chunks)
			}
			starts[i] = start / unit * scale
		}
	}
	return c, nil
}

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}
