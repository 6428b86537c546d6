// Package tuning is the closed loop: learn which sizes matter, sweep the settings
// that NCCL offers, optimize, and keep only the rules that hold up on fresh runs.
//
// Every candidate is forced through the plugin, so that what is measured is
// what ships, and is seen to run before it is timed. Rules never change within
// a launch: ranks that switched at different calls would hang.
package tuning

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/analyzer/internal/workload"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/rules"
)

// Without a budget, a benchmark and a job get at most this many launches, of
// which the job's sweep takes ten. With a budget in time, the job gets a
// benchmark's. A search that has its answer stops sooner.
const (
	benchmarkLaunches = 140
	jobSweepLaunches  = 24
)

var (
	benchmarkPace = pace{pairs: 0.16, channels: 0.3, finals: 0.67, refine: 0.78}
	jobPace       = pace{pairs: 0.2, channels: 0.3, finals: 10.0 / jobSweepLaunches}
)

// A Result is a finished tuning or verification.
type Result struct {
	// Result has only the rules that held, with the gains that validation found.
	optimize.Result
	Checks []*Check       `json:"checks"`
	Job    *JobComparison `json:"job,omitempty"`
	// Launches counts those that were found in the journal, which Resumed does too.
	Launches int     `json:"launches"`
	Resumed  int     `json:"resumed"`
	Seconds  float64 `json:"seconds"`
	// Unfinished lists the targets that the budget left no room to settle.
	Unfinished []string `json:"unfinished,omitempty"`

	Samples []measure.Sample `json:"-"`
}

// Tune runs the whole loop. If ctx ends, the same call resumes it.
func (s *Session) Tune(ctx context.Context) (*Result, error) {
	if err := s.open(ctx); err != nil {
		return nil, err
	}
	defer s.journal.file.Close()
	targets, uses, err := s.learn()
	if err != nil {
		return nil, err
	}
	s.allow(s.launches + s.Plan.mostLaunches(len(targets)))
	result := &Result{Checks: []*Check{}}
	h := s.newSearch(uses)
	var sweep []measure.Sample
	unsettled := map[measure.Shape]bool{}
	for i, t := range targets {
		w, p := s.share(len(targets)-i), benchmarkPace
		if h.samples = nil; t.job {
			p = jobPace
		}
		checks, settled, err := h.settle(t, w, p)
		if err != nil {
			return nil, err
		}
		if !settled {
			result.Unfinished = append(result.Unfinished, t.String())
			for _, sample := range h.samples {
				unsettled[sample.Shape] = true
			}
		}
		result.Checks, sweep = append(result.Checks, checks...), append(sweep, h.samples...)
	}
	if result.Job, err = s.compareJob(result.held()); err != nil {
		return nil, err
	}
	for _, c := range result.Checks {
		if c.Status == Holds && result.Job.Harmed() {
			c.Status, c.Why = Stale, "the job did worse with the rules"
		}
	}
	h.options.Revise = result.revise
	result.Result = optimize.Optimize(sweep, h.options)
	for _, g := range result.Groups {
		if g.Rejected = append(h.rejected[g.Shape], g.Rejected...); unsettled[g.Shape] {
			g.Unsettle()
		}
	}
	s.samples = append(sweep, s.samples...)
	return s.finish(result), nil
}

// settle sweeps a target and validates its rules. It is settled unless the
// budget cut the sweep short, or left a rule other than a fallback untested.
func (h *search) settle(t target, w window, p pace) (checks []*Check, settled bool, err error) {
	if settled, err = h.run(t, w, p); err != nil {
		return nil, false, err
	}
	checks = checksOf(h.optimize().Rules(), "the budget ran out first")
	err = h.validate(checks, h.targetsFor(t, checks), w.to)
	for i, c := range checks {
		isFallback := slices.ContainsFunc(checks[:i], func(e *Check) bool {
			return e.Rule.Collective == c.Rule.Collective && e.Rule.Bytes.Overlaps(c.Rule.Bytes)
		})
		settled = settled && (isFallback || c.Status != NotTested)
	}
	return checks, settled, err
}

func (p *Plan) mostLaunches(targets int) int {
	if p.Job.Sweep && p.Budget.Time == 0 {
		return jobSweepLaunches + p.jobLaunches()
	}
	return targets*benchmarkLaunches + p.jobLaunches()
}

func (s *Session) finish(r *Result) *Result {
	r.Launches, r.Resumed, r.Seconds, r.Samples = s.launches, s.resumed, s.seconds, s.samples
	return r
}

// learn finds what to launch, from the plan, its workload, or a recorded run of its job.
func (s *Session) learn() (_ []target, _ []optimize.Use, err error) {
	if s.Plan.Job.Sweep {
		return []target{s.jobTarget()}, nil, nil
	}
	paths := s.Plan.Workload
	if s.Plan.recordsJob() {
		s.allow(1 + s.Plan.mostLaunches(1))
		o, err := s.launch(request{target: s.jobTarget(), phase: "recording", observed: true})
		if err != nil {
			return nil, nil, err
		}
		paths = []string{filepath.Join(s.folder(o.Number), recordName)}
	}
	return s.targetsOf(paths)
}

func (p *Plan) recordsJob() bool {
	return !p.Job.Sweep && len(p.Workload) == 0 && len(p.Job.Command) > 0
}

func (s *Session) targetsOf(paths []string) (_ []target, uses []optimize.Use, err error) {
	var w *workload.Workload
	if len(paths) > 0 {
		if w, err = workload.Read(paths, workload.Options{}); err != nil {
			return nil, nil, err
		}
		uses = optimize.Uses(w)
		for _, p := range w.Warnings {
			s.Warn(p)
		}
	}
	targets, warnings := s.Plan.targets(w)
	for _, p := range warnings {
		s.Warn(p)
	}
	if len(targets) == 0 && w == nil {
		return nil, nil, diag.Problem{Cause: "the plan has nothing that can be tuned"}
	} else if len(targets) == 0 {
		return nil, nil, diag.Problem{Cause: "the workload has nothing that this plan can tune", Cure: "see `nccltune workload` for what it holds, and give --shapes if it does not say"}
	}
	return targets, uses, nil
}

func (r *Result) held() (all []rules.Rule) {
	for _, c := range r.Checks {
		if c.Status == Holds {
			all = append(all, c.Rule)
		}
	}
	return all
}

// revise keeps a rule that held. Its gain becomes the fresh runs', which, unlike
// the sweep's, were not the ones that it was picked for.
func (r *Result) revise(rule *rules.Rule) (keep bool) {
	i := slices.IndexFunc(r.Checks, func(c *Check) bool { return c.Rule.Conditions == rule.Conditions && c.Rule.Setting == rule.Setting })
	if i < 0 || r.Checks[i].Status != Holds {
		return false
	}
	e, gain := &rule.Evidence, r.Checks[i].Gain
	e.Gain, e.GainLow, e.GainHigh, e.Provisional = gain.Value, gain.Low, gain.High, false
	return true
}
