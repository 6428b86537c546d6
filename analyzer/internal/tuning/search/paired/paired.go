// Package paired is the search for the built-in benchmark, which switches
// settings within a launch. One launch serves every collective of a shape, and
// every comparison is between calls that ran side by side in it.
//
// It races the candidates (race.go), drafts rules from the leaders (draft.go),
// and measures those on fresh launches, trimming them where they lose
// (validate.go). Its trials are a function of the plan and the outcomes so far,
// which is what lets a journal resume it.
package paired

import (
	"context"
	"errors"
	"math/rand/v2"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/plan"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/lists"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// The most launches for a shape. Each failure of a candidate adds one.
const (
	TuneLaunches   = 8
	VerifyLaunches = 6
)

// A Request is the work on one shape.
type Request struct {
	// Runner passes through Budget, of which the share Until may be gone at the end.
	Runner runner.Runner
	Budget *runner.Budget
	Until  float64

	Plan    *plan.Plan
	Options optimize.Options
	Warn    func(diag.Problem)
	// OnFailure hears of a setting that crashed, hung or computed wrong results.
	OnFailure func(measure.Failure)
	// Targets are all on the same hosts, one for each collective.
	Targets []runner.Target
}

// A search is the state of one request.
type search struct {
	Request
	hosts  runner.Hosts
	series []*series
	random *rand.Rand

	shape    nccl.Shape
	origin   measure.Origin
	launches []launch
	failed   []failure
	// unreported has the failures that OnFailure has yet to hear of.
	unreported measure.Failures
	// startSeconds is what the first launch took apart from its calls.
	startSeconds float64
	// unexplained counts the failed launches that no candidate is to blame for.
	unexplained int
	noise       launchNoise

	drafts []*draftRule
	// verifying says that the drafts are given, and settled that they have been trimmed.
	verifying, settled bool
	// file gives the rules that a job would load. withFile and digest are of the launch with them.
	file     func() []rules.Rule
	withFile wholeTimes
	digest   string
}

func newSearch(r Request) *search {
	s := &search{Request: r, hosts: r.Targets[0].Hosts, random: rand.New(rand.NewPCG(1, 1))}
	for _, target := range r.Targets {
		s.series = append(s.series, newSeries(target, r.Plan, r.Options.Workload))
	}
	return s
}

// A phase is one launch. Where the budget has no room for all, those with the lowest priority go first.
type phase struct {
	name     string
	priority int
	run      func(context.Context, phaseRun) error
}

// A phaseRun is what a phase knows of its place in the schedule.
type phaseRun struct {
	name string
	// seconds is how long its calls may take.
	seconds float64
}

// errNoRules ends a schedule whose remaining phases have nothing to measure.
var errNoRules = errors.New("there is no rule to validate")

// Tune finds the rules of a shape. When the budget ends, what has been validated stands.
// fileOf gives the rules that would be delivered for some findings.
func Tune(ctx context.Context, r Request, fileOf func(*Findings) []rules.Rule) (*Findings, error) {
	s := newSearch(r)
	s.file = func() []rules.Rule { return fileOf(s.findings(true)) }
	complete, err := s.runSchedule(ctx, []phase{
		{"timing the pairs", 8, s.timePairs},
		{"timing channel counts", 5, s.race},
		{"repeating the best", 1, s.race},
		{"finding the crossovers", 3, s.raceBetweenSizes},
		{"validating", 7, s.draftAndValidate},
		{"validating", 2, s.validate},
		{"loading the rules as a job does", 6, s.runFile},
		{"running with no rules", 4, s.runBaseline},
	})
	if err != nil {
		return nil, err
	}
	s.reportFailures()
	return s.findings(complete), nil
}

// runSchedule reports whether the budget had room for all of it.
func (s *search) runSchedule(ctx context.Context, phases []phase) (complete bool, err error) {
	complete = true
	for i, p := range phases {
		moreImportant := lists.Count(phases[i+1:], func(later phase) bool { return later.priority > p.priority })
		left := s.launchesLeft()
		if left <= moreImportant {
			complete = false
			continue
		}
		err := p.run(ctx, phaseRun{p.name, s.secondsForCalls(min(left, len(phases)-i))})
		switch {
		case errors.Is(err, errNoRules):
			return complete, nil
		case errors.Is(err, runner.ErrBudget):
			return false, nil
		case err != nil:
			return false, err
		}
	}
	return complete, nil
}

func (s *search) launchesLeft() int {
	if s.Budget.Limit.Launches > 0 {
		return s.Budget.LaunchesLeft(s.Until)
	}
	return s.Budget.LaunchesInTime(s.Until)
}

// secondsForCalls shares the time that is left among some launches, and gives each at most a third of the timeout.
func (s *search) secondsForCalls(launches int) float64 {
	const shareOfTimeout = 1.0 / 3
	each := s.Budget.SecondsLeft(s.Until)/float64(launches) - s.startSeconds
	return min(each, shareOfTimeout*s.Plan.Timeout.Seconds())
}

func (s *search) shapeOf(c nccl.Collective) measure.Shape {
	shape := s.shape.Or(nccl.Shape{Nodes: s.hosts.Count, Ranks: s.hosts.Ranks()})
	return measure.NewShape(c, shape.Nodes, shape.Ranks)
}
