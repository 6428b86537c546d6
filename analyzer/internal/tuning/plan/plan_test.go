package plan

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

func TestEveryLineOfTheTemplateIsValid(t *testing.T) {
	p := New()
	uncommented := regexp.MustCompile(`(?m)^# (\w+ = |\[job\])`).ReplaceAllString(Template, "$1")
	require.NoError(t, p.read("f", strings.NewReader("\ufeff"+strings.ReplaceAll(uncommented, "\n", "\r\n"))))
	require.NoError(t, p.Check(false))
	assert.Equal(t, 45*time.Minute, p.Budget.Time)
	assert.Equal(t, []string{"torchrun", "--nproc-per-node", "8", "train.py", "--steps", "50"}, p.Job.Command)
	for _, key := range p.Keys() {
		assert.Contains(t, uncommented, "\n"+strings.TrimPrefix(key.Name, "job.")+" = ")
	}
}

func TestAPastedCommandIsCutAtItsNoBreakSpaces(t *testing.T) {
	p := New()
	require.NoError(t, p.read("f", strings.NewReader("launcher = 'srun\u00a0-N\u00a0{nodes}'")))
	assert.Equal(t, []string{"srun", "-N", "{nodes}"}, p.Launcher)
}

func TestOnlyVariablesTuneAllToAll(t *testing.T) {
	p := New()
	require.NoError(t, p.read("f", strings.NewReader("collectives = 'alltoall'\nshapes = '1x8'")))
	require.ErrorContains(t, p.Check(false), "add --variables")
	require.NoError(t, p.read("f", strings.NewReader(`vary = ['A=1, "b,c",unset,1']`)))
	require.NoError(t, p.Check(false))
	assert.Equal(t, [][]nccl.Variable{{{Name: "A", Value: "1"}, {Name: "A", Value: "b,c"}, {Name: "A", Unset: true}}}, p.Vary)

	targets := []runner.Target{p.Target(p.Shapes[0], nccl.AllToAll), p.Target(runner.Hosts{Count: 2, GPUs: 1}, nccl.SendRecv)}
	targets[1].First = 1000
	back, err := p.ParseTargets(FormatTargets(targets))
	require.NoError(t, err)
	assert.Equal(t, targets, back)
}

func TestBadPlans(t *testing.T) {
	for text, want := range map[string]string{
		"\nshape = '1x8'":              `f:2: unknown key "shape"`,
		"\nshapes = ['8']":             `f:2: shapes: "8" is not a shape`,
		"collectives = 'gather'":       "f:1: collectives: NCCL never asks a tuner about gather",
		"vary = ['A']":                 `"A" is not a name and its values`,
		"vary = ['A=1', 'A=2']":        "A is given twice",
		"vary = ['NCCL_PROTO=LL128']":  "never searched, since it can turn on LL128",
		"vary = ['NCCL_IB_HCA=unset']": "never searched, since it is a fact of the site",
		"vary = ['LD_PRELOAD=a.so']":   "may not set LD_PRELOAD",
		"[job]\nbudget = 5":            `f:2: unknown key "job.budget"`,
		"[job]\nmetric = 'time'":       "f:2: job.metric: \"time\" is neither wall nor a pattern",
		"version = 2":                  "upgrade nccltune",
		"launcher = \"srun 'open\"":    "f:1: launcher: Unterminated single-quoted string",
		"sizes = 1K-1G":                "f:1: ",
		strings.Repeat("#\n", 1<<20):   "over the limit",
	} {
		p := New()
		assert.ErrorContains(t, p.read("f", strings.NewReader(text)), want)
	}
}

func FuzzPlan(f *testing.F) {
	f.Add(Template)
	f.Add(`vary = ['NCCL_IB_HCA="a,b",c,unset']`)
	f.Fuzz(func(t *testing.T, text string) {
		p := New()
		if p.read("f", strings.NewReader(text)) != nil {
			return
		}
		for _, hosts := range p.Shapes {
			assert.NotEmpty(t, p.Target(hosts, nccl.AllReduce).Sizes())
		}
	})
}

func TestFlagValues(t *testing.T) {
	ranges, err := ParseRanges("1M-, 0-64K,64K-1M")
	require.NoError(t, err)
	assert.Equal(t, []rules.Range{{Min: 0, Max: 65536}, {Min: 65537, Max: 1 << 20}, {Min: 1<<20 + 1, Max: rules.NoLimit}}, ranges)
	_, err = ParseRanges("0-2K,1K-4K")
	assert.ErrorContains(t, err, "overlap")
	for _, text := range []string{"5%", "5", "0.05"} {
		gain, err := ParseGain(text)
		require.NoError(t, err)
		assert.InDelta(t, 0.05, gain, 1e-12)
	}
}

func TestABareGainIsExplained(t *testing.T) {
	assert.Contains(t, GainNote("0.5"), "0.5 is read as 50%")
	assert.Contains(t, GainNote("1.5"), "1.5 is read as 1.5%")
	assert.Contains(t, GainNote("0.07"), "read as 7%:")
	for _, plain := range []string{"", "0", "0.5%"} {
		assert.Empty(t, GainNote(plain))
	}
	p := New()
	require.NoError(t, p.read("f", strings.NewReader("min_gain = 0.5")))
	assert.Equal(t, "0.5", p.MinGainText)
}

func TestAJobsPlaceholdersNeedAShape(t *testing.T) {
	command := []string{"srun", "--nodes={nodes}", "train"}
	for _, p := range []Plan{
		{Job: Job{Command: command, Sweep: true}}, {Job: Job{Command: command}},
		{Job: Job{Command: command, Metric: WallTime}, Workload: []string{"recording"}},
	} {
		assert.ErrorContains(t, p.Check(true), "has {nodes}, and there is no shape")
		p.Shapes = []runner.Hosts{{Count: 2, GPUs: 8}}
		assert.NoError(t, p.Check(true))
	}
	neverRun := Plan{Job: Job{Command: command}, Workload: []string{"recording"}}
	assert.NoError(t, neverRun.Check(false))
}

func TestOnlyLaunchesThatMeasuredTheWrongDatatypeAreNotReused(t *testing.T) {
	for typed, want := range map[string]string{"bf16": "bfloat16", "FP16": "half", "bfloat16": "", "fp32": "", "other": ""} {
		p := Plan{Datatype: typed, Benchmark: []string{"tests"}}
		assert.Equal(t, want, p.Identity(nil).Datatype, typed)
		p.Benchmark = nil
		assert.Empty(t, p.Identity(nil).Datatype, "the built-in benchmark has always known %s", typed)
	}
}

func FuzzTargets(f *testing.F) {
	f.Add("sendrecv on 2x8 at 1MiB-64MiB; alltoall on 1x4 at 8-1K")
	f.Fuzz(func(t *testing.T, text string) {
		p := New()
		targets, err := p.ParseTargets(text)
		if err != nil {
			return
		}
		again, err := p.ParseTargets(FormatTargets(targets))
		require.NoError(t, err)
		assert.Equal(t, targets, again)
	})
}
