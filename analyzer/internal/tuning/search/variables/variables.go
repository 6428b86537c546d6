// Package variables searches the variables that hold for a whole process: NCCL's, and any
// that the user names. Each set of values costs a launch, and is judged on all the calls at once.
//
// A first launch's log says what applies. Further launches each change most of the
// variables at once, as package factorial plans them (explore.go), while the logs confirm what NCCL
// made of each value (confirm.go) and failures are traced to theirs (failure.go). The best
// set is then compared with the user's own on fresh launches (validate.go). The trials are
// a function of the plan and the outcomes so far, which is what lets a journal resume them.
package variables

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/catalogue"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/plan"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/search/factorial"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
)

// A round measures every call once under one set of variables. It is one launch for each
// shape, or with nccl-tests for each shape and collective.
const usualRounds = 32

// mostRounds is the limit for a search of so many variables, without a budget. It
// gets one more for each round that fails, or that looks for the cause of a failure.
func mostRounds(variables int) int {
	const usualVariables = 12
	const roundsForAVariable = 2
	const most = 48
	return min(usualRounds+roundsForAVariable*max(variables-usualVariables, 0), most)
}

// mostVariables is how many a plan could search, before a log says what applies.
func mostVariables(p *plan.Plan) int {
	if p.Variables {
		return len(catalogue.Entries()) + len(p.Vary)
	}
	return len(p.Vary)
}

// A Request is the work to do.
type Request struct {
	// Runner passes through Budget.
	Runner runner.Runner
	Budget *runner.Budget
	// RulesShare is the part of the budget to leave for rules, if a tuner sees any of the calls.
	RulesShare float64

	Plan     *plan.Plan
	Targets  []runner.Target
	Workload []optimize.Use
	Warn     func(diag.Problem)

	// User has the variables that the user's jobs run with. The runner sets Base over them.
	User, Base nccl.Variables
	// Fixed names those that the user's command sets itself, so that no launch can change them.
	Fixed []string
}

// MostLaunches is what a search of some targets could use.
func MostLaunches(p *plan.Plan, targets []runner.Target) int {
	return mostRounds(mostVariables(p))*len(Trials(p, targets)) + jobLaunches(p)
}

// jobLaunches are for the job's verdict on what a benchmark found.
func jobLaunches(p *plan.Plan) int {
	if len(p.Job.Command) == 0 || p.Job.Sweep {
		return 0
	}
	return 2 * p.Job.Runs
}

// A search is the state of one request.
type search struct {
	Request
	gauge  *gauge
	random *rand.Rand
	// until is the share of the budget that may be gone at the end, and rounds how many more may run.
	until  float64
	rounds int
	// extraRounds counts those that failures have added.
	extraRounds int
	// launchesBefore are those that the budget had counted at the start.
	launchesBefore int

	// There is a factor for each candidate, and a level for each of its tries.
	candidates []catalogue.Candidate
	space      *factorial.Space
	runs       []run
	// unexplained are the points that failed, though no one value in them did.
	unexplained []factorial.Point
	// model is the last that was fitted to choose from.
	model *factorial.Model

	findings Findings
}

// A run is a round that worked.
type run struct {
	factorial.Run
	setups []runner.Setup
}

func newSearch(r Request) *search {
	s := &search{Request: r, random: rand.New(rand.NewPCG(1, 1)), until: 1, rounds: usualRounds}
	s.launchesBefore = r.Budget.Launches
	s.gauge = s.newGauge(Trials(r.Plan, r.Targets))
	return s
}

// Search finds the fewest variables that make the calls faster. If the budget ends first, its verdict says so.
func Search(ctx context.Context, r Request) (*Findings, error) {
	s := newSearch(r)
	s.findings.Verdict = Unfinished
	s.findings.Base = r.User.With(r.Base...)
	if err := s.search(ctx); runner.IgnoreBudget(err) != nil {
		return nil, err
	}
	s.findings.Searched = s.describeCandidates()
	return &s.findings, nil
}

func (s *search) search(ctx context.Context) error {
	if err := s.readSetup(ctx); err != nil {
		return err
	}
	if s.space.CountOpen() == 0 {
		s.findings.Verdict = NothingToTry
		return nil
	}
	needed := s.runsNeeded() + 2*usualPairs
	s.findings.LaunchesNeeded = s.launchesFor(needed)
	if err := s.explore(ctx); err != nil {
		return err
	}
	return s.settle(ctx)
}

// readSetup runs the calls as the user does, and learns from the log what is worth trying.
func (s *search) readSetup(ctx context.Context) error {
	first, err := s.measure(ctx, s.gauge, round{isBaseline: true, phase: "reading NCCL's set-up"})
	if err != nil {
		return err
	}
	if len(first.logs) == 0 {
		return errNothingTimed(s.gauge)
	}
	s.findings.HasUnjudgedSends = s.gauge.isBlindToSends()
	s.findings.HasTunableCalls = s.gauge.hasCalls(nccl.Collective.Tunable)
	if s.findings.HasTunableCalls {
		s.until = 1 - s.RulesShare
	}
	situation := catalogue.Situation{User: s.User, Catalogue: s.Plan.Variables, Varied: s.Plan.Vary}
	for i, setup := range first.setups {
		situation.Setups = append(situation.Setups, s.withOwnFeatures(setup, s.gauge.trials[i].Hosts))
	}
	s.candidates = slices.DeleteFunc(catalogue.Candidates(situation), s.skipIfFixed)
	s.warnIfNoLog(first.setups)
	s.space = newSpace(s.candidates)
	s.limitRounds()
	s.addRun(s.space.Origin(), first)
	return nil
}

// limitRounds fits the limit to the variables that apply.
func (s *search) limitRounds() {
	expected := mostRounds(mostVariables(s.Plan))
	limit := min(mostRounds(len(s.candidates)), expected)
	s.rounds += limit - usualRounds
	spared := (expected - limit) * len(s.gauge.trials)
	s.Budget.Expect(s.Budget.Most - spared)
}

func (s *search) addRun(p factorial.Point, r reading) {
	s.runs = append(s.runs, run{Run: factorial.Run{Point: p, Logs: r.logs}, setups: r.setups})
}

// withOwnFeatures adds what the plan says, and what the shape does if there is no log.
func (s *search) withOwnFeatures(setup runner.Setup, hosts runner.Hosts) runner.Setup {
	features := slices.Clone(setup.Features)
	add := func(f runner.Feature, holds bool) {
		if holds {
			features = append(features, f)
		}
	}
	add(runner.OneNode, setup.Nodes == 0 && hosts.Count == 1)
	add(runner.SeveralNodes, setup.Nodes == 0 && hosts.Count > 1)
	hasNoTimes := len(s.gauge.calls) == 0
	metricJudgesSends := s.gauge.hasUntimedSends && s.gauge.byMetric
	add(runner.Collectives, hasNoTimes || s.gauge.hasCalls(nccl.Collective.Tunable))
	add(runner.Sends, hasNoTimes || metricJudgesSends || s.gauge.hasCalls(isSends))
	add(runner.CheckedResults, s.gauge.checksResults)
	add(runner.JobMetric, s.gauge.byMetric)
	setup.Features = features
	return setup
}

func isSends(c nccl.Collective) bool { return !c.Tunable() }

func (s *search) skipIfFixed(c catalogue.Candidate) bool {
	if !slices.Contains(s.Fixed, c.Name) {
		return false
	}
	for _, try := range c.Tries {
		skipped := Skipped{Variables: nccl.Variables{try}, Why: "the command sets it itself"}
		s.findings.Skipped = append(s.findings.Skipped, skipped)
	}
	return true
}

func newSpace(candidates []catalogue.Candidate) *factorial.Space {
	space := &factorial.Space{Needs: map[factorial.Choice]factorial.Choice{}}
	for factor, c := range candidates {
		space.Factors = append(space.Factors, factorial.Factor{Levels: len(c.Tries), Follower: c.Follower})
		for i, try := range c.Tries {
			choice := factorial.Choice{Factor: factor, Level: i + 1}
			for otherFactor, other := range candidates {
				if needed := c.NeededTry(try, other); needed >= 0 {
					space.Needs[choice] = factorial.Choice{Factor: otherFactor, Level: needed + 1}
				}
				for j, otherTry := range other.Tries {
					if other.Name == c.Excludes && !try.Unset && !otherTry.Unset {
						space.Exclude(choice, factorial.Choice{Factor: otherFactor, Level: j + 1})
					}
				}
			}
		}
	}
	return space
}

func (s *search) variableOf(c factorial.Choice) nccl.Variable {
	return s.candidates[c.Factor].Tries[c.Level-1]
}

func (s *search) variablesOf(choices ...factorial.Choice) (all nccl.Variables) {
	for _, c := range choices {
		all = all.With(s.variableOf(c))
	}
	return all
}

// launchesFor is the least budget that has room for some rounds.
func (s *search) launchesFor(rounds int) int {
	launches := s.launchesBefore + rounds*len(s.gauge.trials) + jobLaunches(s.Plan)
	return int(math.Ceil(float64(launches) / s.until))
}

// roundsLeft keeps some launches for the job. A budget in launches replaces the usual limit.
func (s *search) roundsLeft() int {
	launches := len(s.gauge.trials)
	if s.Budget.Limit.Launches > 0 {
		return (s.Budget.LaunchesLeft(s.until) - jobLaunches(s.Plan)) / launches
	}
	return min(s.rounds, (s.Budget.LaunchesInTime(s.until)-jobLaunches(s.Plan))/launches)
}
