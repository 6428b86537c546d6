package runner

import "slices"

// A Setup is what NCCL's log says of a launch that tries variables. Its JSON is the journal's format.
type Setup struct {
	Release string `json:"release,omitempty"`
	// Nodes and Ranks are those of the largest communicator.
	Nodes    int       `json:"nodes,omitempty"`
	Ranks    int       `json:"ranks,omitempty"`
	Features []Feature `json:"features,omitempty"`
	// Read has the values of each variable that NCCL says it read. Ranks that differ give several.
	Read    map[string][]string `json:"read,omitempty"`
	Figures map[Figure]int      `json:"figures,omitempty"`
}

// ShowReads reports whether some log names the variables that NCCL read.
func ShowReads(setups []Setup) bool {
	return slices.ContainsFunc(setups, func(s Setup) bool { return len(s.Read) > 0 })
}

// ValuesRead lists those that the logs show of a variable.
func ValuesRead(name string, setups []Setup) (values []string) {
	for _, s := range setups {
		values = append(values, s.Read[name]...)
	}
	return values
}

// A Feature is something that a launch has, and that some variables need in order to matter.
type Feature string

// The features.
const (
	OneNode      Feature = "one node"
	SeveralNodes Feature = "several nodes"
	// SeveralGPUs is more than one on a node. They are joined by NVLink, or else by PCIe.
	SeveralGPUs Feature = "several GPUs on a node"
	NVLink      Feature = "NVLink"
	PCIe        Feature = "PCIe"
	NVLS        Feature = "NVLS"
	// RDMA is any network but sockets: InfiniBand and RoCE, which are Verbs, or a plugin's own.
	RDMA    Feature = "RDMA"
	Verbs   Feature = "InfiniBand or RoCE"
	RoCE    Feature = "RoCE"
	Plugin  Feature = "a network plugin"
	Sockets Feature = "sockets"
	// NoGPUDirect is of the connections over RDMA.
	NoGPUDirect Feature = "no GPUDirect"

	// The rest come from what is measured, not from the log.
	Collectives    Feature = "collectives"
	Sends          Feature = "sends"
	CheckedResults Feature = "a benchmark that checks results"
	JobMetric      Feature = "a sweep of the job with a metric"
)

// A Figure is a number that NCCL's log states, and that a variable can change.
type Figure string

// The figures. GPUDirectUsed is 1 or 0.
const (
	Channels        Figure = "channels"
	NVLSChannels    Figure = "NVLS channels"
	P2PChannels     Figure = "channels for sends"
	ChannelsPerPeer Figure = "channels for each peer"
	P2PChunk        Figure = "chunk of a send"
	GPUDirectUsed   Figure = "GPUDirect"
)
