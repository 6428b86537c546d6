package health

import (
	"cmp"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/rankset"
	"github.com/nccltune/nccltune/internal/lists"
)

// A Kind names a sort of finding. Scripts depend on the values.
type Kind string

// The kinds that a log shows, the most costly first.
const (
	SocketFallback  Kind = "socket_fallback"
	MNNVLOff        Kind = "mnnvl_off"
	SHMFallback     Kind = "shm_fallback"
	WrongTopology   Kind = "wrong_topology"
	NoGDR           Kind = "no_gdr"
	MissingPlugin   Kind = "missing_plugin"
	MissingNIC      Kind = "missing_nic"
	MixedNICs       Kind = "mixed_nics"
	NVLSOff         Kind = "nvls_off"
	CPUBinding      Kind = "cpu_binding"
	InvalidVariable Kind = "invalid_variable"
	MisspeltName    Kind = "misspelt_variable"
	MixedReleases   Kind = "mixed_releases"
	HostsDiffer     Kind = "hosts_differ"
)

// The kinds that a benchmark shows. Those of nodes and links are the values of nodes.Kind.
const (
	WrongResults Kind = "wrong_results"
	FailedRun    Kind = "failed_run"
	LowBandwidth Kind = "low_bandwidth"
)

// A Finding is one fault, with all that is needed to believe it and to act on it.
type Finding struct {
	Kind Kind
	// Summary is one sentence.
	Summary string
	Extent
	Evidence []Evidence
	// Cost is what such a fault usually costs, and Cure what to try. Each is one or more sentences.
	Cost, Cure string
}

// An Extent is whom something concerns.
type Extent struct {
	// Ranks are numbered as in the job's largest communicator. There are none if
	// the log does not number them, or if several runs are concerned.
	Ranks rankset.Set
	// RankCount and Runs are 0 if no log is concerned.
	RankCount, Runs int
	// Hosts are in order.
	Hosts []string

	ownsHosts bool // so that joining thousands of runs need not copy them each time
}

// join adds the extent of the same thing in another run.
func (e *Extent) join(other Extent) {
	e.Ranks = nil
	e.RankCount += other.RankCount
	e.Runs += other.Runs
	if !e.ownsHosts {
		e.Hosts = lists.Distinct(e.Hosts)
		e.ownsHosts = true
	}
	for _, host := range other.Hosts {
		if at, found := slices.BinarySearch(e.Hosts, host); !found {
			e.Hosts = slices.Insert(e.Hosts, at, host)
		}
	}
}

// Evidence is a line of a log, or a measurement.
type Evidence struct {
	// File is empty for what was measured just now. Line is 0 for a whole file.
	File string
	Line int
	Text string
	// Ranks counts those that print such a line, and is 0 for a measurement.
	Ranks int
}

var kindWords = map[Kind]string{
	SocketFallback: "fallback to sockets",
	MNNVLOff:       "multi-node NVLink off",
	SHMFallback:    "fallback to shared memory",
	NoGDR:          "no GPUDirect",
	MissingNIC:     "missing NIC",
	MixedNICs:      "mixed NICs",
	NVLSOff:        "NVLS off",
	CPUBinding:     "bad CPU binding",
	HostsDiffer:    "hosts that differ",
}

// Words name the kind for people.
func (k Kind) Words() string { return cmp.Or(kindWords[k], strings.ReplaceAll(string(k), "_", " ")) }
