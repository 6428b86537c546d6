package kineto

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"sort"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/lists"
)

// A gpu is one of a file's. A file has several if it is the merged traces of
// several ranks, or if its process drives several.
type gpu struct {
	pid    id
	device int32
}

// MaxGPUs is the most that one file may hold.
const MaxGPUs = 1024

const unmergedCure = "give the ranks' own traces, not merged"

// linkGPUs returns the trace of the first GPU that communicates, with the rest
// as its Others. If none does, it is that of the busiest.
func (r *Reader) linkGPUs(h Header) (*Trace, error) {
	e := &r.events
	h.AllKernels = len(e.kernels) + e.computeKernels + e.untimed
	slices.SortStableFunc(e.launches, func(a, b launch) int { return cmp.Compare(a.correlation, b.correlation) })
	for _, t := range e.cpu {
		t.flatten()
	}
	if !e.severalGPUs {
		h.Problems = append(h.Problems, e.sharedGPUs(h.Source, 1)...)
		return r.link(h, e), nil
	}
	parts := e.splitByGPU()
	h.Problems = append(h.Problems, e.sharedGPUs(h.Source, len(parts))...)
	if len(parts) > MaxGPUs {
		cause := fmt.Sprintf("the trace holds %d GPUs, and the most is %d", len(parts), MaxGPUs)
		return nil, diag.Problem{Cause: cause, Cure: unmergedCure}
	}
	var traces []*Trace
	var busiest *Trace
	recorded := map[int]*Trace{}
	for _, part := range parts {
		t := r.link(h, part)
		if busiest == nil || len(t.Activity.Packed) > len(busiest.Activity.Packed) {
			busiest = t
		}
		if len(t.Kernels) == 0 {
			continue
		}
		traces = append(traces, t)
		if rank, ok := part.recordedRank(); ok {
			recorded[rank] = t
		}
	}
	if len(traces) == 0 {
		return busiest, nil
	}
	if len(traces) > 1 && len(recorded) == len(traces) {
		for rank, t := range recorded {
			t.Rank = rank
		}
	}
	for _, t := range traces[1:] {
		t.Problems = nil // which are the file's
		traces[0].Others = append(traces[0].Others, t)
	}
	return traces[0], nil
}

// sharedGPUs warns of merged ranks that cannot be told apart, as happens when they
// are on several hosts, or when each sees only its own GPU.
func (e *events) sharedGPUs(path string, gpus int) []diag.Problem {
	if len(e.pids) <= gpus || len(e.kernels) == 0 {
		return nil
	}
	const text = "%d processes launch work on what looks like %s, so the times of several ranks may be added up"
	cause := fmt.Sprintf(text, len(e.pids), diag.Count(gpus, "GPU"))
	return []diag.Problem{{File: path, Cause: cause, Cure: unmergedCure}}
}

// splitByGPU gives each GPU its own events, and those of the process that drives
// it. GPUs are in order of number or, if two share one, as in the file.
func (e *events) splitByGPU() []*events {
	parts := map[gpu]*events{}
	partOf := func(event gpuEvent) *events {
		g := event.gpu
		if e.unnumberedGPU {
			g.device = Unknown
		}
		if parts[g] == nil {
			parts[g] = &events{gpu: g, firstPosition: event.position, pids: e.pids, ranks: e.ranks}
		}
		parts[g].firstPosition = min(parts[g].firstPosition, event.position)
		return parts[g]
	}
	for _, k := range e.kernels {
		part := partOf(k.gpuEvent)
		part.kernels = append(part.kernels, k)
	}
	for _, w := range e.work {
		part := partOf(w.gpuEvent)
		part.work = append(part.work, w)
	}
	for _, p := range e.pieces {
		part := partOf(p.gpuEvent)
		part.pieces = append(part.pieces, p)
	}
	processes := e.splitByProcess()
	devices := map[int32]bool{}
	for g, part := range parts {
		devices[g.device] = true
		part.takeCPU(e, processes[e.driverOf(part)])
	}
	return slices.SortedFunc(maps.Values(parts), func(a, b *events) int {
		if len(devices) == len(parts) {
			return cmp.Compare(a.gpu.device, b.gpu.device)
		}
		return cmp.Compare(a.firstPosition, b.firstPosition)
	})
}

func (e *events) splitByProcess() map[id]*events {
	processes := map[id]*events{}
	partOf := func(t thread) *events {
		if processes[t.process] == nil {
			processes[t.process] = &events{cpu: map[thread]*threadTimeline{}}
		}
		return processes[t.process]
	}
	for _, l := range e.launches {
		part := partOf(l.thread)
		part.launches = append(part.launches, l)
	}
	for kind, callers := range e.callers {
		for _, c := range callers {
			part := partOf(c.thread)
			part.callers[kind] = append(part.callers[kind], c)
		}
	}
	for t, layers := range e.cpu {
		partOf(t).cpu[t] = layers
	}
	for _, s := range e.steps {
		part := partOf(s.thread)
		part.steps = append(part.steps, s)
	}
	return processes
}

// takeCPU takes the process's events, or the whole file's where no launch names one.
func (e *events) takeCPU(file, process *events) {
	process = cmp.Or(process, file)
	e.launches = process.launches
	e.callers = process.callers
	e.cpu = process.cpu
	e.steps = process.steps
}

// distance is in events of the file.
func (l *launch) distance(event gpuEvent) float64 {
	return math.Abs(float64(l.position - event.position))
}

// nearestLaunch goes by the place in the file, since merged ranks reuse each other's correlations.
func (e *events) nearestLaunch(event gpuEvent) (nearest *launch) {
	first := sort.Search(len(e.launches), func(i int) bool { return e.launches[i].correlation >= event.correlation })
	for i := first; i < min(len(e.launches), first+MaxGPUs) && e.launches[i].correlation == event.correlation; i++ {
		if l := &e.launches[i]; nearest == nil || l.distance(event) < nearest.distance(event) {
			nearest = l
		}
	}
	return nearest
}

// driverOf finds the process that launched a GPU's work. Near launches count most:
// in a file sorted by time, queued work is nearer to a later rank's launch than to its own.
func (e *events) driverOf(part *events) (driver id) {
	const plenty = 256
	votes := map[id]float64{}
	for _, w := range lists.First(part.work, plenty) {
		l := e.nearestLaunch(w.gpuEvent)
		if l == nil {
			continue
		}
		votes[l.thread.process] += math.Pow(l.distance(w.gpuEvent), -2)
		if votes[l.thread.process] > votes[driver] {
			driver = l.thread.process
		}
	}
	return driver
}

// recordedRank is the one that the process's collectives give as their own.
func (e *events) recordedRank() (rank int, ok bool) {
	if len(e.launches) > 0 {
		rank, ok = e.ranks[e.launches[0].thread.process]
	}
	return rank, ok
}

// noteRank reads r.args, of a collective's record_param_comms.
func (r *Reader) noteRank(process id, c *Call) {
	if _, known := r.events.ranks[process]; known || c.PeerIndex != Unknown {
		return
	}
	place := count(r.args.Get("Rank"), MaxRanks)
	rank := int64(c.RankStart) + place*int64(c.RankStride)
	if place != Unknown && c.RankStart != Unknown && c.RankStride > 0 && rank < MaxRanks {
		r.events.ranks[process] = int(rank)
	}
}

// noteGPU remembers whether all the GPU events so far are of one GPU.
func (e *events) noteGPU(event gpuEvent) {
	e.unnumberedGPU = e.unnumberedGPU || event.gpu.device == Unknown
	if e.firstPosition == 0 {
		e.gpu = event.gpu
		e.firstPosition = event.position
	}
	e.severalGPUs = e.severalGPUs || event.gpu != e.gpu
}
