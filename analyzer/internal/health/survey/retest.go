package survey

import (
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/health/nodes"
	"github.com/nccltune/nccltune/internal/lists"
)

// A pairing is a round of disjoint pairs in the making.
type pairing struct {
	free  map[string]bool
	pairs [][]string
}

func (s *pairing) add(a, b string) {
	if s.free[a] && s.free[b] {
		s.pairs = append(s.pairs, []string{a, b})
		s.free[a] = false
		s.free[b] = false
	}
}

// retests repeats the pairs that were slow or failed, and gives each suspect a good partner.
func (s *survey) retests(hosts []string) [][]string {
	round := pairing{free: map[string]bool{}}
	for _, host := range hosts {
		round.free[host] = true
	}
	undecided := s.undecided(false)
	if len(hosts) == 3 && len(undecided) > 0 { // the only pair to compare with cannot run beside a suspect's
		return roundRobin(hosts, s.counts[retest])
	}
	good := lists.Without(lists.Without(hosts, undecided), s.Verdict.Exclude())
	var unexplained []string
	for _, f := range s.Verdict.Faults {
		if len(f.Hosts) == 2 && s.needsRepeat(f) {
			round.add(f.Hosts[0], f.Hosts[1])
		}
		if s.isUnexplained(f) {
			unexplained = append(unexplained, f.Hosts...)
		}
	}
	good = lists.Without(good, unexplained)
	for _, host := range unexplained {
		if partner, found := s.leastMet(host, good, &round); found && s.met[pairOf(host, partner)] == 0 {
			round.add(host, partner)
		}
	}
	for _, host := range undecided {
		if partner, found := s.leastMet(host, good, &round); found {
			round.add(host, partner)
		}
	}
	if len(round.pairs) > 0 {
		s.pairTheRest(&round)
	}
	return round.pairs
}

// needsRepeat asks for three bad runs of a pair, unless the good ones come to outnumber them. Among hundreds of
// pairs, some will stall or fail twice by chance.
func (s *survey) needsRepeat(f nodes.Fault) bool {
	const enoughBadRuns = 3
	bad := len(f.Evidence[0].Bad)
	good := f.Evidence[0].Runs - bad
	return bad < enoughBadRuns && bad >= good && (len(s.Hosts) == 2 || s.somePairWorks())
}

// isUnexplained holds for a bad pair that may yet be the fault of one of its nodes.
func (s *survey) isUnexplained(f nodes.Fault) bool {
	link := pairOf(f.Hosts...)
	mostlyFails := 2*s.failed[link] > s.met[link]
	isFailingPair := f.Kind == nodes.FailedRun && len(f.Hosts) == 2 && mostlyFails
	return f.Kind == nodes.SlowPair || isFailingPair && s.somePairWorks()
}

func (s *survey) leastMet(host string, partners []string, round *pairing) (partner string, found bool) {
	partners = slices.DeleteFunc(slices.Clone(partners), func(other string) bool {
		return !round.free[other] || s.failed[pairOf(host, other)] > 0
	})
	if len(partners) == 0 {
		return "", false
	}
	byMeetings := func(a, b string) int { return s.met[pairOf(host, a)] - s.met[pairOf(host, b)] }
	return slices.MinFunc(partners, byMeetings), true
}

// pairTheRest has the other nodes repeat pairs that worked. A suspect would look better on an idle fabric than
// the runs that it is compared with, and new pairs would bring new suspects.
func (s *survey) pairTheRest(round *pairing) {
	var working []pair
	for _, t := range s.Verdict.Tests {
		for _, cell := range t.Cells {
			if link := pairOf(cell.Hosts...); !t.Alone && s.failed[link] == 0 {
				working = append(working, link)
			}
		}
	}
	slices.SortStableFunc(working, func(a, b pair) int { return s.met[a] - s.met[b] })
	for _, link := range working {
		round.add(link[0], link[1])
	}
}
