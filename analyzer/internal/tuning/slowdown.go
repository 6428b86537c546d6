package tuning

import (
	"path/filepath"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/curves"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/search"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/view"
	"github.com/nccltune/nccltune/internal/rules"
)

// noteSlowdowns warns if the baseline has become slower, which rules that still hold would hide.
func (s *Session) noteSlowdowns(config *rules.Config, result *search.Result) {
	result.Slowdowns = search.FindSlowdowns(withBaselineTimes(config), rules.States(config.Variables), result.Samples)
	for _, warning := range view.SlowdownWarnings(config.Path, result.Slowdowns) {
		s.Warn(warning)
	}
}

// withBaselineTimes gives a rule of an earlier release, which kept no time, the one in the
// measurements that its tuning left beside it.
func withBaselineTimes(config *rules.Config) []rules.Rule {
	all := slices.Clone(config.Rules)
	lacksTime := func(r rules.Rule) bool { return !r.Evidence.HasBaselineTime() && r.Evidence.Gain > 0 }
	var set measure.Set
	tuning := Session{Dir: filepath.Dir(config.Path)}
	if !slices.ContainsFunc(all, lacksTime) || set.Read(tuning.measurementsPath(), measure.Labels{}) != nil {
		return all
	}
	sets, _ := curves.Estimate(set.Samples, measure.Latency) // the tuning gave these warnings
	for i, rule := range all {
		isOwn := func(s *curves.Set) bool {
			return s.Shape == measure.ShapeOf(rule.Conditions) && s.Origin.NCCLVersion == rule.Evidence.NCCLVersion
		}
		if own := slices.IndexFunc(sets, isOwn); own >= 0 && lacksTime(rule) {
			all[i].Evidence.BaselineTime = sets[own].BaselineTime(rule.Bytes)
		}
	}
	return all
}
