// Package healthtest writes the output of sound jobs and benchmarks, for tests to spoil.
// Its lines have the shapes of NCCL 2.27's, and every figure in them is invented.
package healthtest

import (
	"fmt"
	"strings"

	"github.com/nccltune/nccltune/internal/nccl"
)

// A Job runs on hosts named node0 and up. Their GPUs are on NVSwitches, each with a 400 Gbit/s NIC.
type Job struct {
	Hosts, GPUs int
	// Graph adds the lines of the subsystem GRAPH.
	Graph bool
	// ID tells the communicators of different runs apart.
	ID int
}

// Log is what all the ranks print, one after another.
func (j Job) Log() string {
	var log strings.Builder
	for rank := range j.Hosts * j.GPUs {
		log.WriteString(j.RankLog(rank))
	}
	return log.String()
}

// A rankWriter prints the lines of one rank.
type rankWriter struct {
	Job
	out          strings.Builder
	rank, device int
	head         string
}

func (w *rankWriter) say(message string) { w.out.WriteString(w.head + message + "\n") }

const channels = 16

// RankLog is what one rank prints.
func (j Job) RankLog(rank int) string {
	w := &rankWriter{Job: j, rank: rank, device: rank % j.GPUs}
	w.head = fmt.Sprintf("node%d:%d:%d [%d] NCCL INFO ", rank/j.GPUs, 4000+w.device, 4100+w.device, w.device)
	ranks := j.Hosts * j.GPUs
	comm := fmt.Sprintf("comm 0x55d0%08x rank %d", rank<<8, rank)
	start := fmt.Sprintf("ncclCommInitRankConfig %s nranks %d cudaDev %d nvmlDev %[3]d busId %[3]d8000 commId 0x%x - Init ",
		comm, ranks, w.device, 0x1d04c0de+j.ID)
	w.network()
	w.say(start + "START")
	if j.Graph {
		w.topology()
	}
	w.say(fmt.Sprintf("Setting affinity for GPU %d to 0-31", w.device))
	w.say(fmt.Sprintf("NVLS multicast support is available on dev %d (NVLS_NCHANNELS 16)", w.device))
	const shape = "%s nRanks %d nNodes %d localRanks %d localRank %d MNNVL 0"
	w.say(fmt.Sprintf(shape, comm, ranks, j.Hosts, j.GPUs, w.device))
	w.say("Trees" + strings.Repeat(fmt.Sprintf(" [0] %d/-1/-1->%d->%d", rank+1, rank, rank-1), channels))
	w.say("P2P Chunksize set to 131072")
	w.say("16 coll channels, 16 collnet channels, 16 nvls channels, 16 p2p channels, 2 p2p channels per peer")
	w.say("TUNER/Plugin: Could not find: libnccl-tuner.so. Using internal tuner plugin.")
	w.say(start + "COMPLETE")
	w.connect()
	return w.out.String()
}

func (w *rankWriter) network() {
	w.say("NCCL_SOCKET_IFNAME set by environment to eth0")
	w.say("Bootstrap: Using eth0:10.0.0.1<0>")
	w.say("cudaDriverVersion 12080")
	w.say("NCCL version 2.27.3+cuda12.9")
	w.say("NET/Plugin: Could not find: libnccl-net.so. ")
	nics := ""
	for nic := range w.GPUs {
		nics += fmt.Sprintf(" [%d]mlx5_%[1]d:1/IB", nic)
	}
	w.say("NET/IB : Using" + nics + " [RO]; OOB eth0:10.0.0.1<0>")
	w.say("Using network IB")
}

func (w *rankWriter) topology() {
	w.say("=== System : maxBw 48.0 totalBw 370.8 ===")
	w.say("CPU/0-0 (1/1/3)")
	for gpu := range w.GPUs {
		w.say(fmt.Sprintf("+ PCI[48.0] - PCI/0-%d6000 (1000c03010de13b8)", gpu))
		w.say(fmt.Sprintf("              + PCI[48.0] - GPU/0-%d8000 (%d)", gpu, w.rank-w.device+gpu))
		w.say("                            + NVL[370.8] - NVS/0-0")
		w.say(fmt.Sprintf("              + PCI[48.0] - NIC/0-%d9000", gpu))
		if w.Hosts > 1 {
			w.say(fmt.Sprintf("                            + NET[50.0] - NET/0-%x (0/c0de/1/50.000000)", gpu))
		}
	}
	ring := "nChannels 12, bw 30.000000/30.000000, type NVL/PIX"
	if w.Hosts > 1 {
		ring = fmt.Sprintf("nChannels %d, bw 24.000000/24.000000, type NVL/PXN", 2*w.GPUs)
	}
	w.say("Pattern 4, crossNic 0, " + ring + ", sameChannels 0")
}

// connect makes a ring and a tree.
func (w *rankWriter) connect() {
	ranks := w.Hosts * w.GPUs
	for _, done := range []string{"Connected all rings, use ring PXN 0 GDR 1", "Connected all trees"} {
		for channel := range channels {
			start := fmt.Sprintf("Channel %02d/0 : ", channel)
			if next := (w.device + 1) % w.GPUs; w.GPUs > 1 {
				w.say(start + fmt.Sprintf("%d[%d] -> %d[%d] via P2P/CUMEM", w.rank, w.device, w.rank-w.device+next, next))
			}
			if peer := (w.rank + w.GPUs) % ranks; w.Hosts > 1 && channel%w.GPUs == w.device {
				w.say(start + fmt.Sprintf("%d[%d] -> %d[%[2]d] [receive] via NET/IB/%[2]d/GDRDMA", peer, w.device, w.rank))
				w.say(start + fmt.Sprintf("%d[%d] -> %d[%[2]d] [send] via NET/IB/%[2]d/GDRDMA", w.rank, w.device, peer))
			}
		}
		w.say(done)
	}
}

// A Table is a run of nccl-tests from 1 MiB to Last, in steps of four.
type Table struct {
	Collective nccl.Collective
	Hosts      []string
	GPUs       int
	GPU        string
	Last       uint64
	// BusGBps is reached at large sizes. Slow multiplies the time of some sizes.
	BusGBps float64
	Slow    map[uint64]float64
	// Log stands where NCCL's start-up does.
	Log string
}

// Text is what nccl-tests prints.
func (t Table) Text() string {
	const latencyMicros = 30
	var out strings.Builder
	fmt.Fprintf(&out, "# Collective test starting: %s\n", t.Collective.Benchmark())
	fmt.Fprintf(&out, "# nThread 1 nGpus 1 minBytes 1048576 maxBytes %d step: 4(factor) agg iters: 1\n", t.Last)
	ranks := len(t.Hosts) * t.GPUs
	for rank := range ranks {
		fmt.Fprintf(&out, "#  Rank %2d Group  0 Pid %6d on %10s device %2d [0000:%[4]d8:00] %s\n",
			rank, 4000+rank%t.GPUs, t.Hosts[rank/t.GPUs], rank%t.GPUs, t.GPU)
	}
	out.WriteString(t.Log)
	out.WriteString("#  size  count  type  redop  root  time  algbw  busbw #wrong  time  algbw  busbw #wrong\n")
	factor := t.Collective.BusFactor(ranks)
	for bytes := uint64(1 << 20); bytes <= t.Last; bytes *= 4 {
		micros := (latencyMicros + float64(bytes)*factor/t.BusGBps/1000) * max(t.Slow[bytes], 1)
		algorithm := float64(bytes) / micros / 1000
		placement := fmt.Sprintf("  %7.1f  %6.2f  %6.2f      0", micros, algorithm, algorithm*factor)
		fmt.Fprintf(&out, "%12d  %12d     float     sum      -1%s%[3]s\n", bytes, bytes/4, placement)
	}
	out.WriteString("# Out of bounds values : 0 OK\n# Avg bus bandwidth    : 1.0\n")
	return out.String()
}
