package paired

import (
	"math"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/stats"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// A Status is what fresh launches made of a rule.
type Status int

// The statuses.
const (
	// Untested has no fresh timings.
	Untested Status = iota
	Holds
	// TooNoisy may gain enough, and may not.
	TooNoisy
	NoGain
	// Harmful failed, does not run, or slows a size.
	Harmful
)

// A Verdict is the validation of one rule.
type Verdict struct {
	Rule   rules.Rule
	Status Status
	Why    string
	Gain   *optimize.Gain
	// Launches counts the fresh ones that Gain is from.
	Launches int
}

// A lead is a mean advantage over some sizes, and its uncertainty.
type lead struct {
	advantage float64
	estimate
	launches int
}

func (l lead) margin(alpha float64) float64 {
	return stats.CriticalT(alpha, l.degreesOfFreedom) * math.Sqrt(l.variance)
}

// freshLead uses only the launches that came after the choice of a setting, whose
// timings were not picked for being good.
func (s *search) freshLead(setting nccl.Setting, places []*place) (l lead) {
	var sizes, sampling, betweenLaunches float64
	byLaunch := make([]stats.Paired, len(s.launches))
	for _, p := range places {
		c := p.find(setting)
		if c == nil {
			continue
		}
		var all stats.Paired
		launches := 0
		for i, launch := range s.launches {
			if own := p.differences(c, i); launch.fresh && len(own) > 0 {
				all = append(all, own...)
				byLaunch[i] = append(byLaunch[i], p.mean(own))
				launches++
			}
		}
		if launches == 0 {
			continue
		}
		sizes++
		l.advantage += p.mean(all)
		l.launches = max(l.launches, launches)
		sampling += 2 * p.deviation * p.deviation / float64(len(all))
		noise := s.noise.of(p, c)
		betweenLaunches += noise.variance / float64(launches)
		l.degreesOfFreedom += noise.degreesOfFreedom
	}
	if sizes == 0 {
		return l
	}
	l.advantage /= sizes
	l.degreesOfFreedom /= sizes
	l.variance = sampling/(sizes*sizes) + betweenLaunches/sizes
	l.widenFor(byLaunch, int(sizes))
	return l
}

// widenFor is for a rule whose launches disagree far more than those of the others do.
func (l *lead) widenFor(byLaunch []stats.Paired, sizes int) {
	var means stats.Paired
	for _, bySize := range byLaunch {
		if len(bySize) == sizes {
			means = append(means, bySize.Mean())
		}
	}
	if len(means) >= 2 && means.StdErr() > spikeDeviations*math.Sqrt(l.variance) {
		l.variance = means.StdErr() * means.StdErr()
	}
}

// judge holds a rule whose gain is above the least worth having, with its 95% interval above zero.
func (s *search) judge(d *draftRule) Verdict {
	v := Verdict{Rule: d.rule, Why: "the budget ran out first"}
	l := s.freshLead(d.rule.Setting, d.places)
	if l.launches > 0 {
		v.Launches = l.launches
		v.Gain = optimize.GainOf(l.advantage, l.margin(stats.Tail95))
	}
	isUnsafe := func(p *place) bool { return !p.isSafe(d.rule.Setting) }
	isSafe := s.verifying || !slices.ContainsFunc(d.places, isUnsafe)
	switch harm := s.harm(d); {
	case harm != "":
		v.Status = Harmful
		v.Why = harm
	case l.launches == 0:
	case v.Gain.Value > s.Options.MinGain && v.Gain.IsProven() && isSafe:
		v.Status = Holds
		v.Why = ""
	case v.Gain.Refutes(d.rule, s.Options.MinGain) && !v.Gain.IsTooNoisy():
		v.Status = NoGain
		v.Why = "fresh runs do not show a gain of " + diag.Percent(s.Options.MinGain)
	default:
		v.Status = TooNoisy
		v.Why = "the runs are too noisy to tell whether it gains " + diag.Percent(s.Options.MinGain)
	}
	return v
}

// harm is empty for a rule that ran as it should, and clearly slows no size.
func (s *search) harm(d *draftRule) string {
	if f := s.failureOf(d.rule.Setting); f != nil {
		return f.why
	}
	harm := d.harmInFile
	worst := -tolerance
	for _, p := range d.places {
		c := p.find(d.rule.Setting)
		if c != nil && c.refused {
			return "NCCL does not offer it, or did not run it, at " + nccl.FormatSize(p.bytes)
		}
		l := s.freshLead(d.rule.Setting, []*place{p})
		if l.launches > 0 && l.advantage < min(worst, -l.margin(stats.Bonferroni(stats.Tail95, len(d.places)))) {
			worst = l.advantage
			harm = "it " + optimize.DescribeLoss(optimize.FractionSaved(worst)) + " at " + nccl.FormatSize(p.bytes)
		}
	}
	return harm
}
