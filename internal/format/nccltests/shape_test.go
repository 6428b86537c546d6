package nccltests

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nccltune/nccltune/internal/nccl"
)

// abridged is an all-reduce on hosts of 8 GPUs, with the rank lines of only some ranks.
func abridged(ranks int, algorithmBandwidth float64, listed ...int) string {
	var log strings.Builder
	for _, rank := range listed {
		fmt.Fprintf(&log, "#  Rank %2d Group 0 Pid 7 on host%d device %d [0x01] GPU\n", rank, rank/8, rank%8)
	}
	bus := algorithmBandwidth * nccl.AllReduce.BusFactor(ranks)
	fmt.Fprintf(&log, " 1048576 262144 float sum -1 %.2f %.2f %.2f 0\n", 1048.576/algorithmBandwidth, algorithmBandwidth, bus)
	return log.String()
}

func TestMissingRankLines(t *testing.T) {
	const initLine = "host0:7:7 [0] NCCL INFO comm 0x1 rank 0 nRanks 512 nNodes 64 localRanks 8 localRank 0 MNNVL 0\n"
	for name, c := range map[string]struct {
		log      string
		want     nccl.Shape
		abridged bool
	}{
		"whole":                   {abridged(4, 20, 0, 1, 2, 3), nccl.Shape{Nodes: 1, Ranks: 4}, false},
		"a line printed twice":    {abridged(3, 20, 0, 1, 1, 2), nccl.Shape{Nodes: 1, Ranks: 3}, false},
		"the ends of each host":   {abridged(24, 20, 0, 7, 8, 15, 16, 23), nccl.Shape{Nodes: 3, Ranks: 24}, true},
		"the first and the last":  {abridged(32, 20, 0, 31), nccl.Shape{Ranks: 32}, true},
		"the head cut off":        {abridged(16, 0.05, 13, 14, 15), nccl.Shape{Ranks: 16}, true},
		"the last lines left out": {abridged(16, 20, 0, 1), nccl.Shape{Ranks: 16}, true},
		"too many to tell":        {abridged(512, 20, 0, 1), nccl.Shape{}, true},
		"NCCL's log tells":        {initLine + abridged(512, 20, 0, 1), nccl.Shape{Nodes: 64, Ranks: 512}, true},
		"one of two groups":       {abridged(8, 20, 14, 15), nccl.Shape{Ranks: 8}, true},
		"an all-gather's shares":  {"# Rank 0 on a device 0 GPU\n 4096 32 float none -1 10.0 0.41 0.40 0\n", nccl.Shape{Ranks: 32}, true},
	} {
		test := one(t, c.log)
		assert.Equal(t, c.want, test.Shape, name)
		assert.Equal(t, c.abridged, test.Abridged, name)
	}
}
