package tuning

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/job/launch"
	"github.com/nccltune/nccltune/internal/nccl"
)

func TestEveryLineOfTheTemplateIsValid(t *testing.T) {
	p := NewPlan()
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
	p := NewPlan()
	require.NoError(t, p.read("f", strings.NewReader("launcher = 'srun\u00a0-N\u00a0{nodes}'")))
	assert.Equal(t, []string{"srun", "-N", "{nodes}"}, p.Launcher)
}

func TestBadPlans(t *testing.T) {
	for text, want := range map[string]string{
		"\nshape = '1x8'":            `f:2: unknown key "shape"`,
		"\nshapes = ['8']":           `f:2: shapes: "8" is not a shape`,
		"collectives = 'alltoall'":   "f:1: collectives: NCCL never asks a tuner about alltoall",
		"[job]\nbudget = 5":          `f:2: unknown key "job.budget"`,
		"[job]\nmetric = 'time'":     "f:2: job.metric: \"time\" is neither wall nor a pattern",
		"version = 2":                "upgrade nccltune",
		"launcher = \"srun 'open\"":  "f:1: launcher: Unterminated single-quoted string",
		"sizes = 1K-1G":              "f:1: ",
		strings.Repeat("#\n", 1<<20): "over the limit",
	} {
		p := NewPlan()
		assert.ErrorContains(t, p.read("f", strings.NewReader(text)), want)
	}
}

func TestValuesStaySingleArguments(t *testing.T) {
	s := &Session{Plan: NewPlan(), Library: "/a b/libnccl-tuner.so"}
	require.NoError(t, s.Plan.read("f", strings.NewReader(`launcher = "launch --name 'x y; {nodes}' env {env}"`+"\nbenchmark = ['/my tests/{collective}_perf', '$HOME']\ndatatype = 'a b'")))
	c := s.command(request{target: target{Placement: Placement{2, 4}, collective: nccl.ReduceScatter, first: 8, last: 64, factor: 2}}, "/d")
	assert.Equal(t, []string{"launch", "--name", "x y; 2", "env"}, c.Argv[:4])
	assert.Contains(t, c.Argv, "LD_LIBRARY_PATH=/a b")
	assert.Equal(t, "/my tests/reduce_scatter_perf|$HOME|-b|8|-e|64|-f|2|-g|1|-n|20|-w|5|-c|1|-d|a b", strings.Join(c.Argv[len(c.Argv)-18:], "|"))
	assert.Equal(t, "none", c.Env.Get(launch.ProfilerVariable), "timed with the profiler off")
	assert.Empty(t, c.Env.Get("NCCL_ALGO"))
}

func TestTuningLinesStayInTheOutput(t *testing.T) {
	s := &Session{Plan: NewPlan(), Library: "/libnccl-tuner.so", Env: []string{"NCCL_DEBUG_FILE=nccl.%p.log"}}
	s.Plan.Benchmark = []string{"tests"}
	assert.Empty(t, s.command(request{observed: true}, "/d").Env.Get("NCCL_DEBUG_FILE"))
}

func TestSizesBracketAWorkloads(t *testing.T) {
	for _, c := range [][4]uint64{{25 << 20, 1 << 20, 25 << 15, 25 << 20}, {25 << 20, 16, 8, 32 << 20}, {15 << 20, 16, 8, 16 << 20}, {4096, 5000, 4096, 8192}} {
		target := target{first: c[0], last: c[0], factor: 2}
		target.include(c[1])
		sizes := target.sizes()
		assert.Equal(t, c[2], sizes[0])
		assert.Equal(t, c[3], sizes[len(sizes)-1])
	}
}

func FuzzPlan(f *testing.F) {
	f.Add(Template)
	f.Fuzz(func(t *testing.T, text string) {
		p := NewPlan()
		if p.read("f", strings.NewReader(text)) != nil {
			return
		}
		targets, _ := p.targets(nil)
		for _, target := range targets {
			assert.NotEmpty(t, target.sizes())
		}
	})
}

func FuzzJournal(f *testing.F) {
	f.Add(`{"version":1,"plan":"p"}` + "\n" + `{"key":"k","outcome":{"number":2}}` + "\n{")
	f.Fuzz(func(t *testing.T, text string) {
		j := &journal{entries: map[string]outcome{}}
		if whole, _, err := j.load(strings.NewReader(text), entry{Plan: "p"}); err == nil && whole > 0 {
			assert.Equal(t, byte('\n'), text[whole-1])
		}
	})
}
