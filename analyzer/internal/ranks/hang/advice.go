package hang

import (
	"github.com/nccltune/nccltune/analyzer/internal/ranks/finding"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/flightrec"
)

func (o *op) hasRoot() bool { return flightrec.HasRoot(o.entries[0].Op) }

// onHost reports whether o runs on the processor, where no device can be at fault.
func (o *op) onHost() bool { return o.entries[0].Backend == "gloo" }

// stallAdvice says where to look when some ranks are stuck in o, and the others have finished it.
func (o *op) stallAdvice() []string {
	const device = "look for a CUDA error in the process's output, and for Xid errors in the kernel log."
	const host = "the process was stopped, or its connection to a peer broke: look at its output and at the network."
	switch {
	case o.hasRoot() && o.onHost():
		return []string{finding.RootAdvice, "Otherwise " + host}
	case o.hasRoot():
		return []string{finding.RootAdvice, "Otherwise the device has failed or stopped reporting: " + device}
	case o.onHost():
		return []string{"Perhaps " + host}
	}
	return []string{"The device has failed or stopped reporting: " + device}
}

// stuckAdvice says where to look when every party is in o.
func (o *op) stuckAdvice() (advice []string) {
	if o.hasRoot() {
		advice = append(advice, finding.RootAdvice)
	}
	suspect := "suspect the network or a device: look at NCCL_DEBUG=WARN output and the hosts' kernel logs."
	if o.onHost() {
		suspect = "suspect the network, or a process that was stopped: look at the ranks' output."
	}
	return append(advice, "Unless the dumps were taken while it ran, "+suspect)
}
