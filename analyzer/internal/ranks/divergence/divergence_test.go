package divergence

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/ranks/finding"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/torchtrace"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/torchtrace/tracetest"
	"github.com/nccltune/nccltune/analyzer/internal/rankset"
)

type program func(*tracetest.Log)

// analyze runs one program on each of the ranks 0, 2, 4 and so on.
func analyze(t *testing.T, sets []rankset.Set, programs ...program) Result {
	t.Helper()
	var reader torchtrace.Reader
	var logs []*torchtrace.Log
	for i, run := range programs {
		l := tracetest.New(2 * i)
		run(l)
		log, err := reader.Read(l.Name(), l.Rank, strings.NewReader(l.String()), nil)
		require.NoError(t, err)
		logs = append(logs, log)
	}
	return Analyze(logs, sets)
}

func verdicts(r Result) string {
	var list []string
	for _, f := range r.Findings {
		list = append(list, fmt.Sprint(f.Kind, " ", f.Ranks.Key()))
	}
	return strings.Join(list, "; ")
}

func usual(l *tracetest.Log) { l.Compile("f", "all_reduce").Compile("g", "all_gather") }

func cached(state, key, input string) program {
	return func(l *tracetest.Log) {
		l.Start("f").Code("inference", "all_reduce")
		if state == "miss" {
			l.Schedule("all_reduce")
		}
		l.Artifact("fx_graph_cache_"+state, fmt.Sprintf(`{"key": %q, "cache_bypass_reason": "unpicklable", "components": ["[a] gm: same", "[%s] example_inputs[0]: %s"]}`, key, key, input)).Finish("")
	}
}

func shaped(ns float64, rows int) program {
	return func(l *tracetest.Log) { l.Start("f").Code("inference").Estimate(ns, rows).Finish("") }
}

func ordered(ids ...string) program {
	return func(l *tracetest.Log) { usual(l); l.Compile("h").Order(ids...) }
}

func TestOneOddRank(t *testing.T) {
	for name, tc := range map[string]struct {
		usual, odd program
		want, says string
	}{
		"another collective": {
			usual, func(l *tracetest.Log) { l.Compile("f", "all_reduce").Compile("g", "broadcast") },
			"collective_schedule [0]", "[1/0] of g, at index 0: broadcast, where the majority has all_gather",
		},
		"no collective": {
			usual, func(l *tracetest.Log) { l.Compile("f").Compile("g", "all_gather") },
			"collective_schedule [0]", "nothing, where the majority has all_reduce",
		},
		"another function under the same id": {
			usual, func(l *tracetest.Log) { l.Compile("f", "all_reduce").Compile("h", "broadcast") },
			"collective_schedule [0]; compile_id [0]", "rank 0 first has broadcast in [1/0] of h where rank 2 has all_gather",
		},
		"another order": {
			usual, func(l *tracetest.Log) { l.Compile("g", "all_gather").Compile("f", "all_reduce") },
			"collective_schedule [0]; compile_id [0]", "the order of their collectives",
		},
		"the same collectives in one graph": {
			usual, func(l *tracetest.Log) { l.Compile("f", "all_reduce", "all_gather") }, "compile_id [0]", "never compiled [1/0] of g",
		},
		"a repeated graph": {
			usual, func(l *tracetest.Log) { usual(l); l.Compile("f", "all_reduce") }, "compile_id [0]", "so the ranks still meet",
		},
		"a recompile with other collectives": {
			usual, func(l *tracetest.Log) { usual(l); l.Compile("f", "broadcast") }, "collective_schedule [0]; compile_id [0]", "broadcast",
		},
		"a recompile whose backward is not compiled yet": {
			func(l *tracetest.Log) {
				l.Start("f").Code("forward", "all_gather").Code("backward", "reduce_scatter").Finish("")
			},
			func(l *tracetest.Log) {
				l.Start("f").Code("forward", "all_gather").Code("backward", "reduce_scatter").Finish("")
				l.Start("f").Code("forward", "all_gather").Finish("")
			}, "compile_id [0]", "so the ranks still meet",
		},
		"another reduction": {
			usual, func(l *tracetest.Log) {
				l.Start("f").Record(`"inductor_output_code": {}`, "torch.ops._c10d_functional.all_reduce.default(x, 'max', '0')\ntorch.ops._c10d_functional.wait_tensor.default(x)")
				l.Finish("").Compile("g", "all_gather")
			},
			"collective_schedule [0]", "all_reduce max, where the majority has all_reduce sum",
		},
		"a failure": {
			shaped(1, 8), func(l *tracetest.Log) { l.Start("f").Finish(`"fail_type": "Unsupported", "fail_reason": "no way"`) },
			"compile_id [0]", "failed: Unsupported: no way",
		},
		"killed while compiling": {
			usual, func(l *tracetest.Log) { l.Compile("f", "all_reduce").Start("g") }, "compile_id [0]", "still compiling",
		},
		"a log cut short": {
			usual, func(l *tracetest.Log) { l.Compile("f", "all_reduce").WriteString("V0822 14:0") }, "", "",
		},
		"an empty log":        {usual, func(*tracetest.Log) {}, "", ""},
		"a cold cache":        {cached("hit", "k", "8"), cached("miss", "k", "8"), "cache [0]", "the cache of rank 0 was cold"},
		"one warm cache":      {cached("miss", "k", "8"), cached("hit", "k", "8"), "cache [0]", "the cache of ranks 2, 4 was cold"},
		"other inputs":        {cached("hit", "k", "8"), cached("miss", "l", "5"), "cache [0]", "differ in example_inputs[0]"},
		"a bypass":            {cached("miss", "k", "8"), cached("bypass", "", ""), "cache [0]", "unpicklable"},
		"keys alone":          {cached("miss", "k", "cuda:0"), cached("miss", "l", "cuda:1"), "", ""},
		"estimates alone":     {shaped(1e6, 8), shaped(3e6, 8), "", ""},
		"another shape":       {shaped(1, 8), shaped(1, 5), "tensor_metadata [0]", "mm -> float16[5, 16]"},
		"another call":        {ordered("0/0", "1/0"), ordered("0/0", "0/0"), "execution_order [0]", "different collectives"},
		"cached calls":        {ordered("0/0", "1/0"), ordered("", "1/0"), "", ""},
		"one step fewer":      {ordered("0/0", "2/0", "0/0"), ordered("0/0"), "execution_order [0]", "no further call"},
		"a local call fewer":  {ordered("0/0", "2/0"), ordered("0/0"), "", ""},
		"ids not in the logs": {ordered("7/0"), ordered("8/0"), "execution_order [0]", "[8/0], where the majority has [7/0]"},
		"a backward that a hit loaded early": {
			func(l *tracetest.Log) { l.Start("f").Code("forward", "all_gather").Schedule("all_gather").Finish("") },
			func(l *tracetest.Log) {
				l.Start("f").Code("forward", "all_gather").Code("backward", "reduce_scatter").Artifact("aotautograd_cache_hit", "{}").Finish("")
			}, "", "",
		},
	} {
		r := analyze(t, nil, tc.odd, tc.usual, tc.usual)
		assert.Equal(t, tc.want, verdicts(r), name)
		assert.Contains(t, fmt.Sprint(r.Findings), tc.says, name)
		assert.Equal(t, strings.ReplaceAll(tc.want, "[0]", "[]"), verdicts(analyze(t, nil, tc.odd, tc.usual)), "%s, on a tie", name)
	}
}

func TestEachGraphHasItsOwnMajority(t *testing.T) {
	r := analyze(t, nil, usual,
		func(l *tracetest.Log) { l.Compile("f", "broadcast").Compile("g", "all_gather") },
		func(l *tracetest.Log) { l.Compile("f", "all_reduce").Compile("g", "broadcast") })
	assert.Equal(t, "collective_schedule [2]; collective_schedule [4]", verdicts(r))
}

func TestSets(t *testing.T) {
	last := func(l *tracetest.Log) { l.Compile("loss", "all_reduce") }
	odd := func(l *tracetest.Log) { l.Compile("loss", "reduce") }
	assert.NotEmpty(t, analyze(t, nil, usual, usual, last, last).Findings)
	assert.Empty(t, analyze(t, []rankset.Set{{0, 2}}, usual, usual, last, last).Findings)
	r := analyze(t, []rankset.Set{{0, 2}, {4, 6, 8}}, usual, usual, last, odd, last)
	assert.Equal(t, "collective_schedule [6]", verdicts(r))
	assert.Equal(t, rankset.Set{4, 6, 8}, r.Findings[0].Set)
}

func TestNoDataIsNotAgreement(t *testing.T) {
	for _, check := range analyze(t, nil, usual, usual).Checks {
		hasData := strings.HasPrefix(check.Name, "collective") || check.Name == "compile ids"
		assert.Equal(t, map[bool]finding.Outcome{true: finding.Agree, false: finding.NoData}[hasData], check.Outcome, check.Name)
	}
}

func randomProgram(seed uint64) program {
	return func(l *tracetest.Log) {
		r := rand.New(rand.NewPCG(seed, 2))
		pick := func(items ...string) string { return items[r.IntN(len(items))] }
		for range r.IntN(4) {
			l.Start(pick("f", "g"))
			for range r.IntN(3) {
				ops := []string{pick("all_reduce", "broadcast"), "all_gather"}[:r.IntN(3)]
				if l.Code(pick("forward", "backward"), ops...); r.IntN(2) == 0 {
					l.Schedule(ops...).Estimate(r.Float64(), r.IntN(2))
				}
				l.Artifact(pick("fx_graph", "aotautograd")+"_cache_"+pick("hit", "miss", "bypass"), `{"key": "`+pick("k", "l")+`"}`)
			}
			if r.IntN(6) > 0 {
				l.Finish(pick("", "", `"fail_type": "E"`))
			}
		}
		l.Order([]string{pick("0/0", ""), pick("0/1", "1/0"), "0/0"}[:r.IntN(4)]...).WriteString(pick("", "", "", "V08"))
	}
}

func TestTheMajorityIsNeverBlamed(t *testing.T) {
	for seed := range uint64(300) {
		a, b, c := randomProgram(seed), randomProgram(seed+1000), randomProgram(seed+2000)
		require.Empty(t, analyze(t, nil, a, a).Findings, seed)
		for _, f := range analyze(t, nil, a, b, a, c, a).Findings {
			require.Empty(t, f.Ranks.Without(rankset.Set{2, 6}), "seed %d: %s", seed, f.Summary)
		}
	}
}
