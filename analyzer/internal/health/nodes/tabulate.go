package nodes

import (
	"cmp"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/stats"
	"github.com/nccltune/nccltune/internal/lists"
)

// tabulate sorts runs into tests and cells.
func tabulate(given []Run) (tests []Test, unused int) {
	var runs []Run
	for _, r := range given {
		r.Hosts = lists.Distinct(r.Hosts)
		if len(r.Hosts) == 1 || len(r.Hosts) == 2 {
			runs = append(runs, r)
		}
	}
	slices.SortFunc(runs, func(a, b Run) int {
		return cmp.Or(len(a.Hosts)-len(b.Hosts), cmp.Compare(a.Test, b.Test), slices.Compare(a.Hosts, b.Hosts),
			cmp.Compare(a.Source, b.Source), cmp.Compare(a.Bandwidth, b.Bandwidth))
	})
	for _, r := range runs {
		alone := len(r.Hosts) == 1
		last := len(tests) - 1
		if last < 0 || tests[last].Name != r.Test || tests[last].Alone != alone {
			tests = append(tests, Test{Name: r.Test, Alone: alone})
		}
		tests[len(tests)-1].add(r)
	}
	for i := range tests {
		tests[i].Hosts = lists.Distinct(tests[i].Hosts)
		for j := range tests[i].Cells {
			cell := &tests[i].Cells[j]
			cell.Bandwidth = stats.Median(bandwidths(cell.Passed))
		}
	}
	return tests, len(given) - len(runs)
}

// add needs the runs in the order of their hosts.
func (t *Test) add(r Run) {
	if len(t.Cells) == 0 || !slices.Equal(t.Cells[len(t.Cells)-1].Hosts, r.Hosts) {
		t.Cells = append(t.Cells, Cell{Hosts: r.Hosts})
		t.Hosts = append(t.Hosts, r.Hosts...)
	}
	cell := &t.Cells[len(t.Cells)-1]
	if r.passed() {
		cell.Passed = append(cell.Passed, r)
	} else {
		cell.Failed = append(cell.Failed, r)
	}
}

func bandwidths(runs []Run) []float64 {
	all := make([]float64, len(runs))
	for i, r := range runs {
		all[i] = r.Bandwidth
	}
	return all
}

// A hostSet has the hosts that are true in it.
type hostSet map[string]bool

func (s hostSet) hasAny(hosts []string) bool {
	return slices.ContainsFunc(hosts, func(host string) bool { return s[host] })
}

// partner is the other host of a pair, and the host itself if it ran alone.
func partner(hosts []string, host string) string {
	if hosts[0] == host {
		return hosts[len(hosts)-1]
	}
	return hosts[0]
}
