package msccl

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/rankset"
)

// checkResult holds the final memory against the collective's definition.
func (e *execution) checkResult(found *findings) {
	if found.Root == None {
		found.Root = e.likeliestRoot(e.contract)
	}
	right := true
	for rank := range e.gpus {
		for k := range e.outputs(e.contract, rank, found.Root) {
			want := e.expected(rank, k, found.Root)
			if cell := e.bases[rank][outputIndex] + int32(k); !e.matches(e.held[cell], want) {
				if right = false; !found.admit(Result) {
					break
				}
				found.add(e.resultFault(Chunk{rank, Output, k, 1}, cell, e.difference(e.held[cell], want)))
			}
		}
		if !e.inPlace {
			e.checkCallersMemory(rank, found)
		}
	}
	if !right {
		e.suggestCollective(found)
	}
}

// outputs is how many of a rank's output chunks c defines.
func (e *execution) outputs(c contract, rank, root int) int {
	return e.gpus[rank].sizes[outputIndex] * bit(c.delivers(rank, root))
}

// checkCallersMemory looks, out of place, for writes to what the call does not own.
func (e *execution) checkCallersMemory(rank int, found *findings) {
	sizes := e.gpus[rank].sizes
	for k := range sizes[inputIndex] {
		if cell := e.bases[rank][inputIndex] + int32(k); !e.matches(e.held[cell], term{rank, k}) && found.admit(Result) {
			found.add(e.resultFault(Chunk{rank, Input, k, 1}, cell, "is overwritten, but out of place the input is the caller's to keep; write to the output or scratch"))
		}
	}
	if first := e.bases[rank][outputIndex]; !e.delivers(rank, found.Root) {
		if writer := slices.Max(e.writers[first : int(first)+sizes[outputIndex]]); writer > 0 {
			at := e.at(writer - 1)
			found.warn(at.Line, fmt.Sprintf("%s writes the output of a rank that is not the root, whose caller need not pass one; use scratch", at))
		}
	}
}

func (e *execution) resultFault(chunk Chunk, cell int32, what string) Fault {
	f := Fault{Class: Result, Chunk: &chunk, At: []Position{e.gpus[chunk.GPU].position()}}
	f.Message = fmt.Sprintf("gpu %d %s %s", chunk.GPU, chunk, what)
	if writer := e.writers[cell] - 1; writer != None {
		f.At[0] = e.at(writer)
		f.Message += fmt.Sprintf(" (last written by %s)", f.At[0])
	} else {
		f.Message += " (no step writes it)"
	}
	if v := e.held[cell]; v != untouched && e.nodes[v].terms == 0 {
		f.At = append(f.At, e.at(e.nodes[v].a))
	}
	return f
}

// likeliestRoot is the rank for which the most output is right, or None if c has no root.
func (e *execution) likeliestRoot(c contract) int {
	if !c.rooted() {
		return None
	}
	votes := make([]int, e.ranks)
	for rank, g := range e.gpus {
		for k := range g.sizes[outputIndex] {
			v := e.held[e.bases[rank][outputIndex]+int32(k)]
			switch n := e.nodes[v]; {
			case c.is(ReduceToRoot):
				votes[rank] += min(int(n.terms), e.ranks) + e.ranks*bit(e.matches(v, c.expected(rank, k, rank)))
			case c.is(Gather):
				votes[rank] += bit(e.matches(v, c.expected(rank, k, rank)))
			case n.terms == 1:
				votes[n.a]++
			}
		}
	}
	return slices.Index(votes, slices.Max(votes))
}

// suggestCollective notices a program that is right under another label.
func (e *execution) suggestCollective(found *findings) {
	sameBuffers := []Collective{AllReduce, AllToAll, Broadcast, ReduceToRoot}
	for _, name := range sameBuffers {
		if other := newContract(name, e.ranks, e.chunks); e.is(sameBuffers...) && !other.uneven() && e.fulfils(other) {
			found.warn(0, fmt.Sprintf("the program is labelled %s, but its output is that of %s", e.collective, name))
			return
		}
	}
}

func (e *execution) fulfils(c contract) bool {
	root := e.likeliestRoot(c)
	for rank := range e.gpus {
		for k := range e.outputs(c, rank, root) {
			if !e.matches(e.held[e.bases[rank][outputIndex]+int32(k)], c.expected(rank, k, root)) {
				return false
			}
		}
	}
	return true
}

func (t term) String() string {
	if t.rank == everyRank {
		return fmt.Sprintf("the sum of i[%d] over all ranks", t.chunk)
	}
	return fmt.Sprintf("rank %d's i[%d]", t.rank, t.chunk)
}

// difference says how a value falls short of the one that is wanted.
func (e *execution) difference(v value, want term) string {
	switch n := e.nodes[v]; {
	case v == untouched:
		return "should hold " + want.String() + ", but holds garbage"
	case n.terms == 0:
		at, _, chunk := e.useOf(n.a, n.b)
		return fmt.Sprintf("should hold %s, but holds garbage: %s uses %s before anything is written there", want, at, chunk)
	case n.terms == 1:
		return fmt.Sprintf("should hold %s, but holds %s", want, e.firstTerm(v))
	case want.rank != everyRank:
		return fmt.Sprintf("should hold %s, but holds a sum of %d terms", want, n.terms)
	}
	terms := e.terms(v)
	var missing, repeated []int
	for rank := range e.ranks {
		t := term{rank, want.chunk}
		if terms[t] == 0 {
			missing = append(missing, rank)
		} else if terms[t] > 1 {
			repeated = append(repeated, rank)
		}
		delete(terms, t)
	}
	var faults []string
	if missing != nil {
		faults = append(faults, "lacks "+rankset.Set(missing).String())
	}
	if repeated != nil {
		faults = append(faults, "counts "+rankset.Set(repeated).String()+" more than once")
	}
	if len(terms) > 0 {
		stray := slices.MinFunc(slices.Collect(maps.Keys(terms)), func(a, b term) int { return cmp.Or(a.rank-b.rank, a.chunk-b.chunk) })
		faults = append(faults, "includes "+stray.String())
	}
	return fmt.Sprintf("should hold %s, but its sum %s", want, strings.Join(faults, " and "))
}

// terms counts how often each input chunk is in a sum. Operands are older than
// their sums, so one pass backwards visits each once.
func (e *execution) terms(v value) map[term]int32 {
	times := make([]int32, v+1)
	times[v] = 1
	terms := map[term]int32{}
	for ; v > untouched; v-- {
		switch n := e.nodes[v]; {
		case times[v] == 0:
		case n.terms == 1:
			terms[term{int(n.a), int(n.b)}] = times[v]
		default:
			times[n.a] = min(times[n.a]+times[v], math.MaxInt32/2)
			times[n.b] = min(times[n.b]+times[v], math.MaxInt32/2)
		}
	}
	return terms
}
