// Package nodes turns runs on single nodes and on pairs of nodes into slow nodes, slow links, and nodes
// that keep failing. It compares the runs with each other, so a fault that most nodes share is not seen.
package nodes

import (
	"cmp"
	"slices"

	"github.com/nccltune/nccltune/internal/lists"
)

// A Run is one benchmark's result on one node or on two.
type Run struct {
	Hosts []string
	// Test names all that must be equal for two runs to be compared, such as "alltoall, 8 GPUs a node".
	// Runs on one node are never compared with runs on two.
	Test string
	// Bandwidth is in any one unit. A run without any has failed.
	Bandwidth float64
	Failed    bool
	// Untimed says that it needs no bandwidth to pass, as on one GPU.
	Untimed bool
	// Source is the caller's note of where the run is from. It comes back in the evidence.
	Source string
}

func (r Run) passed() bool { return !r.Failed && (r.Bandwidth > 0 || r.Untimed) }

// A Kind is a class of faults.
type Kind string

// The kinds, in the order of a verdict.
const (
	// FailingNode fails alone, or with several partners.
	FailingNode Kind = "failing_node"
	// SlowNode is slow alone, or with two thirds of its partners.
	SlowNode Kind = "slow_node"
	// FailingLink is a pair that fails again and again, whose nodes both work with others.
	FailingLink Kind = "failing_link"
	// SlowLink is a slow pair whose nodes are both fast with others.
	SlowLink Kind = "slow_link"
	// SlowPair is a slow pair with too few other runs to tell a node from the link.
	SlowPair Kind = "slow_pair"
	// FailedRun is the failures on some hosts that no other fault explains.
	FailedRun Kind = "failed_run"
)

var kinds = []Kind{FailingNode, SlowNode, FailingLink, SlowLink, SlowPair, FailedRun}

// Excludes reports whether a job should leave out the host of such a fault.
func (k Kind) Excludes() bool { return k == SlowNode || k == FailingNode }

// A Fault is one node or one pair, with what every test shows of it.
type Fault struct {
	Kind Kind
	// Hosts are in order.
	Hosts []string
	// Evidence has the slowest test first. Failures are counted over all tests, in one entry with no Test.
	Evidence []Evidence
}

// Evidence is what one test shows of a fault.
type Evidence struct {
	Test string
	// Alone says that the runs were on one node.
	Alone bool
	// Bandwidth is the median of the node or the pair, and Typical that of the sound ones. Failures have neither.
	Bandwidth, Typical float64
	// Bad are the runs that were slow or failed, out of Runs.
	Bad  []Run
	Runs int
}

// Ratio is the share of the typical bandwidth that was reached.
func (e Evidence) Ratio() float64 {
	if e.Typical == 0 {
		return 0
	}
	return e.Bandwidth / e.Typical
}

// A Test is the runs that were compared with each other.
type Test struct {
	Name  string
	Alone bool
	// Hosts are in order.
	Hosts []string
	// Cells has an entry for each node or pair that ran, in order.
	Cells []Cell
	// Typical is the median bandwidth without the slow nodes, and 0 if no run has any.
	Typical float64
	// Noise is the standard deviation of a sound run, as a share of its bandwidth.
	Noise float64
	// Levels has each node's median bandwidth: alone, or with its good partners.
	Levels map[string]float64
	// Undecided has the nodes, in order, that further runs may well move into the slow ones, or out of them.
	Undecided []string
}

// A Cell is all the runs of one node or one pair in a test.
type Cell struct {
	Hosts []string
	// Bandwidth is the median of the runs that passed, or 0.
	Bandwidth float64
	Passed    []Run
	Failed    []Run
}

// A Verdict is all that the runs show.
type Verdict struct {
	// Faults are in the order of their kinds, and then of their hosts.
	Faults []Fault
	Tests  []Test
	// Unused counts the runs on no node or on more than two.
	Unused int
}

// Judge gives the same verdict in whatever order the runs come.
func Judge(runs []Run) Verdict {
	var v Verdict
	v.Tests, v.Unused = tabulate(runs)
	for i := range v.Tests {
		v.add(findSlow(&v.Tests[i], len(v.Tests)))
	}
	v.add(findFailing(v.Tests))
	v.dropExplainedPairs()
	for _, f := range v.Faults {
		slices.SortStableFunc(f.Evidence, func(a, b Evidence) int { return cmp.Compare(a.Ratio(), b.Ratio()) })
	}
	slices.SortFunc(v.Faults, func(a, b Fault) int {
		return cmp.Or(slices.Index(kinds, a.Kind)-slices.Index(kinds, b.Kind), slices.Compare(a.Hosts, b.Hosts))
	})
	return v
}

// Exclude lists the nodes that are slow or keep failing, in order.
func (v *Verdict) Exclude() (hosts []string) {
	for _, f := range v.Faults {
		if f.Kind.Excludes() {
			hosts = append(hosts, f.Hosts[0])
		}
	}
	return lists.Distinct(hosts)
}

func (v *Verdict) find(kind Kind, hosts []string) int {
	return slices.IndexFunc(v.Faults, func(f Fault) bool { return f.Kind == kind && slices.Equal(f.Hosts, hosts) })
}

// add joins the evidence of a fault that several tests show.
func (v *Verdict) add(faults []Fault) {
	for _, f := range faults {
		i := v.find(f.Kind, f.Hosts)
		if i < 0 {
			v.Faults = append(v.Faults, f)
			continue
		}
		v.Faults[i].Evidence = append(v.Faults[i].Evidence, f.Evidence...)
	}
}

// dropExplainedPairs takes out the undecided pairs that another test has decided.
func (v *Verdict) dropExplainedPairs() {
	var kept []Fault
	for _, f := range v.Faults {
		explained := f.Kind == SlowPair &&
			(v.find(SlowNode, f.Hosts[:1]) >= 0 || v.find(SlowNode, f.Hosts[1:]) >= 0 || v.find(SlowLink, f.Hosts) >= 0)
		if !explained {
			kept = append(kept, f)
		}
	}
	v.Faults = kept
}
