package paired

import (
	"context"
	"math"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/stats"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/rules"
)

// wholeTimes has the logarithmic times of a launch that switches nothing.
type wholeTimes map[*place]stats.Paired

// runFile loads the rules exactly as a job does, and checks the results at every size of each.
func (s *search) runFile(ctx context.Context, t phaseRun) (err error) {
	s.settle()
	s.withFile, err = s.runWhole(ctx, runner.Trial{Phase: t.name})
	return err
}

// runBaseline is what the user ran before, without the plugin. It differs from
// the launch with the file by all the noise between launches, so it finds only a
// gross fault: a gain that depends on how the benchmark switches.
func (s *search) runBaseline(ctx context.Context, t phaseRun) error {
	const alpha = 0.001
	without, err := s.runWhole(ctx, runner.Trial{Phase: t.name, NoTuner: true})
	if err != nil {
		return err
	}
	between := s.slownessOfALaunch()
	for _, d := range s.draftsInFile() {
		var differences stats.Paired
		variance := 0.0
		for _, p := range d.places {
			if len(without[p]) > 0 && len(s.withFile[p]) > 0 {
				differences = append(differences, without[p].Mean()-s.withFile[p].Mean())
				variance += 2 * p.deviation * p.deviation / leastRepeats
			}
		}
		sizes := float64(len(differences))
		if sizes == 0 {
			continue
		}
		l := lead{advantage: differences.Mean(), estimate: between}
		l.variance = 2*between.variance + s.noise.otherPair.variance + variance/(sizes*sizes)
		if l.advantage+l.margin(alpha) < s.Options.LeastAdvantage() {
			d.harmInFile = "loaded as a job loads it, it gains nothing over a launch without the plugin"
		}
	}
	return nil
}

// slownessOfALaunch is the variance of a launch as a whole.
func (s *search) slownessOfALaunch() estimate {
	const leastDeviation = 0.01
	const leastDegrees = 4
	slowness := s.slowness()
	var all stats.Paired
	for launch := range s.launches {
		all = append(all, slowness[launch])
	}
	deviation := unknownDeviation
	if len(all) > 1 {
		deviation = max(all.StdErr()*math.Sqrt(float64(len(all))), leastDeviation)
	}
	return estimate{deviation * deviation, max(float64(len(all)-1), leastDegrees)}
}

// draftsInFile are those that decide their sizes when the file is loaded.
func (s *search) draftsInFile() []*draftRule {
	if !s.verifying {
		return s.held()
	}
	isIdle := func(d *draftRule) bool { return d.isFallback || s.hasFailed(d.rule.Setting) }
	return slices.DeleteFunc(slices.Clone(s.drafts), isIdle)
}

// runWhole times the sizes of the rules with no step forcing anything. If a rule
// fails, the launch is repeated without it.
func (s *search) runWhole(ctx context.Context, trial runner.Trial) (wholeTimes, error) {
	for {
		groups := s.wholeGroups()
		if len(groups) == 0 {
			return nil, errNoRules
		}
		if !trial.NoTuner {
			trial.Candidates = s.file()
			s.digest = rules.Digest(trial.Candidates)
		}
		trial.Comparison = s.digest
		outcome, err := s.run(ctx, trial, groups)
		if err != nil {
			return nil, err
		}
		if len(outcome.Measured) < len(groups) {
			continue
		}
		times := wholeTimes{}
		for i, m := range outcome.Measured {
			t := groups[i][0]
			setting := s.forcedBy(trial, t.Step)
			if m.Micros > 0 && !s.hasFailed(setting) {
				times[t.place] = append(times[t.place], math.Log(m.Micros))
				sample := outcome.Sample(s.timingAt(t.place, m.Micros, t.InPlace), setting, m.Ran)
				t.series.wholeSamples = append(t.series.wholeSamples, sample)
			}
		}
		return times, nil
	}
}

func (s *search) wholeGroups() (groups []group) {
	drafts := s.draftsInFile()
	for repeat := range leastRepeats {
		for _, d := range drafts {
			for _, p := range d.places {
				t := p.task(p.baseline(), repeat)
				t.Baseline = false
				groups = append(groups, group{t})
			}
		}
	}
	return groups
}
