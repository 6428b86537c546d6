package analyzer

import (
	"fmt"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/nccltune/nccltune/analyzer/internal/health/healthtest"
	"github.com/nccltune/nccltune/internal/nccl"
)

func init() {
	fixtureCommands["initlog"] = writeInitLog
	fixtureCommands["pairruns"] = writePairRuns
}

// initlog FILE [OLD NEW]... writes an all-reduce on two nodes of two GPUs, with a dip at 4 MiB.
// On the second node, each OLD in NCCL's log is NEW.
func writeInitLog(ts *testscript.TestScript, _ bool, args []string) {
	job := healthtest.Job{Hosts: 2, GPUs: 2, Graph: true}
	table := healthtest.Table{
		Collective: nccl.AllReduce, Hosts: []string{"node0", "node1"}, GPUs: 2, GPU: "NVIDIA H100 80GB HBM3",
		Last: 1 << 30, BusGBps: 95, Slow: map[uint64]float64{4 << 20: 4},
		Log: job.RankLog(0) + job.RankLog(1) + strings.NewReplacer(args[1:]...).Replace(job.RankLog(2)+job.RankLog(3)),
	}
	writeFixture(ts, ".", args[0], table.Text())
}

// pairruns FOLDER writes a run for each pair of seven nodes. node2 is slow, so is the
// link between node0 and node5, and node6 fails.
func writePairRuns(ts *testscript.TestScript, _ bool, args []string) {
	for second := range 7 {
		for first := range second {
			table := healthtest.Table{
				Collective: nccl.AllReduce, Hosts: []string{fmt.Sprint("node", first), fmt.Sprint("node", second)},
				GPUs: 1, GPU: "NVIDIA H100 80GB HBM3", Last: 1 << 30, BusGBps: 48 + float64(first)/20,
			}
			if first == 2 || second == 2 || first == 0 && second == 5 {
				table.BusGBps = 30
			}
			text := table.Text()
			if second == 6 {
				text, _, _ = strings.Cut(text, "#  size")
			}
			writeFixture(ts, args[0], fmt.Sprintf("%d-%d.log", first, second), text)
		}
	}
}
