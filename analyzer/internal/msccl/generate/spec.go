package generate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/msccl"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/textfile"
)

// An algorithm is one way to run a collective.
type algorithm struct {
	names        []string // its own, then others that people use
	write        func(*flow)
	chunks       int  // that it cuts the data into; 0 for one per GPU
	hierarchical bool // it takes patterns
}

type family struct {
	collective msccl.Collective
	algorithms []algorithm
}

var (
	direct   = []string{"direct", "all-pairs", "mesh"}
	allPairs = []string{"all-pairs", "direct", "mesh"}

	exchanges = []algorithm{
		{names: direct, write: directExchange},
		{names: []string{"two-step", "hierarchical"}, write: twoStepExchange(false)},
		{names: []string{"phased"}, write: twoStepExchange(true)},
	}

	catalogue = []family{
		{msccl.AllGather, []algorithm{
			{names: []string{"ring"}, write: allGather(flat(ring))},
			{names: direct, write: allGather(flat(mesh))},
			{names: []string{"recursive-doubling", "doubling", "tree"}, write: allGather(flat(doubling))},
			{names: []string{"inter-first", "hierarchical"}, write: allGather(interFirst), hierarchical: true},
			{names: []string{"intra-first"}, write: allGather(intraFirst), hierarchical: true},
		}},
		{msccl.AllReduce, []algorithm{
			{names: []string{"ring"}, write: allReduce(flat(ring))},
			{names: allPairs, write: allReduce(flat(mesh))},
			{names: []string{"halving-doubling", "recursive-halving-doubling"}, write: allReduce(farthestFirst)},
			{names: []string{"tree"}, write: allReduce(doubleTree), chunks: 2},
			{names: []string{"hierarchical"}, write: allReduce(interFirstByBlocks), hierarchical: true},
		}},
		{msccl.ReduceScatter, []algorithm{
			{names: []string{"ring"}, write: reduceScatter(flat(ring))},
			{names: allPairs, write: reduceScatter(flat(mesh))},
			{names: []string{"recursive-halving", "halving"}, write: reduceScatter(flat(doubling))},
			{names: []string{"hierarchical"}, write: reduceScatter(interFirst), hierarchical: true},
		}},
		{msccl.Broadcast, []algorithm{
			{names: []string{"ring", "chain"}, write: broadcast(chain), chunks: 1},
			{names: []string{"tree"}, write: broadcast(rootedTree), chunks: 1},
			{names: direct, write: broadcast(star), chunks: 1},
		}},
		{msccl.AllToAll, exchanges},
		{msccl.AllToAllV, exchanges},
	}

	patterns = []namedPattern{
		{[]string{"ring"}, ring},
		{[]string{"mesh", "direct", "all-pairs"}, mesh},
		{[]string{"tree", "recursive-doubling"}, doubling},
	}
)

type namedPattern struct {
	names   []string
	pattern pattern
}

// An Offer is a collective and its algorithms, the default first.
type Offer struct {
	Collective string
	Algorithms []string
}

// Catalogue lists what can be generated.
func Catalogue() (offers []Offer) {
	for _, f := range catalogue {
		offer := Offer{Collective: string(f.collective)}
		for _, a := range f.algorithms {
			offer.Algorithms = append(offer.Algorithms, a.names[0])
		}
		offers = append(offers, offer)
	}
	return offers
}

// choose finds an item by any of its names, however that is spelt.
func choose[T any](what, name string, items []T, names func(T) []string) (found T, err error) {
	var known []string
	for _, item := range items {
		if slices.ContainsFunc(names(item), func(n string) bool { return textfile.Fold(n) == textfile.Fold(name) }) {
			return item, nil
		}
		known = append(known, names(item)[0])
	}
	return found, diag.Problem{
		Cause: fmt.Sprintf("%s is no %s", diag.Quote(name), what), Cure: "use one of " + strings.Join(known, ", "),
	}
}

func newJob(spec Spec) (*job, error) {
	j := &job{Spec: spec}
	for _, check := range []func() error{j.chooseAlgorithm, j.checkShape, j.checkCalls, j.settleChunks} {
		if err := check(); err != nil {
			return nil, err
		}
	}
	return j, nil
}

func (j *job) chooseAlgorithm() error {
	familyNames := func(f family) []string { return []string{string(f.collective)} }
	f, err := choose("collective that can be generated", j.Collective, catalogue, familyNames)
	if err != nil {
		return err
	}
	j.collective = f.collective
	name := cmp.Or(j.Algorithm, f.algorithms[0].names[0])
	algorithmNames := func(a algorithm) []string { return a.names }
	j.algorithm, err = choose("algorithm for "+string(f.collective), name, f.algorithms, algorithmNames)
	if err != nil {
		return err
	}
	if !j.algorithm.hierarchical && j.InterNode+j.IntraNode != "" {
		return diag.Problem{
			Cause: fmt.Sprintf("%s %s has no patterns to choose", j.algorithm.names[0], j.collective),
			Cure: "leave out --inter-node and --intra-node, " +
				"or use a hierarchical allgather, allreduce or reducescatter",
		}
	}
	names := func(p namedPattern) []string { return p.names }
	inter, err := choose("pattern", cmp.Or(j.InterNode, "ring"), patterns, names)
	if err != nil {
		return err
	}
	intra, err := choose("pattern", cmp.Or(j.IntraNode, "mesh"), patterns, names)
	j.interNode = inter.pattern
	j.intraNode = intra.pattern
	return err
}

func (j *job) checkShape() error {
	j.gpus = j.Nodes * j.GPUsPerNode
	switch {
	case min(j.Nodes, j.GPUsPerNode) < 1 || max(j.Nodes, j.GPUsPerNode, j.gpus) > maxGPUs || j.gpus < 2:
		return diag.Problem{
			Cause: fmt.Sprintf("--nodes is %d and --gpus-per-node %d", j.Nodes, j.GPUsPerNode),
			Cure:  fmt.Sprintf("ask for 2 GPUs or more, up to the runtimes' limit of %d", maxGPUs),
		}
	case j.Runtime.StepsPerBlock() == 0:
		return fmt.Errorf("unknown runtime %s", diag.Quote(string(j.Runtime)))
	case min(j.Instances, j.Channels) < 1 || max(j.Instances, j.Channels) > maxChannels:
		return diag.Problem{
			Cause: fmt.Sprintf("--instances is %d and --channels %d", j.Instances, j.Channels),
			Cure:  fmt.Sprintf("give each from 1 to %d, the limit of channels on any runtime", maxChannels),
		}
	case j.Root != 0 && j.collective != msccl.Broadcast:
		return diag.Problem{Cause: string(j.collective) + " has no root", Cure: "leave out --root"}
	case j.Root < 0 || j.Root >= j.gpus:
		return diag.Problem{
			Cause: fmt.Sprintf("the root is %d", j.Root), Cure: fmt.Sprintf("give a rank from 0 to %d", j.gpus-1),
		}
	}
	return nil
}

func (j *job) checkCalls() error {
	exchange := j.collective == msccl.AllToAll || j.collective == msccl.AllToAllV
	switch {
	case exchange && j.InPlace:
		return diag.Problem{
			Cause: fmt.Sprintf("no %s algorithm here works in place", j.collective), Cure: "leave out --placement",
		}
	case j.MaxBytes == 0 && j.Runtime == msccl.MSCCL:
		return diag.Problem{
			Cause: "the msccl runtime allocates scratch for the largest size, so it needs one",
			Cure:  "give --max-bytes above 0",
		}
	case j.MinBytes < 0 || j.MaxBytes < 0 || j.MaxBytes > 0 && j.MinBytes > j.MaxBytes:
		return diag.Problem{
			Cause: fmt.Sprintf("the sizes from %d to %d bytes are no range", j.MinBytes, j.MaxBytes),
			Cure:  "correct --min-bytes or --max-bytes",
		}
	case !j.InPlace && !j.OutOfPlace:
		j.InPlace = !exchange
		j.OutOfPlace = true
	}
	return nil
}

// settleChunks also makes an alltoall the alltoallv in which every count is 1.
func (j *job) settleChunks() error {
	j.chunks = cmp.Or(j.algorithm.chunks, j.gpus)
	switch {
	case j.collective == msccl.AllToAllV:
		if err := j.settleCounts(); err != nil {
			return err
		}
	case j.Counts != nil:
		return diag.Problem{
			Cause: string(j.collective) + " takes no matrix", Cure: "use --collective alltoallv, or leave out --matrix",
		}
	case j.collective == msccl.AllToAll:
		j.Counts = slices.Repeat([][]int{slices.Repeat([]int{1}, j.gpus)}, j.gpus)
	}
	if j.chunks*j.Instances > maxChunks {
		return j.tooLarge(fmt.Sprintf("a buffer has %d chunks, and the limit is %d chunks",
			j.chunks*j.Instances, maxChunks))
	}
	return nil
}

// settleCounts puts the matrix in its coarsest unit, since only the proportions
// are in the file: a chunk's size comes from the call.
func (j *job) settleCounts() error {
	if j.Counts == nil {
		return diag.Problem{Cause: "alltoallv needs to know how much each rank sends to each", Cure: "give --matrix"}
	}
	if len(j.Counts) != j.gpus {
		return diag.Problem{
			Cause: fmt.Sprintf("the matrix is for %d ranks, but --nodes and --gpus-per-node make %d",
				len(j.Counts), j.gpus),
			Cure: "correct one of them",
		}
	}
	unit := 0
	for _, count := range slices.Concat(j.Counts...) {
		unit = greatestCommonDivisor(unit, count)
	}
	if unit == 0 {
		return diag.Problem{Cause: "every count in the matrix is 0", Cure: "give a matrix in which something is sent"}
	}
	counts := make([][]int, j.gpus)
	received := make([]int, j.gpus)
	j.chunks = 0
	for from, row := range j.Counts {
		sent := 0
		for to, count := range row {
			counts[from] = append(counts[from], count/unit)
			sent += count / unit
			received[to] += count / unit
			j.chunks = max(j.chunks, sent, received[to])
		}
	}
	j.Counts = counts
	return nil
}

func greatestCommonDivisor(a, b int) int {
	if b == 0 {
		return a
	}
	return greatestCommonDivisor(b, a%b)
}
