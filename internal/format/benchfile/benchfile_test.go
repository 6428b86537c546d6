package benchfile

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/nccl"
)

const results = `rank node0 7 1 0000:14:00.0 NVIDIA H100 80GB HBM3
ready 23007 2 16
step 12.5000 3 1 40 5 8
too-large
step 99.0`

func TestResultsEndAtALineCutShort(t *testing.T) {
	r, err := ParseResults("results", results)
	require.NoError(t, err)
	ring := func(p nccl.Protocol) nccl.Pair { return nccl.Pair{Algorithm: nccl.Ring, Protocol: p} }
	assert.Equal(t, Results{
		Ranks:       []Rank{{Host: "node0", Bus: "0000:14:00.0", GPU: "NVIDIA H100 80GB HBM3", PID: 7, Device: 1}},
		NCCLVersion: "2.30.7",
		Shape:       nccl.Shape{Nodes: 2, Ranks: 16},
		Steps: []Result{
			{Micros: 12.5, Wrong: 3, Applied: true, Offered: []nccl.Pair{ring(nccl.LL), ring(nccl.Simple)}, Ran: nccl.Setting{Pair: ring(nccl.Simple), Channels: 8}},
			{TooLarge: true, Ran: nccl.DefaultSetting},
		},
	}, r)

	_, err = ParseResults("results", "ready 1 1 1\nstep x\n")
	assert.ErrorContains(t, err, "results:2: the line cannot be read")
}

func TestGroups(t *testing.T) {
	for text, want := range map[string][]int{
		"": nil, "MOD 2": {0, 1, 0, 1}, "div 2": {0, 0, 1, 1}, "AND 0x2": {0, 0, 2, 2}, "|0b1": {1, 1, 3, 3}, "AND 0": {0, 0, 0, 0},
	} {
		groups, err := Groups(text, 4)
		require.NoError(t, err, text)
		assert.Equal(t, want, groups, text)
	}
	for _, text := range []string{"MOD 0", "/0", "XOR 1", "MOD x"} {
		_, err := Groups(text, 4)
		assert.ErrorContains(t, err, "cannot be read", text)
	}
}

func TestDatatypesByAnyUsualName(t *testing.T) {
	for name, want := range map[string]Datatype{"float": 7, "BF16": 9, "float16": 6, "fp8e5m2": 11} {
		got, err := ParseDatatype(name)
		require.NoError(t, err)
		assert.Equal(t, want, got, name)
	}
	_, err := ParseDatatype("quad")
	assert.ErrorContains(t, err, `unknown datatype "quad"; use one of int8`)
}

func FuzzResults(f *testing.F) {
	f.Add(results)
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := ParseResults("results", text); err != nil {
			assert.Regexp(t, `^results:\d+: `, err.Error())
		}
	})
}

func TestAScriptIsReadBack(t *testing.T) {
	want := Script{
		Ranks: 2, Graphs: true, StartTimeout: time.Minute, StepTimeout: time.Second,
		NCCL: "/a b/\nlibnccl.so", Groups: []int{0, 1}, Candidates: []nccl.Setting{nccl.DefaultSetting, {Channels: 4}},
		Steps: []Step{{Collective: nccl.AllGather, Bytes: 1 << 33, Datatype: 9, Candidate: 1, Calls: 5, Check: true}},
	}
	got, err := ReadScript(strings.NewReader(want.Text()))
	require.NoError(t, err)
	assert.Equal(t, want, got)
	_, err = ReadScript(strings.NewReader(want.Text()[:40]))
	assert.Error(t, err)
}

func FuzzScript(f *testing.F) {
	seed := Script{Ranks: 2, Groups: []int{0, 1}, NCCL: "a b", Candidates: []nccl.Setting{nccl.DefaultSetting}, Steps: []Step{{Bytes: 8}}}
	f.Add(seed.Text())
	f.Fuzz(func(t *testing.T, text string) {
		if s, err := ReadScript(strings.NewReader(text)); err == nil {
			assert.Less(t, len(s.Groups)+len(s.Candidates)+len(s.Steps), len(text), "each takes a line")
		}
	})
}

func FuzzGroups(f *testing.F) {
	f.Add("AND 0x2")
	f.Fuzz(func(t *testing.T, text string) {
		if groups, err := Groups(text, 4); err == nil && groups != nil {
			assert.Len(t, groups, 4)
		}
	})
}
