package collectives

import (
	"cmp"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/traces/kineto"
)

// A Group is a process group: one NCCL communicator.
type Group struct {
	Name, Description string
	Ranks             []int  // in the group's order; nil if unknown
	RanksText         string // Ranks for a cell, shortened if it had to be rebuilt and is long
	Size              int
	Nodes             int // that it spans
	Span              Span
	// Inferred says that the traces name no group, and that this one is the
	// streams whose kernels fit each other.
	Inferred bool

	id     string // Name, made unique
	traced int    // members whose traces are at hand
}

// The names of inferred groups, as TraceLens has them.
const (
	soleGroup    = "all" // each rank uses one stream, and no kernel has a group
	unknownGroup = "Unknown_Group"
)

func (g *Group) isSole() bool { return g.Inferred && g.Name == soleGroup }

// longestRebuilt keeps a list that is repeated on every row from dwarfing them.
const longestRebuilt = 128

// A groupKey is all that one trace says of a group. A name alone is not
// enough, since groups split from one parent can share it.
type groupKey struct {
	name, listed, configured string
	size, start, stride      int32
}

// groupFinder gives the same Group for all that describe it.
type groupFinder struct {
	job    *Job
	byKey  map[groupKey]*Group
	byList map[[2]string]*Group
}

func (f *groupFinder) find(r *Rank, c *kineto.Call) *Group {
	var config kineto.Group
	if i := slices.IndexFunc(r.Groups, func(g kineto.Group) bool { return g.Name == c.Group }); i >= 0 {
		config = r.Groups[i]
	}
	key := groupKey{c.Group, c.GroupRanks, config.Ranks, c.GroupSize, c.RankStart, c.RankStride}
	if g := f.byKey[key]; g != nil {
		return g
	}
	g := &Group{
		Name: cmp.Or(c.Group, unknownGroup), Description: config.Description, RanksText: c.GroupRanks,
		Size: int(c.GroupSize),
	}
	g.Ranks = key.members(f.job.WorldSize)
	identity := [2]string{g.Name, c.GroupRanks}
	if g.Ranks != nil {
		g.Size = len(g.Ranks)
		identity[1] = kineto.FormatList(g.Ranks, len(g.Ranks))
		if l, ok := kineto.ParseList(c.GroupRanks); !ok || l.Cut || len(l.Head) != g.Size {
			g.RanksText = kineto.FormatList(g.Ranks, longestRebuilt)
		}
	} else if g.Size == 0 {
		g.Size = Unknown
	}
	g = cmp.Or(f.byList[identity], g)
	f.byKey[key] = g
	f.byList[identity] = g
	return g
}

// members tries each way to know the ranks, the surest first.
func (k groupKey) members(worldSize int) []int {
	size := int(k.size)
	for _, text := range []string{k.listed, k.configured} {
		l, ok := kineto.ParseList(text)
		isWhole := ok && !l.Cut && len(l.Head) > 0 && (size <= 0 || len(l.Head) == size)
		if isWhole && slices.Max(l.Head) < kineto.MaxRanks {
			ranks := make([]int, len(l.Head))
			for i, rank := range l.Head {
				ranks[i] = int(rank)
			}
			return ranks
		}
	}
	listed, _ := kineto.ParseList(k.listed)
	start := int64(k.start)
	stride := int64(k.stride)
	switch {
	case size <= 0:
		return nil
	case start != Unknown && (stride > 0 || size == 1):
	case listed.Cut && len(listed.Head) >= 2:
		start = listed.Head[0]
		stride = listed.Head[1] - listed.Head[0]
	case size == worldSize:
		start = 0
		stride = 1
	default:
		return nil
	}
	badStride := stride <= 0 || stride > kineto.MaxRanks || start+stride*int64(size-1) >= kineto.MaxRanks
	if start >= kineto.MaxRanks || size > 1 && badStride {
		return nil
	}
	ranks := make([]int, size)
	for i := range ranks {
		ranks[i] = int(start + stride*int64(i))
	}
	if listed.Cut && listed.Fits(size) {
		for i, rank := range listed.All(size) {
			if int64(ranks[i]) != rank {
				return nil
			}
		}
	}
	return ranks
}
