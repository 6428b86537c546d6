package rules

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/corpus"
)

func read(t *testing.T, text string) *Config {
	t.Helper()
	c, err := Read("f", strings.NewReader(text))
	require.NoError(t, err)
	return c
}

func TestSpellingsAgree(t *testing.T) {
	for _, text := range []string{
		"allreduce,1048576,-1,tree,ll128,4,2,16\nallgather,0,4096,default,ll,-1,-1,-1,2,1\n",
		"\ufeff# c\r\n All_Reduce , 1M , 18446744073709551615, Tree, LL128, 4, 2, 16, , # why\r\n\r\nAllGather,0,4KiB,-1,LL,0,any,-1,2,1",
		"sep=;\nRules\nranks;nodes;collective;min bytes;max bytes;algo;proto;channels;regBuff;pipeOps;note\n16;2;allreduce;1.048.576;-1;tree;ll128;4;;;x\n-1;-1;allgather;0;4.096;default;ll;-1;1;2\n",
		`version = 1
[[rule]]
collective = "AllReduce"
min_bytes = "1 MiB"
nodes = 2
ranks = "16"
algorithm = "tree"
protocol = "ll128"
channels = 4
hardware = """
[[rule]]
"""
[[rule]] # second
collective = "allgather"
max_bytes = 4096
pipe_ops = 2
reg_buff = true
protocol = "ll"`,
	} {
		c := read(t, text)
		require.Empty(t, c.Faults, text)
		require.Len(t, c.Rules, 2, text)
		assert.Equal(t, "allreduce, 1 MiB and up, 2 nodes, 16 ranks: tree/ll128, 4 channels", c.Rules[0].String())
		assert.Equal(t, "allgather, 0 B to 4 KiB, pipeOps 2, regBuff 1: default/ll", c.Rules[1].String())
		assert.Equal(t, "54be524c4c53f321", c.Digest(), "job scripts store digests")
	}
}

func TestAFaultCostsOneRule(t *testing.T) {
	for line, want := range map[string]string{
		"alreduce,0,1,ring,ll,-1,-1,-1":           `unknown collective "alreduce"`,
		"alltoall,0,1,ring,ll,-1,-1,-1":           "never asks a tuner about alltoall",
		"allreduce,0,1,ring,ll,-1,-1":             "the line has 7 fields",
		"allreduce,0,1,,ll,-1,-1,-1,-1":           "the algorithm is empty",
		"allreduce,0,1x,ring,ll,-1,-1,-1":         `max_bytes "1x" is not a size`,
		"allreduce,9,1,ring,ll,-1,-1,-1":          "min_bytes 9 is above max_bytes 1",
		"allreduce,0,1,ring,ll,200,-1,-1":         "200 channels is out of range",
		"allreduce,0,1,ring,ll,-1,-2,-1":          "nodes is out of range",
		"allreduce,0,1,ring,ll,-1,1,0":            "ranks is out of range",
		"allreduce,0,1,ring,ll,-1,1,8,1,2":        "regBuff 2 is out of range",
		"allreduce,0,1,024,ring,ll,-1,1,8,-1,-1":  "the row has 11 cells",
		`allreduce,0,"1,ring,ll,-1,1,8`:           "never closed",
		"allreduce,0,1,ring,ll,-1,-1,1,024":       "as if a number had a comma in it",
		`allreduce,0,1,"nvls,tree",simple,-1,1,8`: "unknown algorithm",
		"[[rule]]": "the line has 1 field",
	} {
		c := read(t, "# c\n"+line+"\nreduce,0,1,ring,ll,-1,-1,-1\n")
		require.Len(t, c.Faults, 1, line)
		assert.Contains(t, c.Faults[0].Error(), "f:2: ")
		assert.Contains(t, c.Faults[0].Error(), want)
		assert.Len(t, c.Rules, 1, line)
	}
	for line, want := range map[string]string{
		`max_byte = "1M"`: `unknown key "max_byte"`, `max_bytes = "1Q"`: "is not a size", `max_bytes = 1M`: "correct the TOML",
		`ranks = "8 to 9"`: "not a count or a range", `protocol = "fast"`: "unknown protocol", `gain = "much"`: "gain: incompatible types",
	} {
		const rule = "[[rule]]\ncollective = 'reduce'\nchannels = 2\n"
		c := read(t, rule+rule+line+"\n"+rule)
		require.Len(t, c.Faults, 1, line)
		assert.Contains(t, c.Faults[0].Error(), "f:7: ")
		assert.Contains(t, c.Faults[0].Error(), want)
		assert.Len(t, c.Rules, 2, line)
	}
}

func TestAKeyInTwoLetterCasesIsAFault(t *testing.T) {
	c := read(t, "[[rule]]\nCollective = 'allreduce'\nalgorithm = 'tree'\nAlgorithm = 'ring'\n[[rule]]\ncollective = 'reduce'\nChannels = 2\n")
	require.Len(t, c.Faults, 1)
	require.EqualError(t, c.Faults[0], `f:3: the key "algorithm" is also given as "Algorithm"; keep one`)
	require.Len(t, c.Rules, 1)
	assert.Equal(t, 2, c.Rules[0].Channels)
}

func TestAMisspeltColumnWidensNoRule(t *testing.T) {
	_, err := Read("f", strings.NewReader("collective,min_bytes,max_bytes,algo,proto,channels,nodes,ranks,reg_bufs\nallreduce,0,8,tree,ll,-1,1,8,1"))
	assert.ErrorContains(t, err, `f:1: the column "reg_bufs" looks like a misspelt regBuff`)
}

func TestUnusableFiles(t *testing.T) {
	for text, want := range map[string]string{
		"version = 3\n":                  "upgrade nccltune",
		"{\n\"rules\": []}":              "this is JSON",
		strings.Repeat("x\n", 50001):     "limit of 50000 rules",
		strings.Repeat("\n", 1_000_002):  "over the limit",
		strings.Repeat("x", (1<<20)+100): "line is longer",
	} {
		_, err := Read("f", strings.NewReader(text))
		assert.ErrorContains(t, err, want)
	}
}

func TestRealConfigs(t *testing.T) {
	for name, want := range map[string][2]int{
		"nvidia_example": {9, 0}, "rccl_tuner_gfx950": {126, 0}, "rccl_test_incorrect_values_config": {5, 21},
		"rccl_test_valid_config_with_wildcards": {15, 0}, "rccl_test_unsupported_algo_proto_config": {30, 0}, "rccl_test_multinode_config": {60, 0},
	} {
		c, err := Load(corpus.Path(t, "tuning", "configs", name+".conf"))
		require.NoError(t, err)
		assert.Equal(t, want, [2]int{len(c.Rules), len(c.Faults)}, name)
	}
}

func TestReview(t *testing.T) {
	c := read(t, `allreduce,0,100,tree,ll128,-1,1,8
allreduce,0,100,ring,ll,-1,1,8
allreduce,101,200,ring,ll,-1,-1,-1
allreduce,50,150,tree,simple,-1,1,8
allreduce,50,250,tree,simple,-1,1,8
broadcast,0,100,tree,ll,-1,1,8
broadcast,0,4294967295,ring,ll,-1,1,8
reduce,0,4294967295,ring,ll,-1,1,8,-1,1
reduce,4294967296,-1,ring,simple,-1,1,8
allgather,0,100,nvls,simple,8,2,16
allgather,0,100,nvls,simple,-1,2,16
nonsense`)
	var got []string
	for _, f := range c.Review() {
		got = append(got, fmt.Sprint(f.Line, " ", f.Kind))
	}
	assert.Equal(t, []string{"4 shadowed", "6 impossible-pair", "7 4gib-ceiling", "8 regbuff", "10 channels-ignored", "11 shadowed", "12 bad-line"}, got)
}

// A Go fault in the plugin would kill the rank, so nothing may panic here.
func FuzzRead(f *testing.F) {
	f.Add("# evidence = {gain = 0.1}\nallreduce,0,1M,tree,ll,4,2,16,-1,-1 # c\n")
	f.Add("[[rule]]\ncollective = 'reduce'\nranks = '2-4'\nmax_bytes = '1G'\nchannels = 2\nhardware = 'x'\n")
	f.Add("version = 2\n[[variable]]\nname = 'A'\nvalue = 'b c'\nreplaces = 1\n[[variable]]\nname = 'B'\nunset = true\n")
	f.Fuzz(func(t *testing.T, text string) {
		c, err := Read("f", strings.NewReader(text))
		if err != nil {
			return
		}
		c.Review()
		d := NewDocument("f.toml")
		d.Append(c.Rules)
		require.NoError(t, d.SetVariables(c.Variables))
		spelt, err := d.Text()
		require.NoError(t, err)
		assert.Equal(t, c.Digest(), read(t, spelt).Digest())
	})
}
