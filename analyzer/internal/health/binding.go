package health

import (
	"github.com/nccltune/nccltune/internal/format/nccllog"
	"github.com/nccltune/nccltune/internal/lists"
)

// checkBinding finds ranks that are bound to one CPU, or to none near their GPU.
// That matters for the thread that drives the network, so on one node it is only a note.
func checkBinding(j *job) {
	const threadsOfCore = 2
	withCPUs := func(n int) sightings {
		return findSightings(j.processes, affinities, func(a nccllog.Affinity) bool { return a.CPUs == n })
	}
	f := Finding{
		Kind: CPUBinding,
		Cost: "The thread that drives the network waits for a CPU or crosses sockets, which slows small sizes most.",
		Cure: "Start with mpirun --bind-to none or srun --cpu-bind=none, or give each rank several cores near its GPU. " +
			"NCCL_IGNORE_CPU_AFFINITY=1 lets NCCL leave the binding.",
	}
	bound := withCPUs(0)
	f.Summary = "Ranks are bound to CPUs of which none is near their GPU."
	if one := withCPUs(1); len(bound) == 0 && one.lines() >= min(enoughLines, len(j.processes)) {
		bound = one
		f.Summary = "Ranks are bound to a single CPU."
	}
	switch {
	case len(bound) > 0 && j.needsNetwork():
		j.report(f, bound)
	case len(bound) > 0:
		j.note(f.Summary + " That costs little with no network.")
	case j.needsNetwork() && withCPUs(threadsOfCore).lines() >= enoughLines:
		j.note("Ranks are bound to two CPUs, which may be the threads of one core. Try mpirun --bind-to none, " +
			"or srun --cpu-bind=none.")
	case j.needsNetwork() && j.someLackAffinity():
		j.note("Some ranks print no CPU affinity where others do. They may be bound to CPUs far from their GPU.")
	}
}

// someLackAffinity is the only sign of a binding to the wrong socket before NCCL 2.28.
func (j *job) someLackAffinity() bool {
	with := len(findSightings(j.processes, affinities, anything))
	without := lists.Count(j.processes, func(p *nccllog.Process) bool {
		return len(p.Affinities) == 0 && len(p.Channels) > 0
	})
	// Fewer than this share of the processes may all have had the line torn.
	const share = 4
	return with > 0 && without >= enoughLines && without*share >= with && !j.deduplicated()
}
