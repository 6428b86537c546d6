package survey

import (
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/health/nodes"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/lists"
	"github.com/nccltune/nccltune/internal/nccl"
)

// A phase is what a round is for.
type phase string

const (
	alone    phase = "each node alone"
	inPairs  phase = "pairs of nodes"
	retest   phase = "suspects again"
	together phase = "all sound nodes together"
)

const (
	leastAloneRounds = 2
	mostAloneRounds  = 12
	mostRetests      = 12
)

// Each run times so many calls of so many bytes, which is enough to fill any link.
const (
	runBytes = 256 << 20
	runCalls = 20
)

// nextRound has no groups when all is done.
func (s *survey) nextRound(hosts []string) (phase, []runner.Group) {
	if len(hosts) == 0 {
		return "", nil
	}
	if s.needsAloneRound(hosts) {
		return alone, s.groups(slices.Collect(slices.Chunk(hosts, 1)))
	}
	if s.needsPairRound(hosts) {
		return inPairs, s.groups(roundRobin(hosts, s.counts[inPairs]))
	}
	if pairs := s.retests(hosts); len(pairs) > 0 && s.counts[retest] < mostRetests {
		return retest, s.groups(pairs)
	}
	sound := s.withoutFailingLinks(lists.Without(hosts, s.Verdict.Exclude()))
	if s.counts[together] > 0 || len(sound)*s.Shape.GPUs < 2 {
		return "", nil
	}
	return together, []runner.Group{{Hosts: sound, Steps: s.FinalSteps, KeepFiles: true}}
}

// needsAloneRound is for all the nodes, which takes no longer than for a suspect alone.
func (s *survey) needsAloneRound(hosts []string) bool {
	rounds := s.counts[alone]
	if s.Shape.Count == 1 || s.counts[together] > 0 || rounds >= mostAloneRounds {
		return false
	}
	inDoubt := s.undecided(true)
	return slices.ContainsFunc(hosts, func(host string) bool {
		runs := s.met[pairOf(host)]
		failures := s.failed[pairOf(host)]
		if s.Shape.GPUs == 1 && failures == 0 { // there is nothing to time
			return runs == 0
		}
		return runs < leastAloneRounds+failures || slices.Contains(inDoubt, host)
	})
}

// needsPairRound gives up on a network on which no pair works. Three rounds tell that from one bad node of three.
func (s *survey) needsPairRound(hosts []string) bool {
	const enoughToGiveUp = 3
	rounds := s.counts[inPairs]
	switch {
	case len(hosts) < 2 || rounds >= s.PairRounds:
		return false
	case len(hosts) == 2: // there is no other pair to compare with
		return s.met[pairOf(hosts...)] == 0
	}
	return rounds < enoughToGiveUp || s.somePairWorks()
}

func (s *survey) somePairWorks() bool {
	return slices.ContainsFunc(s.Verdict.Tests, func(t nodes.Test) bool { return !t.Alone && t.Typical > 0 })
}

func (s *survey) undecided(alone bool) (hosts []string) {
	for _, t := range s.Verdict.Tests {
		if t.Alone == alone {
			hosts = append(hosts, t.Undecided...)
		}
	}
	return hosts
}

// withoutFailingLinks drops one end of each pair that has never worked, or the run of all would fail there again.
func (s *survey) withoutFailingLinks(hosts []string) []string {
	for _, f := range s.Verdict.Faults {
		link := pairOf(f.Hosts...)
		if s.failed[link] > 0 && s.failed[link] == s.met[link] && slices.Contains(hosts, link[0]) {
			hosts = lists.Without(hosts, link[1:])
		}
	}
	return hosts
}

// groups keeps the logs of each node's first pair.
func (s *survey) groups(hostLists [][]string) (groups []runner.Group) {
	for _, hosts := range hostLists {
		keep := len(hosts) == 2 && (!s.logged[hosts[0]] || !s.logged[hosts[1]])
		groups = append(groups, runner.Group{Hosts: hosts, Steps: []runner.Step{s.step(len(hosts))}, KeepFiles: keep})
	}
	return groups
}

// step gives a pair an all-gather. Its data has to cross the network, while an all-reduce on
// two nodes may take a tree or NVLS, and show more than the network carries.
func (s *survey) step(hosts int) runner.Step {
	step := runner.Step{Collective: nccl.AllReduce, Bytes: runBytes, Setting: nccl.DefaultSetting}
	step.Calls = runCalls
	step.Check = true
	ranks := uint64(hosts * s.Shape.GPUs)
	switch {
	case ranks == 1: // which only has to work
		step.Bytes = 1 << 20
	case hosts == 2:
		grain := 16 * ranks // every rank's share is aligned
		step.Collective = nccl.AllGather
		step.Bytes = runBytes / grain * grain
	}
	return step
}

// roundRobin is a round of the circle method, in which no pair comes twice before every pair has come.
// Of an odd number of hosts, one sits out.
func roundRobin(hosts []string, round int) (pairs [][]string) {
	circle := len(hosts) - 1 + len(hosts)%2
	for i := range circle {
		j := (round%circle + circle - i) % circle
		if j == i {
			j = circle // the host at the centre
		}
		if i < j && j < len(hosts) {
			pairs = append(pairs, []string{hosts[i], hosts[j]})
		}
	}
	return pairs
}
