package nodes

import (
	"maps"
	"math"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/stats"
	"github.com/nccltune/nccltune/internal/lists"
)

// Shares of the typical bandwidth.
const (
	// NodeRatio is the most that a slow node reaches. A smaller loss is not worth a node.
	NodeRatio = 0.96
	// LinkRatio is the most that a slow link reaches. Sound routes differ by a few percent.
	LinkRatio = 0.90
	// Below grossRatio a node or a pair is slow, however widely the others spread.
	grossRatio = 0.80
)

// alpha is the probability that noise alone gets some node blamed, and the same for some link.
const alpha = 0.01

// nodeResults are one node's in one test.
type nodeResults struct {
	cells []Cell
	runs  int
	level float64
}

// A summary makes one level of several bandwidths.
type summary func([]float64) float64

// newNodeResults gives each partner one vote.
func newNodeResults(cells []Cell, summarize summary) nodeResults {
	var s nodeResults
	medians := make([]float64, len(cells))
	for i, c := range cells {
		s.runs += len(c.Passed)
		medians[i] = c.Bandwidth
	}
	s.cells = cells
	s.level = summarize(medians)
	return s
}

// medianOrGreater is the median, but the greater of just two values: the other may be a fault's.
func medianOrGreater(values []float64) float64 {
	if len(values) == 2 {
		return slices.Max(values)
	}
	return stats.Median(values)
}

// upperQuartile rounds up, so that of four values or fewer it is the greatest.
func upperQuartile(values []float64) float64 {
	return slices.Sorted(slices.Values(values))[len(values)*3/4]
}

// A comparison is the work on one test.
type comparison struct {
	*Test
	// passed has the cells of each host that have a bandwidth.
	passed  map[string][]Cell
	results map[string]nodeResults
	// reference is the level of the median node, and suspects are well below it.
	reference float64
	suspects  hostSet
	noise     noise
	alpha     float64
}

// findSlow also fills in the test's figures. It is one of so many tests.
func findSlow(t *Test, tests int) []Fault {
	c := comparison{Test: t, passed: map[string][]Cell{}, alpha: stats.Bonferroni(alpha, tests)}
	for _, cell := range t.Cells {
		for _, host := range cell.Hosts {
			if cell.Bandwidth > 0 {
				c.passed[host] = append(c.passed[host], cell)
			}
		}
	}
	if len(c.passed) == 0 {
		return nil
	}
	// Slow nodes pull their partners' medians down, so the first guess is from each node's better results.
	// Each further pass judges by the partners that the one before has cleared.
	c.rankNodes(upperQuartile)
	for range 3 {
		c.rankNodes(medianOrGreater)
	}
	c.noise = c.estimateNoise()
	t.Noise = c.noise.run

	slow := hostSet{}
	for host := range c.suspects {
		slow[host] = c.isSlowNode(host)
	}
	t.Typical = c.medianWithout(slow)
	var faults []Fault
	for _, host := range t.Hosts {
		if c.isUndecided(host, slow[host]) {
			t.Undecided = append(t.Undecided, host)
		}
		if slow[host] {
			s := c.results[host]
			faults = append(faults, c.fault(SlowNode, []string{host}, s.level, s.cells...))
		}
	}
	if t.Alone {
		return faults
	}
	return append(faults, c.findSlowPairs(slow)...)
}

// rankNodes judges each node by its runs with partners that were not suspect, where it has any.
func (c *comparison) rankNodes(summarize summary) {
	c.results = map[string]nodeResults{}
	c.Levels = map[string]float64{}
	for host, cells := range c.passed {
		if good := c.withGoodPartners(host); len(good) > 0 {
			cells = good
		}
		c.results[host] = newNodeResults(cells, summarize)
		c.Levels[host] = c.results[host].level
	}
	c.reference = medianOrGreater(slices.Collect(maps.Values(c.Levels)))
	c.suspects = hostSet{}
	for host, level := range c.Levels {
		if level < NodeRatio*c.reference && !c.isOftenFast(host) {
			c.suspects[host] = true
		}
	}
}

func (c *comparison) withGoodPartners(host string) []Cell {
	return slices.DeleteFunc(slices.Clone(c.passed[host]), func(cell Cell) bool {
		return !c.Alone && c.suspects[partner(cell.Hosts, host)]
	})
}

// isSlowNode is a one-sided t-test of a suspect's level, with a Bonferroni correction over the nodes.
func (c *comparison) isSlowNode(host string) bool {
	if !c.Alone && len(c.withGoodPartners(host)) < 2 {
		return false
	}
	s := c.results[host]
	critical := stats.CriticalT(stats.Bonferroni(c.alpha, len(c.Hosts)), c.noise.degreesOfFreedom)
	return isBelow(s.level/c.reference, critical*c.noise.ofLevel(s.runs))
}

// isUndecided holds for a node within two standard errors of NodeRatio, and for one below it that is not blamed.
func (c *comparison) isUndecided(host string, blamed bool) bool {
	s, measured := c.results[host]
	if !measured {
		return false
	}
	gap := math.Log(s.level / (NodeRatio * c.reference))
	margin := 2 * math.Sqrt(c.noise.varianceOfMedian(s.runs))
	return gap < margin && (!blamed || gap > -margin)
}

// isOftenFast reports whether a node is fast with over a third of its partners. Its slow runs are then
// the routes' doing, as where the nodes hang on two switches and are fast within each.
func (c *comparison) isOftenFast(host string) bool {
	halfway := (c.Levels[host] + c.reference) / 2
	fast := lists.Count(c.passed[host], func(cell Cell) bool { return cell.Bandwidth > halfway })
	return 3*fast > len(c.passed[host])
}

func isBelow(ratio, margin float64) bool { return ratio < grossRatio || math.Log(ratio) < -margin }

func (c *comparison) medianWithout(slow hostSet) float64 {
	var medians []float64
	for _, cell := range c.Cells {
		if cell.Bandwidth > 0 && !slow.hasAny(cell.Hosts) {
			medians = append(medians, cell.Bandwidth)
		}
	}
	return medianOrGreater(medians)
}

// findSlowPairs gives repeated runs no narrower margin: they repeat the same route.
func (c *comparison) findSlowPairs(slow hostSet) (faults []Fault) {
	margin := c.noise.run * stats.CriticalT(stats.Bonferroni(c.alpha, len(c.Cells)), c.noise.degreesOfFreedom)
	for _, cell := range c.Cells {
		ratio := cell.Bandwidth / c.Typical
		if cell.Bandwidth == 0 || slow.hasAny(cell.Hosts) || ratio >= LinkRatio || !isBelow(ratio, margin) {
			continue
		}
		kind := SlowPair
		if c.isEverFast(cell.Hosts[0]) && c.isEverFast(cell.Hosts[1]) {
			kind = SlowLink
		}
		faults = append(faults, c.fault(kind, cell.Hosts, cell.Bandwidth, cell))
	}
	return faults
}

func (c *comparison) isEverFast(host string) bool {
	return slices.ContainsFunc(c.passed[host], func(cell Cell) bool { return cell.Bandwidth >= LinkRatio*c.Typical })
}

// fault counts a run as slow if it is nearer to the fault's bandwidth than to the typical one.
func (c *comparison) fault(kind Kind, hosts []string, bandwidth float64, cells ...Cell) Fault {
	var runs []Run
	for _, cell := range cells {
		runs = append(runs, cell.Passed...)
	}
	e := Evidence{Test: c.Name, Alone: c.Alone, Bandwidth: bandwidth, Typical: c.Typical, Runs: len(runs)}
	for _, r := range runs {
		if r.Bandwidth < (bandwidth+c.Typical)/2 {
			e.Bad = append(e.Bad, r)
		}
	}
	return Fault{Kind: kind, Hosts: hosts, Evidence: []Evidence{e}}
}
