package costmodel

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nccltune/nccltune/internal/nccl"
)

// The figures are what NCCL 2.30.7 and 2.32.3 show a tuner for these machines.
func TestAgainstRealTables(t *testing.T) {
	const kib, mib = 1 << 10, 1 << 20
	none := [3]float32{-1, -1, -1}
	for _, v := range []struct {
		nodes      int
		collective nccl.Collective
		bytes      uint64
		tree, ring [3]float32
		nvls       float32
		channels   int
	}{
		{1, nccl.AllReduce, kib, [3]float32{15.23, 31.51, 64.41}, [3]float32{15.01, 40.61, 56.00}, 25.00, 1},
		{1, nccl.AllReduce, mib, [3]float32{63.32, 45.07, 77.06}, [3]float32{28.01, 46.14, 61.10}, 28.86, 24},
		{1, nccl.AllReduce, 256 * mib, [3]float32{6174.95, 2115.63, 1865.50}, [3]float32{3346.65, 1458.96, 1360.89}, 1011.90, 16},
		{1, nccl.AllGather, 16 * mib, none, [3]float32{114.91, 71.62, 72.98}, 105.56, 24},
		{1, nccl.Broadcast, 16 * mib, none, [3]float32{126.19, 66.56, 58.40}, -1, 24},
		{2, nccl.AllReduce, kib, [3]float32{25.26, 48.51, 92.41}, [3]float32{40.05, 75.21, 131.61}, 66.80, 1},
		{2, nccl.AllReduce, mib, [3]float32{132.75, 60.40, 105.06}, [3]float32{90.41, 81.90, 189.36}, 71.06, 16},
		{2, nccl.AllReduce, 256 * mib, [3]float32{13791.12, 1877.08, 1893.50}, [3]float32{12945.55, 1789.49, 1494.96}, 1157.17, 16},
		{2, nccl.AllGather, 16 * mib, none, [3]float32{426.60, 98.17, 110.96}, -1, 16},
	} {
		m := Machine{v.nodes, 8}
		want, got := nccl.Offer(), m.Costs(v.collective, v.bytes)
		want[nccl.Tree], want[nccl.Ring], want[int(nccl.NVLS)+v.nodes-1][nccl.Simple] = v.tree, v.ring, v.nvls
		for a := range want {
			assert.InDeltaSlice(t, want[a][:], got[a][:], 0.011, "%+v", v)
		}
		best, _ := got.Cheapest(nccl.DefaultPair)
		assert.Equal(t, v.channels, m.Channels(best, v.bytes), "%+v", v)
	}
}
