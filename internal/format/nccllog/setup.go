package nccllog

import (
	"cmp"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/internal/nccl"
)

// A Setup is the short answer to what NCCL found. Where processes differ, it has
// what most of them say. What the log does not show is the zero value.
type Setup struct {
	Release string
	// Shape is that of the largest communicator. Before NCCL 2.20, its nodes are
	// the hosts in the log, and unknown if the log may lack a host.
	nccl.Shape
	// Hosts are in order of name.
	Hosts []string
	GPU   string
	NICs  []NIC
	// Network is the one that NCCL chose, whether or not it was needed.
	Network string
	// Transports are those of the connections that were made, in the order of their constants.
	// NCCL connects at a first call, from release 2.22.
	Transports []Transport
	// NVLink says that the log shows NVLink between GPUs, and PCIe that it shows
	// rings without it. P2P with neither may be either; the subsystem GRAPH tells.
	NVLink, PCIe bool
	// GDR says that most receives from the network use GPUDirect RDMA.
	GDR bool
	// NVLS says that the communicator with the most channels has some for NVLS.
	NVLS bool
	// Channels are those of the communicator with the most.
	Channels         Channels
	P2PChunk         int
	NetPlugin, Tuner string
	// Variables are all that any process says it read, by whole name.
	Variables map[string]string
}

// Setup sums up the log.
func (l *Log) Setup() Setup {
	setup := Summarize(l.Processes)
	setup.GPU = l.GPUs.Usual()
	return setup
}

// Pool joins one matter of several processes.
func Pool[T comparable](processes []*Process, matter func(*Process) Values[T]) Values[T] {
	return PoolIf(processes, matter, func(T) bool { return true })
}

// PoolIf is Pool for the values that match.
func PoolIf[T comparable](processes []*Process, matter func(*Process) Values[T], matches func(T) bool) Values[T] {
	var pooled Values[T]
	for _, p := range processes {
		for _, seen := range matter(p) {
			if matches(seen.Value) && !pooled.count(seen.Value, seen.Count) {
				pooled.append(seen)
			}
		}
	}
	return pooled
}

// Summarize sums up the processes of a job, which may be from several logs. It knows no GPU.
func Summarize(processes []*Process) Setup {
	var all Process
	for _, p := range processes {
		all.merge(&Process{
			Releases: p.Releases, Banners: p.Banners, Networks: p.Networks, NVLS: p.NVLS, Channels: p.Channels,
			P2PChunks: p.P2PChunks, NetPlugins: p.NetPlugins, Tuners: p.Tuners, Variables: p.Variables,
			Connections: p.Connections, Rings: p.Rings,
		})
	}
	s := Setup{
		Release:   cmp.Or(all.Releases.Usual(), all.Banners.Usual()),
		Network:   all.Networks.Usual(),
		P2PChunk:  all.P2PChunks.Usual(),
		NetPlugin: all.NetPlugins.Usual(),
		Tuner:     all.Tuners.Usual(),
		Variables: usualValues(all.Variables),
	}
	s.place(processes)
	s.connect(all.Connections)
	for _, c := range all.Channels.Distinct() {
		if c.Collective+c.NVLS > s.Channels.Collective+s.Channels.NVLS {
			s.Channels = c
		}
	}
	s.NVLS = s.Channels.NVLS > 0
	// A variable can make NCCL say either of these on any hardware.
	s.NVLink = s.NVLink && s.Variables["NCCL_P2P_READ_ENABLE"] != "1" ||
		all.NVLS.Usual() && s.Variables["NCCL_NVLS_ENABLE"] != "1" ||
		slices.Contains(s.Transports, MNNVL)
	for _, ring := range all.Rings.Distinct() {
		overNVLink := strings.HasPrefix(ring.IntraPath, "NV")
		s.NVLink = s.NVLink || overNVLink
		s.PCIe = s.PCIe || !overNVLink && ring.IntraPath != "LOC"
	}
	return s
}

func usualValues(variables Values[Variable]) map[string]string {
	usual := map[string]string{}
	lines := map[string]int{}
	for _, seen := range variables {
		if name := seen.Value.Name; seen.Count > lines[name] {
			usual[name] = seen.Value.Value
			lines[name] = seen.Count
		}
	}
	return usual
}

// place fills in the shape, the hosts and the NICs.
func (s *Setup) place(processes []*Process) {
	var members, others []string
	for _, p := range processes {
		world := p.World()
		if world.Ranks > s.Ranks || world.Ranks == s.Ranks && world.Nodes > s.Nodes {
			s.Shape = world.Shape
		}
		if len(p.NICs) > len(s.NICs) {
			s.NICs = p.NICs.Distinct()
		}
		if world.Ranks > 0 {
			members = append(members, p.Host)
		} else if p.Host != "" {
			others = append(others, p.Host)
		}
	}
	// A torn line can make up a host, but hardly one that is in a communicator.
	s.Hosts = members
	if members == nil {
		s.Hosts = others
	}
	slices.Sort(s.Hosts)
	s.Hosts = slices.Compact(s.Hosts)
	if s.Nodes == 0 && s.Ranks > 0 && s.hasEveryHost(processes) {
		s.Nodes = min(len(s.Hosts), s.Ranks)
	}
}

// hasEveryHost allows for ranks whose lines were torn, if they are too few to fill a host.
func (s *Setup) hasEveryHost(processes []*Process) bool {
	seen := map[int]bool{}
	for _, p := range processes {
		if p.World().Ranks == s.Ranks {
			for _, rank := range p.Ranks() {
				seen[rank] = true
			}
		}
	}
	missing := s.Ranks - len(seen)
	return missing*len(s.Hosts) < len(seen)
}

func (s *Setup) connect(connections Values[Connection]) {
	used := map[Transport]bool{}
	receives := map[bool]int{} // by whether they have GDR
	for _, seen := range connections {
		c := seen.Value
		used[c.Transport] = true
		s.NVLink = s.NVLink || c.Read
		if c.Receive {
			receives[c.GDR] += seen.Count
		}
	}
	s.GDR = receives[true] > receives[false]
	for _, transport := range []Transport{P2P, MNNVL, SHM, Net, CollNet} {
		if used[transport] {
			s.Transports = append(s.Transports, transport)
		}
	}
}
