package nccllog

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParse(t *testing.T) {
	l, ok := Parse("  8  2 float sum -17node:41:42 [3] NCCL INFO Connected all rings")
	require.True(t, ok)
	assert.Equal(t, Line{Before: "  8  2 float sum -17node", PID: 41, Device: 3, Message: "Connected all rings"}, l)
	l, ok = Parse("[2026-01-02 03:04:05] n1:7:7 [0] misc/socket.cc:49 NCCL WARN closed")
	require.True(t, ok)
	assert.Equal(t, Line{Before: "[2026-01-02 03:04:05] n1", PID: 7, Warning: true, Message: "closed"}, l)
	_, ok = Parse("n1: Test NCCL failure common.cu:401")
	assert.False(t, ok)
}

func TestSelectionsOfEveryRelease(t *testing.T) {
	for message, want := range map[string]string{
		"256 Bytes -> Algo 0 proto 2 time 49.902111":                                                "256 tree/simple ",
		"AllGather: 4096 Bytes -> Algo 1 proto 0 time 9.5":                                          "4096 ring/ll ",
		"AllGather: 4096 Bytes -> Algo RING proto LL128 channel{Lo..Hi}={2..5}":                     "32768 ring/ll128, 4 channels ",
		"AllReduce: 8 Bytes -> Algo NVLS_TREE proto SIMPLE channel{Lo..Hi}={0..0} cgaClusterSize 4": "8 nvls_tree/simple, 1 channel ",
		"AllGather [Copy Engine]: 64 Bytes -> cudaMemcpy":                                           "512 default Copy Engine",
		"AllReduce [Symmetric]: 64 Bytes -> Kernel AllReduce_AGxLL_R nchannels 1 nthreads 512":      "64 default Symmetric",
	} {
		s, ok := ParseSelection(message)
		require.True(t, ok, message)
		assert.Equal(t, want, fmt.Sprintf("%d %s %s", s.TunerBytes(8), s.Setting, s.Bypass))
	}
}

func FuzzLine(f *testing.F) {
	f.Add("h:1:1 [0] NCCL INFO AllGather: 4096 Bytes -> Algo RING proto LL128 channel{Lo..Hi}={2..5}")
	f.Fuzz(func(t *testing.T, text string) {
		l, _ := Parse(text)
		if s, ok := ParseSelection(l.Message); ok && s.Bypass == "" {
			assert.NotContains(t, s.Pair.String(), "unknown")
		}
	})
}
