package health

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/nccllog"
)

func overSockets(c nccllog.Connection) bool { return nccllog.IsTCP(c.Network) }

func overRDMA(c nccllog.Connection) bool { return c.Transport == nccllog.Net && !overSockets(c) }

// checkSockets finds data that travels over TCP. NCCL chooses a network on one node too, and then leaves it unused.
func checkSockets(j *job) {
	if !j.needsNetwork() {
		return
	}
	sockets := firstOf(findSightings(j.processes, connections, overSockets), j.events(nccllog.PluginOverTCP))
	if !j.uses(nccllog.Net) {
		sockets = firstOf(sockets, findSightings(j.processes, networks, nccllog.IsTCP))
	}
	if len(sockets) == 0 {
		return
	}
	f := Finding{
		Kind:    SocketFallback,
		Summary: "NCCL sends between nodes over TCP sockets.",
		Cost:    "From 5 to 100 times the time of InfiniBand, RoCE, EFA or Slingshot, in reported cases.",
	}
	why := socketCause(j)
	if unshared := j.setTo("NCCL_SHM_DISABLE", "1"); len(unshared) > 0 && len(j.hosts) == 1 && j.complete() {
		f.Summary = "NCCL sends between the GPUs of one node over TCP sockets."
		why = cause{unshared, "Unset NCCL_SHM_DISABLE and NCCL_P2P_DISABLE."}
	}
	f.Cure = why.cure
	j.report(f, sockets, why.evidence)
}

func socketCause(j *job) cause {
	named := func(prefix string) sightings {
		return findSightings(j.processes, interfaces, func(name string) bool { return strings.HasPrefix(name, prefix) })
	}
	noDevice := j.events(nccllog.NoRDMADevice)
	var badList sightings
	if len(noDevice) > 0 {
		badList = j.setTo("NCCL_IB_HCA")
	}
	return likeliest(
		cause{j.setTo("NCCL_NET", "Socket", "socket"), "Unset NCCL_NET."},
		cause{findSightings(j.processes, networks, equals(nccllog.FastSocketNetwork)),
			"The FastSocket plugin is TCP too. Load the plugin for the nodes' GPU NICs in its place. " + onlyEthernet},
		cause{j.events(nccllog.PluginOverTCP),
			"libfabric found no faster provider than TCP. Check FI_PROVIDER, and that fi_info lists the device."},
		cause{j.events(nccllog.NetPluginFailed),
			"The network plugin did not start. Check that its devices are visible to the job, as with fi_info."},
		cause{j.setTo("NCCL_IB_DISABLE", "1"), "Unset NCCL_IB_DISABLE."},
		cause{named("hsn"), "These are Slingshot interfaces. Put the libnccl-net.so of aws-ofi-nccl on LD_LIBRARY_PATH."},
		cause{j.events(nccllog.NoVerbsLibrary),
			"Install rdma-core (libibverbs) where the job runs, or on EFA and Slingshot aws-ofi-nccl. " + onlyEthernet},
		cause{badList, "NCCL_IB_HCA names no active port. Compare it with ibv_devinfo, or unset it."},
		cause{noDevice,
			"Check that ibv_devinfo shows an active port where the job runs; a container needs /dev/infiniband. " +
				"EFA and Slingshot need aws-ofi-nccl. " + onlyEthernet},
	)
}

const onlyEthernet = "If the nodes have only plain Ethernet, this is their limit."

// withoutGDR are the GPUs that have no GPUDirect RDMA, and of which most have no peer access either.
var withoutGDR = regexp.MustCompile(`GeForce|TITAN|\bGB10\b`)

// gdrCounts are the lines of the connections through one NIC of one host.
type gdrCounts struct{ with, receivesWithout, sendsWithout int }

func countGDR(h host) map[int]gdrCounts {
	counts := map[int]gdrCounts{}
	for _, seen := range nccllog.Pool(h.processes, connections) {
		c := seen.Value
		n := counts[c.NIC]
		switch {
		case !overRDMA(c):
			continue
		case c.GDR:
			n.with += seen.Count
		case c.Receive:
			n.receivesWithout += seen.Count
		default:
			n.sendsWithout += seen.Count
		}
		counts[c.NIC] = n
	}
	return counts
}

// checkGDR finds a NIC that never uses GPUDirect. It goes by receives: before
// Ampere, NCCL sends without it on purpose. Nor is it a fault that a GPU goes
// without it to a NIC that is near another GPU.
func checkGDR(j *job) {
	var without sightings
	var all gdrCounts
	for _, h := range j.hosts {
		counts := countGDR(h)
		without = append(without, findSightings(h.processes, connections, func(c nccllog.Connection) bool {
			n := counts[c.NIC]
			neverUsed := n.with == 0 && n.receivesWithout > 0
			return overRDMA(c) && neverUsed && n.receivesWithout+n.sendsWithout >= enoughLines
		})...)
		for _, n := range counts {
			all.with += n.with
			all.receivesWithout += n.receivesWithout
			all.sendsWithout += n.sendsWithout
		}
	}
	// Fewer than this share of the lines may all be torn.
	const share = 10
	many := func(lines int) bool { return lines >= enoughLines && lines*share > all.with }
	switch {
	case len(j.events(nccllog.PluginOverTCP)) > 0:
	case len(without) > 0 && withoutGDR.MatchString(j.setup.GPU):
		j.note("Network data passes through host memory, since the " + j.setup.GPU + " has no GPUDirect RDMA.")
	case len(without) > 0:
		why := gdrCause(j)
		j.report(Finding{
			Kind:    NoGDR,
			Summary: "Network data passes through host memory, with no GPUDirect RDMA.",
			Cost:    "A third or more of the bandwidth between nodes, in reported cases.",
			Cure:    why.cure,
		}, without, why.evidence)
	case many(all.receivesWithout):
		j.note("Some GPUs use their NIC without GPUDirect RDMA, as is usual for those that are far from it.")
	case many(all.sendsWithout):
		j.note("Only receives use GPUDirect RDMA. NCCL_NET_GDR_READ=1 makes sends use it too, which gains on some hosts.")
	}
}

func gdrCause(j *job) cause {
	const loadModule = "load nvidia-peermem, or use the open kernel driver, which has DMA-BUF"
	const raiseLevel = "try NCCL_NET_GDR_LEVEL=PHB, then SYS, and measure each: it can also lose"
	return likeliest(
		cause{j.setTo("NCCL_NET_GDR_LEVEL", "LOC", "0"), "Unset NCCL_NET_GDR_LEVEL."},
		cause{j.events(nccllog.NICTooFar), "NCCL takes the NIC to be too far from the GPU, so " + raiseLevel + "."},
		cause{j.events(nccllog.NICWithoutGDR), "The NIC cannot reach GPU memory, so " + loadModule + "."},
		cause{nil, "If the NIC is far from the GPU, " + raiseLevel + ". Otherwise " + loadModule +
			". GeForce cards have no GPUDirect."},
	)
}

// checkNICs finds hosts with fewer or slower NICs than the others, and traffic over two kinds of fabric.
func checkNICs(j *job) {
	if !j.needsNetwork() {
		return
	}
	counts := groupHosts(j, nicCounts, anything)
	slices.SortFunc(counts, func(a, b hostGroup[int]) int { return b.value - a.value })
	f := Finding{
		Kind:    MissingNIC,
		Summary: "Some hosts have fewer NICs than others.",
		Cost:    "Two GPUs then share a NIC, which can halve the bandwidth of the whole job.",
		Cure:    "Look for a port that is down with ibstat, and compare NCCL_IB_HCA between the hosts.",
	}
	switch said := j.events(nccllog.NICCountsDiffer); {
	case len(counts) > 1:
		fewer := counts[1:]
		if len(counts[0].hosts) < len(counts[1].hosts) {
			// The odd hosts have more than is usual, which takes nothing from the rest.
			j.note(hostList(counts[0].hosts) + ": more NICs than on most hosts.")
			fewer = counts[2:]
		}
		if len(fewer) > 0 {
			f.Summary = "There are fewer NICs on " + hostList(hostsOf(fewer)) + " than on other hosts."
			j.report(f, sightingsOf(fewer), counts[len(counts)-len(fewer)-1].sightings)
		}
	case len(said) > 0:
		j.report(f, said)
	}
	checkMixedNICs(j)
	noteFewNICs(j)
}

// noteFewNICs is for a shortage that all hosts share, which the log cannot tell from the way they were built.
func noteFewNICs(j *job) {
	const gpusForEach = 4
	most := len(j.setup.NICs)
	if most == 0 || j.has(SocketFallback) || j.localRanks() < gpusForEach*most {
		return
	}
	j.note(fmt.Sprintf("A node's %d GPUs share %s. If it has more, check NCCL_IB_HCA, and ibstat where the job runs.",
		j.localRanks(), diag.Count(most, "NIC")))
}

// checkMixedNICs goes by the connections, since many hosts have a RoCE NIC
// for storage that NCCL lists and does not use.
func checkMixedNICs(j *job) {
	byLink := map[string]sightings{}
	hasRoCE := len(findSightings(j.processes, nics, func(nic nccllog.NIC) bool { return nic.Link == "RoCE" })) > 0
	if !hasRoCE {
		return
	}
	for _, p := range j.processes {
		for _, nic := range p.NICs.Distinct() {
			used := findSightings([]*nccllog.Process{p}, connections, func(c nccllog.Connection) bool {
				return overRDMA(c) && c.NIC == nic.Index
			})
			byLink[nic.Link] = append(byLink[nic.Link], used...)
		}
	}
	maps.DeleteFunc(byLink, func(_ string, s sightings) bool { return s.lines() < enoughLines })
	if byLink["IB"] == nil || byLink["RoCE"] == nil {
		return
	}
	rarer := slices.MinFunc([]sightings{byLink["RoCE"], byLink["IB"]}, func(a, b sightings) int {
		return a.lines() - b.lines()
	})
	j.report(Finding{
		Kind:    MixedNICs,
		Summary: "NCCL sends over both InfiniBand and RoCE NICs.",
		Cost:    "One kind is usually for storage or management. Its channels set the pace, or cannot connect.",
		Cure:    "List the NICs of the compute fabric in NCCL_IB_HCA.",
	}, rarer, findSightings(rarer.processes(), nicCounts, anything))
}
