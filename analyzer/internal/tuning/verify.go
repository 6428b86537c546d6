package tuning

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/files"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// Verify repeats the validation alone, for the rules of a config.
func (s *Session) Verify(ctx context.Context, config *rules.Config) (*Result, error) {
	tuning := s.Dir
	s.Dir = filepath.Join(tuning, "verify")
	if err := s.open(ctx); err != nil {
		return nil, err
	}
	defer s.journal.file.Close()
	result := &Result{Checks: checksOf(config.Rules, "no launch of this plan reached it")}
	targets := s.Plan.targetsToVerify(config.Rules)
	if s.Plan.Job.Sweep {
		targets = []target{s.jobTarget()}
	}
	if len(targets) == 0 {
		return nil, diag.Problem{File: config.Path, Cause: "no rule is for a shape that can be launched", Cure: "give --shapes"}
	}
	s.allow(len(targets)*verifyLaunches + s.Plan.jobLaunches())
	for i, t := range targets {
		// A rule for many shapes is checked on each, and its worst showing counts.
		var own, originals []*Check
		for _, c := range result.Checks {
			if t.job || c.Rule.Collective == t.collective && (s.Plan.Split != "" || c.isFor(measure.NewShape(t.collective, t.Nodes, t.Nodes*t.PerNode))) {
				own, originals = append(own, &Check{Rule: c.Rule, Status: NotTested, Why: c.Why}), append(originals, c)
			}
		}
		if err := s.validate(own, s.targetsFor(t, own), s.share(len(targets)-i).to); err != nil {
			return nil, err
		}
		for j, c := range own {
			if c.excuse(); originals[j].Status == NotTested && c.Runs > 0 || c.Status != NotTested && originals[j].Status != Stale {
				*originals[j] = *c
			}
		}
	}
	var err error
	if result.Job, err = s.compareJob(config.Rules); err != nil {
		return nil, err
	}
	if result.Count(Stale) > 0 {
		if err := files.WriteText(filepath.Join(tuning, staleName), "Rules of "+config.Path+" have gone stale.\n"); err != nil {
			return nil, err
		}
	}
	// The next verification must be fresh; only an interrupted one resumes.
	return s.finish(result), s.journal.file.Truncate(0)
}

const verifyLaunches = 60

func (p *Plan) targetsToVerify(all []rules.Rule) (targets []target) {
	for _, r := range all {
		own := *p
		own.Collectives = []nccl.Collective{r.Collective}
		if nodes, ranks := int(r.Nodes.Min), int(r.Ranks.Min); len(p.Shapes) == 0 && r.Nodes.Min == r.Nodes.Max && r.Ranks.Min == r.Ranks.Max && ranks%nodes == 0 {
			own.Shapes = []Placement{{nodes, ranks / nodes}}
		}
		found, _ := own.targets(nil)
		for _, t := range found {
			if !slices.Contains(targets, t) && (p.Split != "" || r.Fits(uint64(t.Nodes), uint64(t.Nodes*t.PerNode))) {
				targets = append(targets, t)
			}
		}
	}
	return targets
}
