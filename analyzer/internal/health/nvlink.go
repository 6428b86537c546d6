package health

import (
	"regexp"
	"strings"

	"github.com/nccltune/nccltune/internal/format/nccllog"
)

var (
	// withMulticast are the GPUs that are sold only on NVLink boards, and whose switches can reduce.
	// The PCIe and NVL cards of a family have that word after its name.
	withMulticast = regexp.MustCompile(`H[18]00(?: 80GB HBM3|.SXM)|\bH(?:800|200|20)$|\bG?B[23]00\b`)
	// onNVLinkBoard are all that are sold only on boards on which NVLink joins them all.
	onNVLinkBoard = regexp.MustCompile(`A[18]00-SXM|` + withMulticast.String())
)

func toSwitch(l nccllog.Link) bool { return l.Kind == "NVL" && strings.HasPrefix(l.To, "NVS/") }

// multicastFound leaves out what NCCL_NVLS_ENABLE=1 makes NCCL say on any hardware.
func (j *job) multicastFound() sightings {
	if j.variable("NCCL_NVLS_ENABLE") == "1" {
		return nil
	}
	return findSightings(j.processes, multicast, equals(true))
}

// checkSharedMemory finds GPUs that talk through the host though they need not.
// Across PCIe host bridges, shared memory is NCCL's own choice.
func checkSharedMemory(j *job) {
	f := Finding{
		Kind:    SHMFallback,
		Summary: "GPUs that NVLink joins talk through host memory.",
		Cost:    "PCIe's 6 to 24 GB/s, where NVLink carries hundreds.",
	}
	const repair = "Check nvidia-smi topo -p2p r and nvidia-smi nvlink -s, and that the fabric manager runs. " +
		"In containers, each rank must see all the node's GPUs."
	shm := j.connectedBy(nccllog.SHM)
	if broken := j.events(nccllog.NVLinkP2PDisabled); len(broken) > 0 {
		f.Summary = "The driver has peer access off between GPUs that NVLink joins."
		f.Cure = repair
		j.report(f, broken, shm)
		return
	}
	disabled := firstOf(j.setTo("NCCL_P2P_DISABLE", "1"), j.setTo("NCCL_P2P_LEVEL", "LOC"))
	// If NCCL has not connected its rings yet, the variable says how it will.
	willUseSHM := len(disabled) > 0 && len(j.setup.Transports) == 0 && j.localRanks() > 1
	if shm.lines() < enoughLines && !willUseSHM {
		return
	}
	switched := firstOf(findSightings(j.processes, links, toSwitch), j.multicastFound())
	f.Cure = likeliest(cause{disabled, "Unset NCCL_P2P_DISABLE and NCCL_P2P_LEVEL."}, cause{nil, repair}).cure
	switch {
	case len(switched) > 0 || onNVLinkBoard.MatchString(j.setup.GPU):
		j.report(f, shm, disabled, switched)
	case len(disabled) > 0 && !withoutGDR.MatchString(j.setup.GPU):
		f.Summary = "A variable turns peer access off, so GPUs talk through host memory."
		f.Cost = "Most of the bandwidth with NVLink, and some on PCIe. Nothing on cards that have no peer access."
		f.Cure += " If it was set to cure a hang, turn off ACS and the IOMMU instead."
		j.report(f, shm, disabled)
	}
}

// nvlsRanks is the fewest GPUs of a node with which NVLS is known to gain. Boards of four have no switch.
const nvlsRanks = 5

// checkNVLS finds switches that could reduce and do not.
func checkNVLS(j *job) {
	if j.localRanks() < nvlsRanks || j.has(SHMFallback) {
		return
	}
	f := Finding{
		Kind: NVLSOff,
		Cost: "A fifth of a large all-reduce's bandwidth on eight H200s or B200s, as published.",
	}
	// An A100's NVLinks carry 240 GB/s in NCCL's topology.
	const aboveAmpere = 300
	switches := findSightings(j.processes, links, func(l nccllog.Link) bool { return toSwitch(l) && l.GBps > aboveAmpere })
	capable := len(switches) > 0 || withMulticast.MatchString(j.setup.GPU) || j.uses(nccllog.MNNVL)
	off := j.setTo("NCCL_NVLS_ENABLE", "0")
	found := j.multicastFound()
	missing := findSightings(j.processes, multicast, equals(false))
	switch {
	case len(off) > 0 && (capable || len(found) > 0 || j.looksLikeHopper()):
		f.Summary = "NCCL_NVLS_ENABLE=0 keeps the NVSwitches from reducing."
		f.Cure = "Unset it. If you did not set it, a framework did: SGLang and others do at start-up."
		j.report(f, off, switches)
	case len(off) > 0 && !j.uses(nccllog.SHM) && !j.showsTopology() && j.setup.GPU == "":
		j.note("NCCL_NVLS_ENABLE=0 costs about a fifth of a large all-reduce on the NVSwitches of Hopper or later.")
	case len(missing) > 0 && (capable || len(found) > 0):
		f.Summary = "NVLS is not available on GPUs that should have it."
		f.Cure = "Check that the fabric manager runs, and that the driver and NCCL are for CUDA 12.1 or later. " +
			"A virtual machine may not be given it."
		j.report(f, missing, firstOf(found, switches))
	case len(missing) > 0 && j.setup.GPU == "" && j.looksLikeHopper():
		j.note("NVLS is not available. On the NVSwitches of Hopper or later that is a fault: check the fabric manager.")
	case capable && len(found)+len(missing) == 0 && j.setup.Channels.Collective > 0 && !j.setup.NVLS:
		j.note("NCCL does not mention NVLS on GPUs that have it. It needs release 2.17, built for CUDA 12.1 or later.")
	}
}

// looksLikeHopper is for a log with no topology. Only NVSwitches give 16 channels,
// and Ampere's would show as reads.
func (j *job) looksLikeHopper() bool {
	const switchChannels = 16
	reads := findSightings(j.processes, connections, func(c nccllog.Connection) bool { return c.Read })
	raised := j.variable("NCCL_MIN_NCHANNELS") + j.variable("NCCL_MIN_CTAS")
	return j.setup.Channels.Collective >= switchChannels && raised == "" && len(reads) == 0 &&
		j.uses(nccllog.P2P) && !j.uses(nccllog.SHM) && !j.showsTopology()
}

// checkMNNVL finds hosts of one NVLink domain that talk over the network.
func checkMNNVL(j *job) {
	f := Finding{
		Kind:    MNNVLOff,
		Summary: "Hosts of one NVLink domain do not use it.",
		Cost:    "The network's bandwidth, where NVLink carries 800 GB/s or more.",
		Cure:    "Check nvidia-imex-ctl -N, and that the job sees /dev/nvidia-caps-imex-channels.",
	}
	if broken := j.events(nccllog.MNNVLBroken); len(broken) > 0 {
		j.report(f, broken)
		return
	}
	if j.usesMNNVL() || !j.needsNetwork() {
		return
	}
	var sharing sightings
	for _, domain := range groupHosts(j, fabrics, anything) {
		if len(domain.hosts) > 1 {
			sharing = append(sharing, domain.sightings...)
		}
	}
	why := likeliest(
		cause{j.setTo("NCCL_MNNVL_ENABLE", "0"), "Unset NCCL_MNNVL_ENABLE."},
		cause{j.setTo("NCCL_CUMEM_ENABLE", "0"), "Unset NCCL_CUMEM_ENABLE, which some frameworks set at start-up."},
		cause{nil, f.Cure})
	if len(sharing) > 0 {
		f.Cure = why.cure
		j.report(f, sharing, why.evidence)
	}
}
