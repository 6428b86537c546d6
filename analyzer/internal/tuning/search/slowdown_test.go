package search

import (
	"math"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

var slowdownShape = measure.NewShape(nccl.AllReduce, 1, 8)

func rulesThatTook(micros float64) []rules.Rule {
	rule := rules.Rule{Conditions: slowdownShape.Over(rules.All)}
	rule.Evidence.BaselineTime = rules.BaselineTime{BaselineBytes: 4096, BaselineMicros: micros}
	return []rules.Rule{rule}
}

func baselineRuns(bytes uint64, micros ...float64) (samples []measure.Sample) {
	for run, time := range micros {
		s := measure.Sample{Shape: slowdownShape, Bytes: bytes, Setting: nccl.DefaultSetting, Run: strconv.Itoa(run)}
		s.SetTime(time)
		samples = append(samples, s)
	}
	return samples
}

func TestSlowdowns(t *testing.T) {
	inJob := baselineRuns(4096, 300, 300)
	inJob[0].Placement = measure.InJob
	inJob[1].Placement = measure.InJob
	for name, c := range map[string]struct {
		fresh []measure.Sample
		now   float64
	}{
		"as before":                    {baselineRuns(4096, 98, 104, 101), 0},
		"faster":                       {baselineRuns(4096, 50, 51, 49), 0},
		"a quarter slower":             {baselineRuns(4096, 125, 125, 125), 125},
		"one run, twice as slow":       {baselineRuns(4096, 200), 200},
		"one run, a little slow":       {baselineRuns(4096, 130), 0},
		"one of three runs is slow":    {baselineRuns(4096, 100, 220, 100), 0},
		"a larger size, in proportion": {baselineRuns(16384, 400, 400), 0},
		"a larger size, far slower":    {baselineRuns(8192, 400, 400), 200},
		"a smaller size, far slower":   {baselineRuns(2048, 200, 200), 200},
		"a job against a benchmark":    {inJob, 0},
	} {
		found := FindSlowdowns(rulesThatTook(100), nil, c.fresh)
		if c.now == 0 {
			assert.Empty(t, found, name)
		} else if assert.Len(t, found, 1, name) {
			assert.InDelta(t, c.now, found[0].Now, 1e-6, name)
		}
	}
}

func TestNoiseIsSeldomASlowdown(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	launch := func() float64 { return 100 * math.Exp(0.07*random.NormFloat64()) }
	warned := 0
	for range 1000 {
		warned += len(FindSlowdowns(rulesThatTook(launch()), nil, baselineRuns(4096, launch(), launch(), launch())))
	}
	assert.Less(t, warned, 10)
}
