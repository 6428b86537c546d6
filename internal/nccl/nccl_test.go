package nccl

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNamesAsPeopleSpellThem(t *testing.T) {
	for _, s := range []string{"allreduce", "AllReduce", "all_reduce", " All-Reduce ", "all_reduce_perf"} {
		c, err := ParseCollective(s)
		require.NoError(t, err, s)
		assert.Equal(t, AllReduce, c, s)
	}
	for s, want := range map[string]Algorithm{"NVLSTree": NVLSTree, "NVLS_TREE": NVLSTree, "CollnetChain": CollNetChain, "-1": DefaultAlgorithm} {
		a, err := ParseAlgorithm(s)
		require.NoError(t, err, s)
		assert.Equal(t, want, a, s)
	}
	for _, s := range []string{"", "1", "ll12", "^LL128", "LL,Simple"} {
		_, err := ParseProtocol(s)
		require.ErrorContains(t, err, "use one of ll, ll128, simple, default", s)
	}
	_, err := ParseAlgorithm("NVLS,Tree")
	assert.ErrorContains(t, err, "unknown algorithm")
}

func TestSizes(t *testing.T) {
	for s, want := range map[string]uint64{"0": 0, "010": 10, "4M": 4 << 20, "4MiB": 4 << 20, "1.5 gb": 3 << 29, "8 B": 8, "18446744073709551615": 1<<64 - 1} {
		got, err := ParseSize(s)
		require.NoError(t, err, s)
		assert.Equal(t, want, got, s)
	}
	for _, s := range []string{"", "-1", "4X", "0.3K", "18446744073709551616", "99999999999T"} {
		_, err := ParseSize(s)
		require.Error(t, err, s)
	}
	assert.Equal(t, "5.66 MiB", FormatSize(5931642))
	assert.Equal(t, "512 B", FormatSize(512))
}

func FuzzParseSize(f *testing.F) {
	f.Add("4MiB")
	f.Add("1.5 G")
	f.Fuzz(func(t *testing.T, s string) {
		if n, err := ParseSize(s); err == nil {
			again, err := ParseSize(ExactSize(n))
			require.NoError(t, err)
			assert.Equal(t, n, again)
		}
	})
}

func TestWhatCanRun(t *testing.T) {
	assert.False(t, Broadcast.CanRun(Pair{Tree, Simple}))
	assert.False(t, AllReduce.CanRun(Pair{PAT, DefaultProtocol}))
	assert.False(t, AllReduce.CanRun(Pair{NVLS, LL}))
	assert.True(t, AllGather.CanRun(Pair{PAT, DefaultProtocol}))
	assert.InDelta(t, 1.75, AllReduce.BusFactor(8), 1e-12)
	assert.Equal(t, uint64(80), ReduceScatter.TunerBytes(10, 8))
}
