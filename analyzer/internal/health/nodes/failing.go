package nodes

import (
	"maps"
	"slices"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/nccltune/nccltune/analyzer/internal/stats"
	"github.com/nccltune/nccltune/internal/lists"
)

// A tally counts runs over all tests.
type tally struct {
	failed []Run
	runs   int
}

func (t *tally) add(failed []Run, runs int) {
	t.failed = append(t.failed, failed...)
	t.runs += runs
}

func (t *tally) mostlyFails() bool { return 2*len(t.failed) > t.runs }

func (t *tally) fault(kind Kind, hosts ...string) Fault {
	hosts = lists.Distinct(hosts)
	alone := !slices.ContainsFunc(t.failed, func(r Run) bool { return len(r.Hosts) > 1 })
	return Fault{Kind: kind, Hosts: hosts, Evidence: []Evidence{{Alone: alone, Bad: t.failed, Runs: t.runs}}}
}

// pairTallies has a tally for each host and partner, under both. A host that ran alone is its own partner.
type pairTallies map[string]map[string]*tally

func (tallies pairTallies) add(cell Cell) {
	for _, host := range cell.Hosts {
		other := partner(cell.Hosts, host)
		if tallies[host] == nil {
			tallies[host] = map[string]*tally{}
		}
		if tallies[host][other] == nil {
			tallies[host][other] = &tally{}
		}
		tallies[host][other].add(cell.Failed, len(cell.Failed)+len(cell.Passed))
	}
}

func (tallies pairTallies) remove(host string) {
	for other := range tallies[host] {
		delete(tallies[other], host)
	}
	delete(tallies, host)
}

func (tallies pairTallies) totalOf(host string) (total tally) {
	for _, other := range slices.Sorted(maps.Keys(tallies[host])) {
		total.add(tallies[host][other].failed, tallies[host][other].runs)
	}
	return total
}

func (tallies pairTallies) total() (total tally) {
	for host, partners := range tallies {
		for other, t := range partners {
			if host <= other {
				total.add(t.failed, t.runs)
			}
		}
	}
	return total
}

// worksInAPair reports whether a host passed some run with a partner other than one.
func (tallies pairTallies) worksInAPair(host, except string) bool {
	for other, t := range tallies[host] {
		if other != host && other != except && len(t.failed) < t.runs {
			return true
		}
	}
	return false
}

// findFailing blames the node with the most failures first, and then leaves its runs out, so that its
// partners are not blamed for them. A test that never passed says nothing of any one node.
func findFailing(tests []Test) (faults []Fault) {
	usable := pairTallies{}
	neverPassed := pairTallies{}
	for _, t := range tests {
		everPassed := slices.ContainsFunc(t.Cells, func(cell Cell) bool { return len(cell.Passed) > 0 })
		for _, cell := range t.Cells {
			if everPassed {
				usable.add(cell)
			} else {
				neverPassed.add(cell)
			}
		}
	}
	whole := map[string]tally{}
	for host := range usable {
		whole[host] = usable.totalOf(host)
	}
	for host, found := usable.worstNode(); found; host, found = usable.worstNode() {
		total := whole[host]
		faults = append(faults, total.fault(FailingNode, host))
		usable.remove(host)
		neverPassed.remove(host)
	}
	return slices.Concat(faults, usable.otherFailures(), neverPassed.otherFailures())
}

func (tallies pairTallies) worstNode() (worst string, found bool) {
	all := tallies.total()
	most := 0
	for _, host := range slices.Sorted(maps.Keys(tallies)) {
		own := tallies.totalOf(host)
		if len(own.failed) > most && tallies.keepsFailing(host, own, all) {
			worst = host
			most = len(own.failed)
		}
	}
	return worst, most > 0
}

// keepsFailing holds for a node that mostly fails alone. It also holds for one that fails with two or more
// partners that work with others: if it works with none, or fails more than the other nodes' rate of
// failure explains. The last is a binomial test, with a Bonferroni correction over the nodes.
func (tallies pairTallies) keepsFailing(host string, own, all tally) bool {
	if alone := tallies[host][host]; alone != nil && alone.mostlyFails() {
		return true
	}
	soundPartners := 0
	for other, t := range tallies[host] {
		if other != host && len(t.failed) > 0 && tallies.worksInAPair(other, host) {
			soundPartners++
		}
	}
	if soundPartners < 2 {
		return false
	}
	rate := float64(len(all.failed)-len(own.failed)+1) / float64(all.runs-own.runs+2) // Laplace's rule
	byChance := distuv.Binomial{N: float64(own.runs), P: rate}.Survival(float64(len(own.failed) - 1))
	return !tallies.worksInAPair(host, host) || byChance < stats.Bonferroni(alpha, len(tallies))
}

func (tallies pairTallies) otherFailures() (faults []Fault) {
	for host, partners := range tallies {
		for other, t := range partners {
			if host > other || len(t.failed) == 0 {
				continue
			}
			kind := FailedRun
			repeats := len(t.failed) > 1 && t.mostlyFails()
			if repeats && host != other && tallies.worksInAPair(host, other) && tallies.worksInAPair(other, host) {
				kind = FailingLink
			}
			faults = append(faults, t.fault(kind, host, other))
		}
	}
	return faults
}
