package librarytest

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/corpus"
	"github.com/nccltune/nccltune/internal/host"
	"github.com/nccltune/nccltune/internal/host/hosttest"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

// randomRules overlap heavily, and crowd their ends near a few sizes.
func randomRules(r *rand.Rand) string {
	centres := []uint64{0, 1 << r.IntN(64), r.Uint64() >> r.IntN(64), rules.NoLimit}
	size := func() uint64 { return pick(r, centres...) + r.Uint64N(1<<r.IntN(30)) - r.Uint64N(3) }
	var text strings.Builder
	for range pick(r, 0, 1, 5, 40, 600) {
		low := size()
		high := pick(r, size(), low, low+r.Uint64N(20))
		fmt.Fprintf(&text, "%s,%d,%d,%s,%s,%d,%d,%d,%d,%d\n", pick(r, nccl.AllReduce, nccl.AllReduce, nccl.Collective(r.IntN(5))),
			min(low, high), max(low, high), nccl.Algorithm(r.IntN(8)-1), nccl.Protocol(r.IntN(4)-1), pick(r, -1, 1+r.IntN(64)),
			pick(r, -1, -1, 1, 2), pick(r, -1, -1, 8, 16), pick(r, -1, -1, 1, 2), pick(r, -1, -1, 0, 1))
	}
	return text.String()
}

// agree asks the library about the edges of the rules, and compares it with rules.Decide.
func agree(t *testing.T, r *rand.Rand, h *host.Host, path string, calls int) (fired int) {
	t.Helper()
	parsed, err := rules.Load(path)
	require.NoError(t, err)
	require.NoError(t, h.Setenv("NCCL_TUNER_CONFIG_FILE", path))
	for _, shape := range [][2]int{{1, 8}, {2, 16}, {4, 32}} {
		c := open(t, h, shape[0], shape[1])
		for range calls {
			q := host.Query{Collective: nccl.Collective(r.IntN(5)), Bytes: r.Uint64() >> r.IntN(65), PipeOps: 1 + r.IntN(2), RegBuff: r.IntN(2)}
			if len(parsed.Rules) > 0 && r.IntN(8) > 0 {
				near := pick(r, parsed.Rules...)
				q.Collective, q.Bytes = near.Collective, pick(r, near.Bytes.Min, near.Bytes.Max)+r.Uint64N(3)-1
			}
			for a := range q.Costs {
				for p := range q.Costs[a] {
					q.Costs[a][p] = pick(r, nccl.NotOffered, 10, 10+90*r.Float32(), 10+90*r.Float32(), 1280, 3000*r.Float32()+10)
				}
			}
			want := rules.Decide(parsed.Rules, rules.Call{Collective: q.Collective, Bytes: q.Bytes, Nodes: shape[0], Ranks: shape[1], PipeOps: q.PipeOps, RegBuff: q.RegBuff}, q.Costs)
			require.Equal(t, want.Setting, changes(t, c, q), "%s %v %+v", path, shape, q)
			if want.Rule >= 0 {
				fired++
			}
		}
		require.NoError(t, c.Finalize())
	}
	return fired
}

func TestLookupEqualsExplain(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	h := hosttest.Start(t, 6)
	fired := 0
	for range 40 {
		fired += agree(t, r, h, config(t, randomRules(r)), 100)
	}
	require.Greater(t, fired, 2000)
}

func TestRealConfigs(t *testing.T) {
	paths, err := filepath.Glob(corpus.Path(t, "tuning", "configs", "*.conf"))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	r := rand.New(rand.NewPCG(3, 4))
	h := hosttest.Start(t, 6)
	for _, path := range paths {
		require.Positive(t, agree(t, r, h, path, 100), path)
	}
}
