package generate

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/msccl"
	"github.com/nccltune/nccltune/internal/corpus"
)

func spec(collective, algorithm string, nodes, perNode int) Spec {
	return Spec{Collective: collective, Algorithm: algorithm, Nodes: nodes, GPUsPerNode: perNode, Instances: 1, Channels: 1, Runtime: msccl.Azure, MaxBytes: 1 << 40}
}

func pickOne[T any](rng *rand.Rand, items ...T) T { return items[rng.IntN(len(items))] }

// randomSpec draws everything but the algorithm and the shape.
func randomSpec(rng *rand.Rand, f family, a algorithm, nodes, perNode int) Spec {
	s := spec(string(f.collective), a.names[0], nodes, perNode)
	s.Runtime, s.Protocol = pickOne(rng, msccl.MSCCL, msccl.Azure, msccl.RCCL), pickOne(rng, msccl.Simple, msccl.Simple, msccl.LL, msccl.LL128)
	if nodes*perNode <= 12 {
		s.Instances, s.Channels = pickOne(rng, 1, 2, 3), pickOne(rng, 1, 1, 2)
	}
	if a.hierarchical {
		s.InterNode, s.IntraNode = pickOne(rng, "ring", "mesh", "tree"), pickOne(rng, "ring", "mesh", "tree")
	}
	switch f.collective {
	case msccl.AllToAll:
	case msccl.AllToAllV:
		for from := range nodes * perNode {
			s.Counts = append(s.Counts, nil)
			for range nodes * perNode {
				s.Counts[from] = append(s.Counts[from], 64*pickOne(rng, 0, 0, 1, 2, 3, 1+200/(nodes*perNode)))
			}
		}
		s.Counts[0][1] = 64
	case msccl.Broadcast:
		s.Root = rng.IntN(nodes * perNode)
	default:
		s.InPlace, s.OutOfPlace = rng.IntN(2) == 0, rng.IntN(2) == 0
	}
	return s
}

// check judges the file as a user would get it, and reports whether it fitted.
func check(t *testing.T, s Spec) bool {
	t.Helper()
	what := fmt.Sprintf("%+v", s)
	p, err := Generate(s)
	if err != nil {
		require.Regexp(t, `does not fit the .* limit`, err.Error(), what)
		return false
	}
	if s.Nodes*s.GPUsPerNode <= 24 { // larger ones have been verified by Generate, and take long
		var text strings.Builder
		_, err = p.WriteTo(&text)
		require.NoError(t, err)
		p, err = msccl.Read(strings.NewReader(text.String()))
		require.NoError(t, err)
		report, err := p.Verify(msccl.VerifyOptions{Counts: s.Counts})
		require.NoError(t, err, what)
		require.NoError(t, report.Err(), what)
		require.True(t, report.ResultChecked, what)
		require.Empty(t, report.Warnings, what)
	}
	obstacles, err := p.CheckRuntime(s.Runtime)
	require.NoError(t, err)
	for _, o := range obstacles {
		require.Equal(t, msccl.Restricted, o.Effect, what)
	}
	return true
}

func TestEveryAlgorithmOnEveryShape(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 128))
	tried, fitted := 0, 0
	for _, f := range catalogue {
		for _, a := range f.algorithms {
			shapes := [][2]int{{1, 2}, {2, 1}, {1, 3}, {2, 2}, {5, 1}, {3, 2}, {1, 7}, {2, 4}, {3, 3}, {2 + rng.IntN(4), 2 + rng.IntN(4)}, {5 + rng.IntN(4), 3 + rng.IntN(3)}}
			for _, shape := range shapes {
				if tried++; check(t, randomSpec(rng, f, a, shape[0], shape[1])) {
					fitted++
				}
			}
		}
	}
	assert.Greater(t, fitted, tried*9/10)
}

func TestLargeShapesFit(t *testing.T) {
	for _, s := range []Spec{
		spec("allgather", "ring", 127, 1), spec("allgather", "recursive-doubling", 25, 5), spec("allgather", "inter-first", 16, 8),
		spec("allreduce", "ring", 9, 7), spec("allreduce", "halving-doubling", 16, 8), spec("allreduce", "tree", 41, 3), spec("allreduce", "all-pairs", 11, 7),
		spec("reducescatter", "recursive-halving", 13, 9), spec("broadcast", "ring", 16, 8), spec("broadcast", "tree", 127, 1), spec("broadcast", "direct", 16, 8),
		spec("alltoall", "phased", 16, 8),
	} {
		assert.True(t, check(t, s), s)
	}
}

// This takes minutes, so only `make test-msccl-shapes` asks for it.
func TestEveryCountOfGPUs(t *testing.T) {
	if os.Getenv("NCCLTUNE_EVERY_SHAPE") == "" {
		corpus.Skip(t, "too long for every run: `make test-msccl-shapes` runs it")
	}
	rng := rand.New(rand.NewPCG(3, 128))
	tried, fitted := 0, 0
	for gpus := 2; gpus <= 128; gpus++ {
		for range 5 {
			f, perNode := pickOne(rng, catalogue...), 1+rng.IntN(8)
			for gpus%perNode != 0 {
				perNode--
			}
			if tried++; check(t, randomSpec(rng, f, pickOne(rng, f.algorithms...), gpus/perNode, perNode)) {
				fitted++
			}
		}
	}
	t.Log(fitted, "of", tried, "fitted their runtime")
	assert.Greater(t, fitted, tried*2/3)
}

// traffic counts the chunks sent between GPUs that cross says to count.
func traffic(p *msccl.Program, cross func(from, to int) bool) (chunks, messages int) {
	for _, g := range p.GPUs {
		for _, b := range g.Blocks {
			for _, s := range b.Steps {
				if strings.HasSuffix(string(s.Type), "s") && cross(g.ID, b.Send) {
					chunks, messages = chunks+s.Count, messages+1
				}
			}
		}
	}
	return chunks, messages
}

// A correct program could still be the wrong algorithm. On 4 nodes of 4:
func TestAlgorithmsAreWhatTheyAreCalled(t *testing.T) {
	for _, c := range []struct {
		collective, algorithm, inter             string
		chunks, remoteChunks, remoteSends, ticks int
	}{
		{"allgather", "ring", "", 240, 60, 60, 16},
		{"allgather", "direct", "", 240, 192, 192, 2},
		{"allgather", "recursive-doubling", "", 240, 192, 32, 8},
		{"allgather", "inter-first", "mesh", 240, 48, 48, 7},
		{"allgather", "intra-first", "mesh", 240, 192, 48, 4},
		{"allreduce", "ring", "", 480, 120, 120, 31},
		{"allreduce", "halving-doubling", "", 480, 96, 64, 15},
		{"alltoall", "direct", "", 240, 192, 192, 2},
		{"alltoall", "two-step", "", 384, 192, 48, 6},
		{"alltoall", "phased", "", 384, 192, 48, 8},
	} {
		s := spec(c.collective, c.algorithm, 4, 4)
		s.InterNode = c.inter
		p, err := Generate(s)
		require.NoError(t, err)
		chunks, _ := traffic(p, func(_, _ int) bool { return true })
		remote, sends := traffic(p, func(from, to int) bool { return from/4 != to/4 })
		last := slices.MaxFunc(p.Schedule(), func(a, b msccl.Event) int { return a.Tick - b.Tick })
		assert.Equal(t, []int{c.chunks, c.remoteChunks, c.remoteSends, c.ticks}, []int{chunks, remote, sends, last.Tick + 1}, c)
	}
}

func TestRefusalsNameTheLimitOrTheFlag(t *testing.T) {
	for want, change := range map[string]func(*Spec){
		"the limit is 64 blocks per GPU":                     func(s *Spec) { s.Algorithm, s.Nodes, s.Runtime = "all-pairs", 9, msccl.RCCL },
		"nchannels is 33, and the limit is 32 channels":      func(s *Spec) { s.Instances = 33 },
		"cut to the limit of 64 steps, nchannels is 64, and": func(s *Spec) { s.Nodes, s.Instances = 5, 32 },
		"limit is 32768 chunks":                              func(s *Spec) { s.Collective, s.GPUsPerNode, s.Counts = "alltoallv", 2, [][]int{{1, 1 << 20}, {1, 1}} },
		"limit of 4095 elements per rank":                    func(s *Spec) { s.Nodes, s.Instances = 16, 20 },
		"limit of 1024":                                      func(s *Spec) { s.Nodes = 129 },
		"ask for 2 GPUs or more":                             func(s *Spec) { s.GPUsPerNode = 1 },
		"is no algorithm for allreduce; use one of ring,":    func(s *Spec) { s.Algorithm = "phased" },
		"has no patterns to choose":                          func(s *Spec) { s.InterNode = "tree" },
		"allreduce has no root":                              func(s *Spec) { s.Root = 1 },
		"give --matrix":                                      func(s *Spec) { s.Collective = "alltoallv" },
		"works in place":                                     func(s *Spec) { s.Collective, s.InPlace = "All_To_All", true },
		"give --max-bytes above 0":                           func(s *Spec) { s.Runtime, s.MaxBytes = msccl.MSCCL, 0 },
	} {
		s := spec("allreduce", "", 1, 8)
		change(&s)
		_, err := Generate(s)
		assert.ErrorContains(t, err, want)
	}
}
