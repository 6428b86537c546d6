package kineto

import (
	"cmp"
	"slices"
	"sort"
)

// link makes a trace of one GPU's events.
func (r *Reader) link(h Header, e *events) *Trace {
	t := &Trace{Header: h}
	t.Steps = e.sortedSteps()
	callers := indexCallers(e)
	r.joinPieces(e, callers)
	r.linkKernels(t, e, callers)
	slices.SortStableFunc(e.work, func(a, b workEvent) int { return cmp.Compare(a.Start, b.Start) })
	t.Activity = r.buildActivity(e)
	r.measureOverlap(t.Kernels, e)
	return t
}

// launchOf returns the last launch with that correlation, or nil.
func (e *events) launchOf(correlation int64) *launch {
	i := sort.Search(len(e.launches), func(i int) bool { return e.launches[i].correlation > correlation }) - 1
	if i < 0 || e.launches[i].correlation != correlation {
		return nil
	}
	return &e.launches[i]
}

// process is the pid that launched the work, if one did.
func (e *events) process() string {
	if len(e.launches) == 0 {
		return ""
	}
	return e.pids[e.launches[0].thread.process]
}

// linkKernels goes from a kernel to its launch by their correlation, and from there
// to the CPU events around the launch: the one route that holds in every release of Kineto.
func (r *Reader) linkKernels(t *Trace, e *events, callers callerIndex) {
	if len(e.kernels) == 0 {
		return
	}
	t.Kernels = make([]Kernel, len(e.kernels))
	for i := range e.kernels {
		event := &e.kernels[i]
		l := e.launchOf(event.correlation)
		k := Kernel{Start: event.Start, Duration: event.Length(), Seq: event.seq, Step: Unknown}
		if l != nil {
			k.Step = stepAt(t.Steps, l.Start)
		} else if len(e.launches) == 0 {
			k.Step = stepAt(t.Steps, k.Start)
		}
		around := callers.around(event, l)
		if p := around[paramComms]; p != nil && k.Seq == Unknown {
			k.Seq = p.seq
		}
		k.Call = r.describe(*event.call, around)
		t.Kernels[i] = k
	}
}

func stepAt(steps []Step, t int64) int {
	i := sort.Search(len(steps), func(i int) bool { return steps[i].Start > t }) - 1
	if i < 0 || t > steps[i].Start+steps[i].Duration {
		return Unknown
	}
	return i
}

// describe fills the gaps in a kernel's own description from its callers'.
func (r *Reader) describe(c Call, around [callerKinds]*caller) *Call {
	for kind, from := range around {
		// Coalesced calls nest, and their annotation holds only one of the tensors.
		if from != nil && kind != paramComms && c.In != Unknown && c.Origin != FromAnnotation {
			c.PeerIndex = firstKnown(c.PeerIndex, from.call.PeerIndex)
		} else if from != nil {
			c.fill(from.call)
		}
	}
	if c.Collective == "" || c.Collective == "coalesced" {
		if name := r.nameOf([]byte(c.KernelName), Compute).collective; name != "" {
			c.Collective = name
			c.Origin = cmp.Or(c.Origin, FromName)
		}
	}
	return r.share(&c)
}

func (c *Call) fill(from *Call) {
	c.Origin = cmp.Or(c.Origin, from.Origin)
	c.Collective = cmp.Or(c.Collective, from.Collective)
	c.DType = cmp.Or(c.DType, from.DType)
	c.In = firstKnown(c.In, from.In)
	c.Out = firstKnown(c.Out, from.Out)
	c.InSplits = cmp.Or(c.InSplits, from.InSplits)
	c.OutSplits = cmp.Or(c.OutSplits, from.OutSplits)
	c.Group = cmp.Or(c.Group, from.Group)
	c.GroupRanks = cmp.Or(c.GroupRanks, from.GroupRanks)
	c.GroupSize = firstKnown(c.GroupSize, from.GroupSize)
	c.RankStart = firstKnown(c.RankStart, from.RankStart)
	c.RankStride = firstKnown(c.RankStride, from.RankStride)
	c.Peer = firstKnown(c.Peer, from.Peer)
	c.PeerIndex = firstKnown(c.PeerIndex, from.PeerIndex)
}

func firstKnown[T int32 | int64](a, b T) T {
	if a != Unknown {
		return a
	}
	return b
}

// A callerIndex lists callers by start.
type callerIndex struct {
	byThread   map[thread]*[callerKinds][]*caller
	all        [callerKinds][]*caller
	byExternal map[int64]*caller
}

func indexCallers(e *events) callerIndex {
	x := callerIndex{byThread: map[thread]*[callerKinds][]*caller{}, byExternal: map[int64]*caller{}}
	for kind, callers := range e.callers {
		for i := range callers {
			x.all[kind] = append(x.all[kind], &callers[i])
		}
		// Of two that start together, the shorter is the inner.
		slices.SortStableFunc(x.all[kind], func(a, b *caller) int {
			return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(b.End, a.End))
		})
		for _, c := range x.all[kind] {
			if x.byThread[c.thread] == nil {
				x.byThread[c.thread] = new([callerKinds][]*caller)
			}
			x.byThread[c.thread][kind] = append(x.byThread[c.thread][kind], c)
			if kind == paramComms && c.external > 0 {
				x.byExternal[c.external] = c
			}
		}
	}
	return x
}

// around finds the innermost caller of each kind. l may be nil.
func (x callerIndex) around(k *kernelEvent, l *launch) (found [callerKinds]*caller) {
	if l != nil {
		lists := x.byThread[l.thread]
		if lists == nil && len(x.byThread) == 1 {
			// Some releases number the thread of a launch differently.
			lists = &x.all
		}
		for kind := 0; lists != nil && kind < callerKinds; kind++ {
			found[kind] = innermost(lists[kind], l.Start)
		}
	}
	// In old traces a kernel's External id only repeats its correlation.
	if found[paramComms] == nil && k.external != k.correlation {
		found[paramComms] = x.byExternal[k.external]
	}
	return found
}

func innermost(callers []*caller, t int64) *caller {
	const deepest = 8 // earlier siblings to look past
	last := sort.Search(len(callers), func(i int) bool { return callers[i].Start > t }) - 1
	for i := last; i >= 0 && i > last-deepest; i-- {
		if callers[i].End >= t {
			return callers[i]
		}
	}
	return nil
}
