package nccl

// Costs is the table that NCCL shows a tuner: predicted microseconds, or
// NotOffered.
type Costs [NumAlgorithms][NumProtocols]float32

// NotOffered is the cost of a pair that cannot run this call.
const NotOffered = -1

// Offer makes a table in which the given pairs cost 1 and no other is offered.
func Offer(pairs ...Pair) (c Costs) {
	for a := range c {
		c[a] = [NumProtocols]float32{NotOffered, NotOffered, NotOffered}
	}
	for _, p := range pairs {
		c[p.Algorithm][p.Protocol] = 1
	}
	return c
}

// Of is the cost of an exact pair.
func (c *Costs) Of(p Pair) float32 { return c[p.Algorithm][p.Protocol] }

// Cheapest picks among the offered cells that within covers; the first on a tie.
func (c *Costs) Cheapest(within Pair) (best Pair, offered bool) {
	best = DefaultPair
	for a, row := range c {
		for p, cost := range row {
			cell := Pair{Algorithm(a), Protocol(p)}
			if within.Covers(cell) && cost >= 0 && (!offered || cost < c.Of(best)) {
				best = cell
				offered = true
			}
		}
	}
	return best, offered
}
