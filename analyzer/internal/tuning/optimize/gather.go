package optimize

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
)

// A sweep is one shape's measurements on their way to a Group. All costs in it
// are logarithms, so that noise is relative and a difference is a ratio.
type sweep struct {
	Options
	group    *Group
	warnings []diag.Problem

	sizes      []uint64
	usualStep  float64 // from one size to the next, in logarithms
	baseline   *curve  // nil if the default was not measured
	candidates []*curve
	trials     []trial // for each size
	recorded   bool    // every sample is of a job
	// inHundredths says that the metric is a bandwidth with two decimals.
	inHundredths bool
	// For each size: how much it matters (1 on average), how far runs differ,
	// and how much of that a run shares with the next size.
	weights, deviation, correlation []float64

	// likelyDeviation fills in for deviation where there are too few repeats.
	likelyDeviation []float64
	// defaultRan is the pair that NCCL chose at each size, where that is known.
	defaultRan map[uint64]nccl.Pair

	laid []piece // the answer
}

// A curve is one setting's cells, one for each size of the sweep.
type curve struct {
	nccl.Setting
	cells []cell
}

type cell struct {
	points []point
	runs   []runCost // empty where the setting was not measured
	cost   float64   // their mean
	// isDefault marks a size at which the setting is what NCCL runs anyway. It
	// has the default's cost there, and no runs of its own.
	isDefault bool
	// The rest is the comparison with the default, where compared is set.
	compared    bool
	advantage   float64 // the default's cost less this one's
	stdErr, dof float64
	leastErr    float64 // assumed, so it has no degrees of freedom
	rounding    float64 // the most of the advantage that rounding could give
	provisional bool
	wins        bool
}

func (c *cell) measured() bool { return len(c.runs) > 0 }

func (c *cell) known() bool { return c.measured() || c.isDefault }

// launches counts the runs, those that only gave a spike included.
func (c *cell) launches() int {
	seen := map[int]bool{}
	for _, p := range c.points {
		seen[p.run] = true
	}
	return len(seen)
}

type point struct {
	run      int
	datatype string
	cost     float64
}

type runCost struct {
	run  int
	cost float64
}

func (s *sweep) curves() []*curve {
	if s.baseline == nil {
		return s.candidates
	}
	return append([]*curve{s.baseline}, s.candidates...)
}

func (s *sweep) warn(cause, cure string) {
	s.warnings = append(s.warnings, diag.Problem{Cause: s.group.Shape.String() + ": " + cause, Cure: cure})
}

func gather(shape measure.Shape, samples []*measure.Sample, o Options) *sweep {
	s := &sweep{Options: o, group: &Group{Shape: shape}, defaultRan: map[uint64]nccl.Pair{}}
	for _, sample := range samples {
		s.sizes = append(s.sizes, sample.Bytes)
	}
	slices.Sort(s.sizes)
	s.sizes = slices.Compact(s.sizes)
	s.trials, s.recorded = make([]trial, len(s.sizes)), true
	for _, sample := range samples {
		s.recorded = s.recorded && sample.Placement == measure.InJob
		if i, _ := slices.BinarySearch(s.sizes, sample.Bytes); sample.Setting != nccl.DefaultSetting {
			s.trials[i] = trial{true, s.trials[i].wrong || sample.Wrong > 0}
		}
	}
	s.inHundredths = o.Metric == measure.Bandwidth && !slices.ContainsFunc(samples, func(sample *measure.Sample) bool {
		bandwidth := sample.Values[measure.Bandwidth]
		return bandwidth != math.Round(100*bandwidth)/100
	})
	var steps []float64
	for i := 1; i < len(s.sizes); i++ {
		steps = append(steps, math.Log(float64(s.sizes[i])/float64(s.sizes[i-1])))
	}
	s.usualStep = Median(steps)
	s.group.Origin = s.origin(samples)
	samples = s.commonDatatypes(samples)

	label := labelByWhatRan(samples)
	rejected := s.reject(samples, label)
	type launch struct {
		name    string
		setting nccl.Setting
	}
	runs, curves := map[launch]int{}, map[nccl.Setting]*curve{}
	for _, sample := range samples {
		setting, cost := label(sample), sample.Cost(o.Metric)
		if rejected[setting] || rejected[sample.Setting] || !(cost > 0) || math.IsInf(cost, 0) {
			continue
		}
		if setting == nccl.DefaultSetting && sample.Ran.Exact() {
			s.defaultRan[sample.Bytes] = sample.Ran.Pair
		}
		key := launch{sample.Run, sample.Setting}
		runs[key] = cmp.Or(runs[key], len(runs)+1)
		if curves[setting] == nil {
			curves[setting] = &curve{setting, make([]cell, len(s.sizes))}
		}
		i, _ := slices.BinarySearch(s.sizes, sample.Bytes)
		c := &curves[setting].cells[i]
		c.points = append(c.points, point{runs[key], sample.Datatype, math.Log(cost)})
	}
	if rejected[nccl.DefaultSetting] {
		s.warn("NCCL's default computed wrong results, so no rule is made", "mend the machine before tuning it")
		return s
	}
	s.baseline = curves[nccl.DefaultSetting]
	delete(curves, nccl.DefaultSetting)
	for _, setting := range slices.SortedFunc(maps.Keys(curves), nccl.Setting.Compare) {
		s.candidates = append(s.candidates, curves[setting])
	}
	s.reduce()
	s.markDefaults()
	return s
}

func (s *sweep) markDefaults() {
	for _, c := range s.candidates {
		for i, size := range s.sizes {
			if ran, ok := s.defaultRan[size]; ok && c.Setting == (nccl.Setting{Pair: ran}) && !c.cells[i].measured() {
				c.cells[i].isDefault, c.cells[i].cost = true, s.baseline.cells[i].cost
			}
		}
	}
}

func (s *sweep) origin(samples []*measure.Sample) (o measure.Origin) {
	hardware, versions := map[string]bool{}, map[string]bool{}
	for _, sample := range samples {
		hardware[sample.Hardware], versions[sample.NCCLVersion] = true, true
		o.Simulated = o.Simulated || sample.Simulated
	}
	list := func(names map[string]bool, what string) string {
		delete(names, "")
		all := strings.Join(slices.Sorted(maps.Keys(names)), " and ")
		if len(names) > 1 {
			s.warn("the runs are from different "+what+": "+all, "compare settings on one machine and release")
		}
		return all
	}
	o.Hardware, o.NCCLVersion = list(hardware, "GPUs"), list(versions, "NCCL releases")
	return o
}

// commonDatatypes keeps settings from being compared on different work.
func (s *sweep) commonDatatypes(samples []*measure.Sample) []*measure.Sample {
	settings, users := map[nccl.Setting]bool{}, map[string]map[nccl.Setting]bool{}
	for _, sample := range samples {
		if sample.Datatype == "" {
			continue
		}
		if users[sample.Datatype] == nil {
			users[sample.Datatype] = map[nccl.Setting]bool{}
		}
		settings[sample.Setting], users[sample.Datatype][sample.Setting] = true, true
	}
	partial := slices.DeleteFunc(slices.Sorted(maps.Keys(users)), func(name string) bool { return len(users[name]) == len(settings) })
	switch len(partial) {
	case 0:
	case len(users):
		s.warn("no datatype was measured under every setting, so a gain may be a datatype's", "measure them all with the same -d")
	default:
		s.warn("skipped the rows of "+strings.Join(partial, " and ")+", which not every setting was measured with", "")
		return slices.DeleteFunc(slices.Clone(samples), func(sample *measure.Sample) bool {
			return sample.Wrong <= 0 && slices.Contains(partial, sample.Datatype)
		})
	}
	return samples
}

// labelByWhatRan makes runs in which the same thing ran repeats of each other:
// of the default if that is what it ran, and else of the pair that ran.
func labelByWhatRan(samples []*measure.Sample) func(*measure.Sample) nccl.Setting {
	type at struct {
		setting nccl.Setting
		bytes   uint64
	}
	// What one run of a setting showed holds for its silent runs, unless runs disagree.
	shown := map[at]nccl.Setting{}
	for _, sample := range samples {
		if key := (at{sample.Setting, sample.Bytes}); sample.Ran.Exact() {
			if before, seen := shown[key]; seen && before != sample.Ran {
				shown[key] = nccl.DefaultSetting
			} else {
				shown[key] = sample.Ran
			}
		}
	}
	// Logs before NCCL 2.24 give no channel count, and then the one asked for must do.
	whatRan := func(asked at, ran nccl.Setting) at {
		ran.Channels = cmp.Or(ran.Channels, asked.setting.Channels)
		return at{ran, asked.bytes}
	}
	labels := map[at]nccl.Setting{}
	for asked, ran := range shown {
		label := nccl.Setting{Pair: ran.Pair, Channels: asked.setting.Channels}
		if asked.setting == nccl.DefaultSetting {
			label = nccl.DefaultSetting
		}
		if before, seen := labels[whatRan(asked, ran)]; ran.Exact() && (!seen || label.Compare(before) < 0) {
			labels[whatRan(asked, ran)] = label
		}
	}
	return func(sample *measure.Sample) nccl.Setting {
		asked := at{sample.Setting, sample.Bytes}
		if ran, ok := shown[asked]; ok && ran.Exact() {
			return labels[whatRan(asked, ran)]
		}
		return sample.Setting
	}
}

// reject finds the settings that no rule may use.
func (s *sweep) reject(samples []*measure.Sample, label func(*measure.Sample) nccl.Setting) map[nccl.Setting]bool {
	why := map[nccl.Setting]string{}
	for _, sample := range samples {
		switch setting := label(sample); {
		case sample.Wrong > 0:
			why[setting], why[sample.Setting] = "it computed wrong results", "it computed wrong results"
		case why[setting] != "":
		case !s.group.Collective.CanRun(setting.Pair):
			why[setting] = fmt.Sprintf("NCCL never offers it for %s, so something else ran", s.group.Collective)
		case setting.Channels > nccl.MaxChannels:
			why[setting] = fmt.Sprintf("a rule can set at most %d channels", nccl.MaxChannels)
		}
	}
	rejected := map[nccl.Setting]bool{}
	for _, setting := range slices.SortedFunc(maps.Keys(why), nccl.Setting.Compare) {
		rejected[setting] = true
		s.group.Rejected = append(s.group.Rejected, Rejection{setting, why[setting]})
		s.warn(fmt.Sprintf("%s is disqualified: %s", setting, why[setting]), "")
	}
	return rejected
}
