package msccl_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	mscclgen "github.com/nccltune/nccltune/analyzer/internal/msccl/generate"
	"github.com/nccltune/nccltune/analyzer/msccl"
)

// A mutation changes step i of a block, and reports whether it could.
type mutation func(rng *rand.Rand, steps []msccl.Step, i int) bool

func nudge(rng *rand.Rand) int { return 2*rng.IntN(2) - 1 }

var mutations = []struct {
	name  string
	apply mutation
}{
	{"drop a dependency", func(_ *rand.Rand, steps []msccl.Step, i int) bool {
		had := steps[i].DepBlock >= 0
		steps[i].DepBlock, steps[i].DepStep = -1, -1
		return had
	}},
	{"drop a flag", func(_ *rand.Rand, steps []msccl.Step, i int) bool {
		had := steps[i].HasDep
		steps[i].HasDep = false
		return had
	}},
	{"move a dependency", func(rng *rand.Rand, steps []msccl.Step, i int) bool {
		if steps[i].DepBlock >= 0 {
			steps[i].DepStep += nudge(rng)
		}
		return steps[i].DepBlock >= 0
	}},
	{"swap steps", func(_ *rand.Rand, steps []msccl.Step, i int) bool {
		if i > 0 {
			steps[i-1], steps[i] = steps[i], steps[i-1]
		}
		return i > 0
	}},
	{"shift an offset", func(rng *rand.Rand, steps []msccl.Step, i int) bool {
		*[]*int{&steps[i].SrcOffset, &steps[i].DstOffset}[rng.IntN(2)] += nudge(rng)
		return true
	}},
	{"change a count", func(rng *rand.Rand, steps []msccl.Step, i int) bool {
		steps[i].Count += nudge(rng)
		return true
	}},
}

// mutant also gives the steps that the changed ones used to wait for.
func mutant(rng *rand.Rand, original *msccl.Program, apply mutation) (_ *msccl.Program, awaited []msccl.Position) {
	for range 200 {
		p := *original
		p.GPUs = slices.Clone(p.GPUs)
		g := &p.GPUs[rng.IntN(len(p.GPUs))]
		g.Blocks = slices.Clone(g.Blocks)
		b := &g.Blocks[rng.IntN(len(g.Blocks))]
		steps := b.Steps
		if b.Steps = slices.Clone(steps); len(steps) == 0 || !apply(rng, b.Steps, rng.IntN(len(steps))) {
			continue
		}
		for i, s := range steps {
			if s != b.Steps[i] && s.DepBlock >= 0 {
				awaited = append(awaited, msccl.Position{GPU: g.ID, Block: s.DepBlock, Step: s.DepStep})
			}
		}
		return &p, awaited
	}
	return nil, nil
}

// confirm fails unless running the program on numbers bears the verdict out. The
// program's range of sizes must have no end, so that a piece can be one chunk.
func confirm(t *testing.T, rng *rand.Rand, p *msccl.Program, what string, awaited ...msccl.Position) msccl.Class {
	t.Helper()
	report := verify(t, p)
	depth := map[msccl.Protocol]int{msccl.Simple: 2, msccl.LL: 8, msccl.LL128: 8}[p.Protocol]
	if len(report.Faults) == 0 {
		for _, placement := range report.Placements {
			for _, depth := range []int{0, 0, depth} {
				m := machine{p: p, inPlace: placement == msccl.InPlace, depth: depth}
				require.Equal(t, right, m.run(rng, nil), what)
			}
			for _, late := range awaited { // the schedules most likely to show a missed race
				m := machine{p: p, inPlace: placement == msccl.InPlace}
				require.Equal(t, right, m.run(rng, &late), what)
			}
		}
		return "-"
	}
	fault := report.Faults[0]
	what += ": " + fault.Error()
	m := machine{p: p, inPlace: fault.Placement == msccl.InPlace || fault.Placement == "" && p.InPlace}
	switch fault.Class {
	case msccl.Race:
		if len(fault.At) == 1 { // an overlap within a step, whose result is not defined
			break
		}
		// Each of the two steps can be made to come last.
		for i := range 2 {
			late, early, m := fault.At[i], fault.At[1-i], m
			late.Line, early.Line = 0, 0
			m.run(rng, &late)
			require.Greater(t, slices.Index(m.trace, late), slices.Index(m.trace, early), what)
		}
	case msccl.Result:
		require.Equal(t, wrong, m.run(rng, nil), what)
	case msccl.Deadlock:
		require.Equal(t, hung, m.run(rng, nil), what)
	case msccl.FIFODeadlock:
		bounded := machine{p: p, inPlace: m.inPlace, depth: depth}
		require.Equal(t, right, m.run(rng, nil), what)
		require.Equal(t, hung, bounded.run(rng, nil), what)
	default:
		require.Contains(t, []outcome{crashed, refused, hung, leftOver}, m.run(rng, nil), what)
	}
	return fault.Class
}

func mutate(t *testing.T, rng *rand.Rand, p *msccl.Program, rounds int, seen map[msccl.Class]int) {
	t.Helper()
	p.MaxBytes = 0
	seen[confirm(t, rng, p, p.Name)]++
	for _, m := range mutations {
		for round := range rounds {
			if changed, awaited := mutant(rng, p, m.apply); changed != nil {
				seen[confirm(t, rng, changed, fmt.Sprint(p.Name, ", ", m.name, " ", round), awaited...)]++
			}
		}
	}
}

func TestMutantsOfGeneratedPrograms(t *testing.T) {
	rng, seen := rand.New(rand.NewPCG(7, 7)), map[msccl.Class]int{}
	for _, offer := range mscclgen.Catalogue() {
		for _, algorithm := range offer.Algorithms {
			for i, shape := range [][2]int{{1, 4}, {2, 3}, {3, 1}} {
				if offer.Collective == "alltoallv" {
					continue
				}
				p, err := mscclgen.Generate(mscclgen.Spec{
					Collective: offer.Collective, Algorithm: algorithm, Nodes: shape[0], GPUsPerNode: shape[1],
					Instances: 1 + i/2, Channels: 1, Runtime: runtimes[(i+1)%3], MaxBytes: 1 << 20,
				})
				require.NoError(t, err)
				mutate(t, rng, p, 8, seen)
			}
		}
	}
	t.Log(seen)
	for _, class := range []msccl.Class{"-", msccl.Structure, msccl.Bounds, msccl.Unmatched, msccl.Deadlock, msccl.Race, msccl.Result} {
		assert.Greater(t, seen[class], 10, class)
	}
}

func TestMutantsOfRealFiles(t *testing.T) {
	rng, seen := rand.New(rand.NewPCG(8, 8)), map[msccl.Class]int{}
	for _, row := range verdicts(t) {
		if text := corpusText(t, row["file"]); len(text) < 50<<10 {
			mutate(t, rng, read(t, text), 4, seen)
		}
	}
	t.Log(seen)
	for _, class := range []msccl.Class{"-", msccl.Deadlock, msccl.Race, msccl.Result, msccl.FIFODeadlock} {
		assert.Positive(t, seen[class], class)
	}
}
