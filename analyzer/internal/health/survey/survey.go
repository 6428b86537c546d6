// Package survey searches a cluster for slow nodes, slow links and nodes that fail. It measures each node
// alone, then disjoint pairs, then whatever is in doubt, and last all the sound nodes together. All of that is
// one launch, in rounds. It starts no process: it asks a runner.
package survey

import (
	"context"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/health/nodes"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/lists"
)

// MostLaunches allows for a launcher that dies twice. Each launch goes on where the one before ended.
const MostLaunches = 3

// DefaultPairRounds tries every link of up to 8 nodes.
const DefaultPairRounds = 7

// A Request says what to survey.
type Request struct {
	Shape runner.Hosts
	// PairRounds is how many partners each node meets, before any retest.
	PairRounds int
	// FinalSteps are for all the sound nodes together.
	FinalSteps []runner.Step
	// Progress is told what each round is for, before it starts. It may be nil.
	Progress func(round int, phase string)
}

// A Result is all that a survey learnt, as far as it got.
type Result struct {
	Request
	// Hosts are the nodes that started all their ranks in some launch, and Missing those that did not in the last.
	Hosts   []string
	Missing []runner.Node
	// Verdict compares the runs alone and in pairs, in GB/s of bus bandwidth.
	Verdict nodes.Verdict
	// Failures has the outcome of each of those runs that failed, by its Source, which is its folder.
	Failures map[string]runner.Outcome
	// Logged are groups whose logs were kept, so that every node that was in a pair is in one.
	Logged []Measurement
	// Together is the run of all the sound nodes, or nil.
	Together *Measurement
	// BrokenLaunches are those whose launcher ended before its last round.
	BrokenLaunches []runner.Outcome
	// Finished says that no round was left to run.
	Finished         bool
	Launches, Rounds int
	Simulated        bool
}

// A Measurement is a group with its outcome.
type Measurement struct {
	Hosts   []string
	Outcome runner.Outcome
}

// LinksTried counts the pairs of sound nodes that ran, and all such pairs.
func (r *Result) LinksTried() (tried, all int) {
	bad := r.Verdict.Exclude()
	ran := map[pair]bool{}
	for _, t := range r.Verdict.Tests {
		for _, cell := range t.Cells {
			if len(lists.Without(cell.Hosts, bad)) == 2 {
				ran[pairOf(cell.Hosts...)] = true
			}
		}
	}
	sound := len(lists.Without(r.Hosts, bad))
	return len(ran), sound * (sound - 1) / 2
}

// LogFolders has the folder of the last run, and those of the runs that show more: one pair, and the first
// failure, of each node that was not in the last run, or of every node if that failed.
func (r *Result) LogFolders() (final, others []string) {
	var shown []string
	if r.Together != nil {
		final = []string{string(r.Together.Outcome.Folder)}
		if !r.Together.Outcome.Failed() {
			shown = r.Together.Hosts
		}
	}
	for _, group := range r.Logged {
		if len(lists.Without(group.Hosts, shown)) > 0 {
			others = append(others, string(group.Outcome.Folder))
		}
	}
	for _, f := range r.Verdict.Faults {
		if bad := f.Evidence[0].Bad; len(bad) > 0 && bad[0].Failed && !slices.Contains(others, bad[0].Source) {
			others = append(others, bad[0].Source)
		}
	}
	return final, others
}

// A survey is the state that outlasts a launch.
type survey struct {
	Result
	runs []nodes.Run
	// counts has the rounds that have been run, by phase.
	counts map[phase]int
	// met and failed count the runs of each node alone, and of each pair.
	met, failed map[pair]int
	logged      map[string]bool
}

// Run returns what it learnt before an error too. The runner gives each trial its folder.
func Run(ctx context.Context, r runner.Runner, request Request) (*Result, error) {
	s := &survey{
		Result: Result{Request: request, Failures: map[string]runner.Outcome{}},
		counts: map[phase]int{}, met: map[pair]int{}, failed: map[pair]int{}, logged: map[string]bool{},
	}
	trial := runner.Trial{Target: runner.Target{Hosts: request.Shape}, NoTuner: true, Conduct: s.conduct}
	for !s.Finished && s.Launches < MostLaunches {
		s.Launches++
		trial.Absent = s.absent()
		outcome, err := r.Run(ctx, trial)
		if err != nil {
			return &s.Result, err
		}
		if outcome.Failed() {
			s.BrokenLaunches = append(s.BrokenLaunches, outcome)
		}
		if s.Hosts == nil { // no rank started, and none would
			break
		}
	}
	return &s.Result, nil
}

func (s *survey) conduct(ctx context.Context, cluster runner.Cluster) error {
	present := s.notePresent(cluster.Nodes())
	for {
		phase, groups := s.nextRound(s.working(present))
		if len(groups) == 0 {
			s.Finished = true
			return nil
		}
		if s.Progress != nil {
			s.Progress(s.Rounds+1, string(phase))
		}
		outcomes, err := cluster.Measure(ctx, groups)
		if err != nil {
			return err
		}
		s.record(phase, groups, outcomes)
	}
}

func (s *survey) notePresent(all []runner.Node) (present []string) {
	before := s.Missing
	s.Missing = nil
	for _, node := range all {
		if node.Ranks < s.Shape.GPUs {
			if i := slices.IndexFunc(before, func(known runner.Node) bool { return known.Name == node.Name }); i >= 0 {
				node = before[i] // the first launcher is the one to say why
			}
			s.Missing = append(s.Missing, node)
			continue
		}
		present = append(present, node.Name)
		if !slices.Contains(s.Hosts, node.Name) {
			s.Hosts = append(s.Hosts, node.Name)
		}
	}
	return present
}

func (s *survey) absent() (names []string) {
	for _, node := range s.Missing {
		if node.Ranks == 0 && !node.Unnamed {
			names = append(names, node.Name)
		}
	}
	return names
}

// working leaves out the nodes that keep failing, since each of their rounds may last a whole timeout.
func (s *survey) working(present []string) []string {
	const enoughFailures = 2
	failing := map[string]bool{}
	for _, f := range s.Verdict.Faults {
		if f.Kind == nodes.FailingNode && len(f.Evidence[0].Bad) >= enoughFailures {
			failing[f.Hosts[0]] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(present), func(host string) bool {
		return failing[host] || s.failed[pairOf(host)] >= enoughFailures
	})
}
