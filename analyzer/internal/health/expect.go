package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/nccllog"
	"github.com/nccltune/nccltune/internal/lists"
	"github.com/nccltune/nccltune/internal/nccl"
)

// A Basis is where a Reference comes from. Scripts depend on the values.
type Basis string

// The bases, the most trusted first.
const (
	Published Basis = "published"
	Estimate  Basis = "nccl_estimate"
	Links     Basis = "links"
)

// A Reference is a bus bandwidth that the hardware should reach at large sizes.
type Reference struct {
	Basis Basis
	GBps  float64
	// What completes "N GB/s", as in "published for 8 H100s".
	What string
	// Source is a repository, or a file and a line.
	Source string
	// Assumed says that the input does not show whether the hardware is that of a published figure.
	Assumed bool
}

// references lists what is known of a benchmark's hardware. The job has no process if there is no log.
func references(b *Benchmark, j *job) []Reference {
	var found []Reference
	add := func(r Reference, known bool) {
		if known {
			found = append(found, r)
		}
	}
	add(publishedFor(b, j))
	// A ring says nothing of sends, nor a log of a communicator of another size.
	if b.ringLike() && b.Ranks == j.setup.Ranks && b.Ranks > 1 && b.Known() {
		add(estimateOf(b.Shape, j))
		add(linksOf(b.Shape, j))
	}
	return found
}

func (b *Benchmark) ringLike() bool {
	return !slices.ContainsFunc(b.collectives, func(c nccl.Collective) bool { return !c.Tunable() })
}

func publishedFor(b *Benchmark, j *job) (Reference, bool) {
	if len(b.collectives) != 1 || !b.Known() || b.split {
		return Reference{}, false
	}
	describe := func(f figure, assumed bool) (Reference, bool) {
		return Reference{Published, f.gbps, "published for " + f.hardware, f.source, assumed}, true
	}
	collective := b.collectives[0]
	for _, f := range rackFigures {
		if f.gpu.MatchString(b.GPU) && collective == nccl.AllReduce && b.Ranks >= rackRanks && j.setup.Nodes <= 1 {
			return describe(f, j.setup.Nodes == 0)
		}
	}
	figures := oneNodeFigures
	if b.Nodes > 1 {
		figures = networkFigures
	}
	for _, f := range figures {
		fits := f.collective == collective && f.gpusPerNode*b.Nodes == b.Ranks && b.Nodes >= f.leastNodes
		if !fits || !f.gpu.MatchString(b.GPU) {
			continue
		}
		if same, known := sameNetwork(f, j); same || !known {
			return describe(f, !known)
		}
	}
	return Reference{}, false
}

// sameNetwork reports whether a job has the network of a figure, if its log shows that.
// A figure for libfabric needs a log that names it, and even that does not show the NICs.
func sameNetwork(f figure, j *job) (same, known bool) {
	nics := nicLinks(j)
	switch {
	case f.leastNodes == 0:
		return true, true
	case f.network != "":
		return false, !strings.Contains(j.setup.Network, f.network)
	case len(nics) == 0 || j.has(SocketFallback):
		return false, false
	}
	return len(nics) >= f.gpusPerNode && nics[f.gpusPerNode-1].Value.GBps == f.nicGBps, true
}

// topologyOf is the first process that lists a topology, or one with none.
func topologyOf(j *job) *nccllog.Process {
	for _, p := range j.processes {
		if len(p.Links) > 0 {
			return p
		}
	}
	return &nccllog.Process{}
}

// nicLinks are those of one host, the fastest first.
func nicLinks(j *job) nccllog.Values[nccllog.Link] {
	nics := slices.DeleteFunc(slices.Clone(topologyOf(j).Links), func(s nccllog.Seen[nccllog.Link]) bool {
		return s.Value.Kind != "NET"
	})
	slices.SortStableFunc(nics, func(a, b nccllog.Seen[nccllog.Link]) int {
		return cmp.Compare(b.Value.GBps, a.Value.GBps)
	})
	return nics
}

// estimateOf is what the rings of the slowest rank carry, by NCCL's own figures.
func estimateOf(shape nccl.Shape, j *job) (Reference, bool) {
	r := Reference{Basis: Estimate, What: "that NCCL estimates"}
	for _, p := range j.processes {
		for _, seen := range p.Rings {
			each := seen.Value.IntraGBps
			if shape.Nodes > 1 {
				each = seen.Value.InterGBps
			}
			if gbps := float64(seen.Value.Channels) * each; gbps > 0 && (r.GBps == 0 || gbps < r.GBps) {
				r.GBps = gbps
				r.Source = diag.Place(p.File, seen.Line)
			}
		}
	}
	return r, r.GBps > 0
}

// linksOf is what a node's NICs carry, one for each GPU, or on one node the NVLinks of a GPU.
func linksOf(shape nccl.Shape, j *job) (Reference, bool) {
	p := topologyOf(j)
	r := Reference{Basis: Links}
	if shape.Nodes > 1 {
		nics := nicLinks(j)
		gpus := cmp.Or(j.localRanks(), shape.Ranks/shape.Nodes)
		nics = lists.First(nics, gpus)
		for _, nic := range nics {
			r.GBps += nic.Value.GBps
			r.Source = diag.Place(p.File, nics[0].Line)
		}
		r.What = fmt.Sprintf("of a node's %s", diag.Count(len(nics), "NIC"))
		return r, r.GBps > 0 && !j.has(SocketFallback)
	}
	// With NVLink between pairs alone, a ring crosses PCIe.
	if j.setup.PCIe && !j.has(SHMFallback) {
		return r, false
	}
	r.What = "of a GPU's NVLinks"
	byGPU := map[string]float64{}
	for _, seen := range p.Links {
		if link := seen.Value; link.Kind == "NVL" {
			byGPU[link.From] += link.GBps
			if byGPU[link.From] > r.GBps {
				r.GBps = byGPU[link.From]
				r.Source = diag.Place(p.File, seen.Line)
			}
		}
	}
	return r, r.GBps > 0
}
