package search

import (
	"fmt"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/curves"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// skip notes why a setting is out at some size, unless it was before.
func (s *Search) skip(shape measure.Shape, setting nccl.Setting, why string) {
	if !slices.ContainsFunc(s.skipped[shape], func(r curves.Rejection) bool { return r.Setting == setting }) {
		s.noteSkipped(shape, setting, why)
	}
}

// ban takes a setting that failed out at every size, and keeps its pair out of the delivered file.
func (s *Search) ban(shape measure.Shape, setting nccl.Setting, why string) {
	if !s.isBanned(shape, setting) {
		s.banned[shape] = append(s.banned[shape], setting)
		s.noteSkipped(shape, setting, why)
		failure := measure.Failure{Shape: shape, Setting: setting, Why: why}
		s.result.Failures = s.result.Failures.With(failure)
		if s.OnFailure != nil {
			s.OnFailure(failure)
		}
	}
}

func (s *Search) noteSkipped(shape measure.Shape, setting nccl.Setting, why string) {
	s.skipped[shape] = append(s.skipped[shape], curves.Rejection{Setting: setting, Why: why})
	s.warn(diag.Problem{Cause: fmt.Sprintf("%s: %s is skipped: %s", shape, setting, why)})
}

// isBanned extends a ban to all the channel counts of its pair.
func (s *Search) isBanned(shape measure.Shape, setting nccl.Setting) bool {
	return slices.ContainsFunc(s.banned[shape], func(banned nccl.Setting) bool {
		return banned == setting || banned.Pair == setting.Pair && banned.Pair != nccl.DefaultPair
	})
}

func (s *Search) countBans() (n int) {
	for _, settings := range s.banned {
		n += len(settings)
	}
	return n
}

// banAll is for a failure that cannot be traced to one of some rules.
func (s *Search) banAll(all []rules.Rule, why string) {
	for _, r := range all {
		if r.Setting != nccl.DefaultSetting {
			s.ban(measure.ShapeOf(r.Conditions), r.Setting, why)
		}
	}
}
