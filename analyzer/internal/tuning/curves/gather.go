package curves

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/stats"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
)

func (s *Set) warn(cause, cure string) {
	s.warnings = append(s.warnings, diag.Problem{Cause: s.Shape.String() + ": " + cause, Cure: cure})
}

// gather puts each usable sample on the curve of the setting that really ran.
func (s *Set) gather(samples []*measure.Sample) {
	s.findSizes(samples)
	s.findOrigin(samples)
	samples = s.ofCommonDatatypes(samples)
	labels := labelByWhatRan(samples)
	rejected := s.disqualify(samples, labels)
	if rejected[nccl.DefaultSetting] != "" {
		s.warn("NCCL's default computed wrong results, so no rule is made", "mend the machine before tuning it")
		return
	}
	runs := map[askedIn]int{}
	curves := map[nccl.Setting]*Curve{}
	for k, measured := range samples {
		label := labels[k]
		cost := measured.Cost(s.Metric)
		if rejected[label] != "" || rejected[measured.Setting] != "" || !(cost > 0) || math.IsInf(cost, 0) {
			continue
		}
		i, _ := slices.BinarySearch(s.Sizes, measured.Bytes)
		if label == nccl.DefaultSetting && measured.Ran.Exact() {
			s.Info[i].DefaultRan = measured.Ran.Pair
		}
		if curves[label] == nil {
			curves[label] = &Curve{label, make([]Point, len(s.Sizes))}
		}
		run := askedIn{measured.Setting, measured.Run}
		runs[run] = cmp.Or(runs[run], len(runs)+1)
		point := &curves[label].Points[i]
		point.samples = append(point.samples, sample{runs[run], measured.Datatype, math.Log(cost)})
	}
	s.Default = curves[nccl.DefaultSetting]
	delete(curves, nccl.DefaultSetting)
	s.Candidates = slices.SortedFunc(maps.Values(curves), func(a, b *Curve) int { return a.Compare(b.Setting) })
}

// askedIn names one run of a setting, and askedAt one of its sizes.
type (
	askedIn struct {
		setting nccl.Setting
		run     string
	}
	askedAt struct {
		setting nccl.Setting
		bytes   uint64
	}
)

func (s *Set) findSizes(samples []*measure.Sample) {
	info := map[uint64]SizeInfo{}
	for _, measured := range samples {
		size := info[measured.Bytes]
		size.DefaultRan = nccl.DefaultPair
		if measured.Setting != nccl.DefaultSetting {
			size.Tried = true
			size.Wrong = size.Wrong || measured.Wrong > 0
		}
		info[measured.Bytes] = size
	}
	s.Sizes = slices.Sorted(maps.Keys(info))
	var steps []float64
	for i, bytes := range s.Sizes {
		s.Info = append(s.Info, info[bytes])
		if i > 0 {
			steps = append(steps, logRatio(bytes, s.Sizes[i-1]))
		}
	}
	s.usualStep = stats.Median(steps)
}

func (s *Set) findOrigin(samples []*measure.Sample) {
	hardware := map[string]bool{}
	releases := map[string]bool{}
	s.FromJob = true
	s.inHundredths = s.Metric == measure.Bandwidth
	for _, measured := range samples {
		hardware[measured.Hardware] = true
		releases[measured.NCCLVersion] = true
		s.Origin.Simulated = s.Origin.Simulated || measured.Simulated
		s.FromJob = s.FromJob && measured.Placement == measure.InJob
		bandwidth := measured.Values[measure.Bandwidth]
		s.inHundredths = s.inHundredths && bandwidth == math.Round(100*bandwidth)/100
	}
	s.Origin.Hardware = s.joinOrigins(hardware, "GPUs")
	s.Origin.NCCLVersion = s.joinOrigins(releases, "NCCL releases")
}

func (s *Set) joinOrigins(names map[string]bool, what string) string {
	delete(names, "")
	all := strings.Join(slices.Sorted(maps.Keys(names)), " and ")
	if len(names) > 1 {
		s.warn("the runs are from different "+what+": "+all, "compare settings on one machine and release")
	}
	return all
}

// ofCommonDatatypes keeps settings from being compared on different work.
func (s *Set) ofCommonDatatypes(samples []*measure.Sample) []*measure.Sample {
	settings := map[nccl.Setting]bool{}
	users := map[string]map[nccl.Setting]bool{}
	for _, measured := range samples {
		if measured.Datatype == "" {
			continue
		}
		if users[measured.Datatype] == nil {
			users[measured.Datatype] = map[nccl.Setting]bool{}
		}
		settings[measured.Setting] = true
		users[measured.Datatype][measured.Setting] = true
	}
	isCommon := func(datatype string) bool { return len(users[datatype]) == len(settings) }
	partial := slices.DeleteFunc(slices.Sorted(maps.Keys(users)), isCommon)
	if len(partial) == 0 {
		return samples
	}
	if len(partial) == len(users) {
		s.warn("no datatype was measured under every setting, so a gain may be a datatype's",
			"measure them all with the same -d")
		return samples
	}
	s.warn("skipped the rows of "+strings.Join(partial, " and ")+", which not every setting was measured with", "")
	return slices.DeleteFunc(samples, func(measured *measure.Sample) bool {
		return measured.Wrong <= 0 && slices.Contains(partial, measured.Datatype)
	})
}

// labelByWhatRan gives each sample a setting. Runs in which the same thing ran
// are repeats: of the default if that is what it ran, and else of the pair that ran.
func labelByWhatRan(samples []*measure.Sample) []nccl.Setting {
	// What one run of a setting showed holds for its silent runs, unless runs disagree.
	shown := map[askedAt]nccl.Setting{}
	for _, measured := range samples {
		if !measured.Ran.Exact() {
			continue
		}
		asked := askedAt{measured.Setting, measured.Bytes}
		if before, seen := shown[asked]; !seen {
			shown[asked] = measured.Ran
		} else if before != measured.Ran {
			shown[asked] = nccl.DefaultSetting
		}
	}
	maps.DeleteFunc(shown, func(_ askedAt, ran nccl.Setting) bool { return !ran.Exact() })

	names := map[askedAt]nccl.Setting{} // by what ran
	for asked, ran := range shown {
		ran.Channels = cmp.Or(ran.Channels, asked.setting.Channels) // logs before NCCL 2.24 give no count
		shown[asked] = ran
		name := nccl.Setting{Pair: ran.Pair, Channels: asked.setting.Channels}
		if asked.setting == nccl.DefaultSetting {
			name = nccl.DefaultSetting
		}
		if before, seen := names[askedAt{ran, asked.bytes}]; !seen || name.Compare(before) < 0 {
			names[askedAt{ran, asked.bytes}] = name
		}
	}
	labels := make([]nccl.Setting, len(samples))
	for k, measured := range samples {
		labels[k] = measured.Setting
		if ran, known := shown[askedAt{measured.Setting, measured.Bytes}]; known {
			labels[k] = names[askedAt{ran, measured.Bytes}]
		}
	}
	return labels
}

const wrongResults = "it computed wrong results"

// noteWrongResults blames what was asked for, and what ran if that was another pair.
func (s *Set) noteWrongResults(measured *measure.Sample, label nccl.Setting) {
	ran := nccl.Setting{Pair: measured.Ran.Pair, Channels: measured.Setting.Channels}
	blamed := []nccl.Setting{label, measured.Setting}
	if ran.Exact() && measured.Setting.Covers(ran.Pair) {
		blamed = []nccl.Setting{ran}
	}
	for _, setting := range blamed {
		if setting != nccl.DefaultSetting {
			s.Failures = s.Failures.With(measure.Failure{Shape: s.Shape, Setting: setting, Why: wrongResults})
		}
	}
}

// disqualify finds the settings that no rule may use, and why.
func (s *Set) disqualify(samples []*measure.Sample, labels []nccl.Setting) map[nccl.Setting]string {
	why := map[nccl.Setting]string{}
	for k, label := range labels {
		switch {
		case samples[k].Wrong > 0:
			why[label] = wrongResults
			why[samples[k].Setting] = wrongResults
			s.noteWrongResults(samples[k], label)
		case why[label] != "":
		case !s.Collective.CanRun(label.Pair):
			why[label] = fmt.Sprintf("NCCL never offers it for %s, so something else ran", s.Collective)
		case label.Channels > nccl.MaxChannels:
			why[label] = fmt.Sprintf("a rule can set at most %d channels", nccl.MaxChannels)
		}
	}
	for _, f := range s.Failures {
		why[f.Setting] = cmp.Or(why[f.Setting], f.Why)
		for _, label := range labels {
			if why[label] == "" && f.Implicates(label) {
				why[label] = f.Explain(label)
			}
		}
	}
	for _, setting := range slices.SortedFunc(maps.Keys(why), nccl.Setting.Compare) {
		s.Disqualified = append(s.Disqualified, Rejection{setting, why[setting]})
		s.warn(fmt.Sprintf("%s is disqualified: %s", setting, why[setting]), "")
	}
	return why
}

func (s *Set) markDefaults() {
	for _, c := range s.Candidates {
		for i, info := range s.Info {
			point := &c.Points[i]
			if info.DefaultRan.Exact() && c.Setting == (nccl.Setting{Pair: info.DefaultRan}) && !point.Measured() {
				point.IsDefault = true
				point.Cost = s.Default.Points[i].Cost
			}
		}
	}
}
