package runner

import (
	"fmt"
	"math"
	"slices"

	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// Hosts says how many machines to launch on, and how many GPUs of each. These
// are not NCCL's nodes: on multi-node NVLink, a node is a domain of several hosts.
type Hosts struct{ Count, GPUs int }

// Ranks is the number of GPUs in all.
func (h Hosts) Ranks() int { return h.Count * h.GPUs }

func (h Hosts) String() string { return fmt.Sprintf("%dx%d", h.Count, h.GPUs) }

// Calls are those of the user's job, or a benchmark's of one collective.
type Calls struct {
	Job        bool
	Collective nccl.Collective
	// The sizes are First, First times Factor, and so on up to Last.
	First, Last, Factor uint64
	// Datatype is a workload's, for the built-in benchmark. Empty is the plan's.
	Datatype string
}

// A Target is some calls on some hosts.
type Target struct {
	Hosts Hosts
	Calls
}

func (t Target) String() string {
	if t.Job {
		return "the job"
	}
	return fmt.Sprintf("%s on %s", t.Collective, t.Hosts)
}

// ByHosts sorts targets into those that share a launch of the built-in benchmark.
func ByHosts(targets []Target) (shapes [][]Target) {
	for _, t := range targets {
		i := slices.IndexFunc(shapes, func(shape []Target) bool { return shape[0].Hosts == t.Hosts })
		if i < 0 {
			i = len(shapes)
			shapes = append(shapes, nil)
		}
		shapes[i] = append(shapes[i], t)
	}
	return shapes
}

// BenchmarksFor lists the benchmarks that stand for a workload's calls among some ranks. A
// recording cannot tell an exchange with neighbours from an all-to-all, so both stand for it.
func BenchmarksFor(c nccl.Collective, ranks int) []nccl.Collective {
	switch {
	case c == nccl.SendRecv && ranks > 2:
		return []nccl.Collective{nccl.SendRecv, nccl.AllToAll}
	case c == nccl.Send || c == nccl.Recv:
		return []nccl.Collective{nccl.SendRecv}
	case c == nccl.Scatter || c == nccl.Gather:
		return []nccl.Collective{nccl.AllToAll}
	}
	return []nccl.Collective{c}
}

// Sizes lists a benchmark's.
func (c Calls) Sizes() (all []uint64) {
	for size := c.First; size <= c.Last && !c.Job; size *= c.Factor {
		all = append(all, size)
	}
	return all
}

// Include widens the sizes until there is one at or on each side of size.
func (c *Calls) Include(size uint64) {
	top := max(c.Last, size)
	for c.First > size && c.First >= c.Factor {
		c.First /= c.Factor
		if c.First > 8 {
			c.First &^= 7 // whole elements of any type, which may move all the sizes
		}
	}
	c.Last = c.First
	for c.Last < top {
		c.Last *= c.Factor
	}
}

// Narrow keeps the rows that give some sizes. nccl-tests may round a size down,
// so its row is the first at or above it.
func (t Target) Narrow(wanted []uint64) Target {
	sizes := t.Sizes()
	from, _ := slices.BinarySearch(sizes, slices.Min(wanted))
	to, _ := slices.BinarySearch(sizes, slices.Max(wanted))
	if from < len(sizes) {
		t.First = sizes[from]
		t.Last = sizes[min(to, len(sizes)-1)]
	}
	return t
}

// grain keeps every rank's share of a size aligned, as a job's usually is.
func (t Target) grain() uint64 { return 16 * uint64(t.Hosts.Ranks()) }

// AlignedSizes are the sizes, each rounded down to give every rank an aligned share.
func (t Target) AlignedSizes() (all []uint64) {
	for _, size := range t.Sizes() {
		all = append(all, max(size/t.grain(), 1)*t.grain())
	}
	return slices.Compact(all)
}

// Midpoints is the benchmark over the sizes halfway between this one's.
func (t Target) Midpoints() (_ Target, ok bool) {
	for _, size := range t.Sizes() {
		t.First = uint64(float64(size)*math.Sqrt(float64(t.Factor))) / t.grain() * t.grain()
		if t.First > size+size/4 {
			return t, t.First < t.Last
		}
	}
	return t, false
}

// Within is the benchmark at one size in the middle of a range.
func (t Target) Within(r rules.Range) Target {
	size := max(r.Min, 8)
	if r.Max <= 16*size || r.Max < t.First {
		size = max(size, uint64(math.Sqrt(float64(size)*float64(r.Max))))
	}
	if aligned := (size + t.grain() - 1) / t.grain() * t.grain(); r.Contains(aligned) {
		size = aligned
	}
	t.First = size
	t.Last = size
	return t
}
