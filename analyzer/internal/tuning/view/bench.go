package view

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/format/benchfile"
	"github.com/nccltune/nccltune/internal/format/nccltests"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/version"
)

// A BenchTable is one collective on one shape. It is also its own JSON, whose fields are frozen.
type BenchTable struct {
	Collective  string      `json:"collective"`
	Datatype    string      `json:"dtype"`
	NCCLVersion string      `json:"nccl_version"`
	Simulated   bool        `json:"simulated"`
	Ranks       []BenchRank `json:"ranks"`
	Rows        []BenchRow  `json:"rows"`

	collective nccl.Collective
	groupSize  int
}

// A BenchRank is a process and its GPU.
type BenchRank struct {
	Group  int    `json:"group"`
	Host   string `json:"host"`
	PID    int    `json:"pid"`
	Device int    `json:"device"`
	Bus    string `json:"bus"`
	GPU    string `json:"gpu"`
}

// A BenchRow is one size.
type BenchRow struct {
	Bytes      uint64      `json:"bytes"`
	OutOfPlace BenchTiming `json:"out_of_place"`
	InPlace    BenchTiming `json:"in_place"`
}

// A BenchTiming is one placement. Wrong is null where nothing is checked.
type BenchTiming struct {
	Micros  float64 `json:"time_us"`
	GBps    float64 `json:"algorithm_gbps"`
	BusGBps float64 `json:"bus_gbps"`
	Wrong   *int    `json:"wrong"`
}

// BenchTables takes steps that come in pairs, out of place and then in place, and as many results as there are.
func BenchTables(steps []runner.Step, results benchfile.Results, groups []int, d benchfile.Datatype) []BenchTable {
	blank := BenchTable{Datatype: d.String(), NCCLVersion: results.NCCLVersion, groupSize: results.Shape.Ranks}
	for i, r := range results.Ranks {
		rank := BenchRank{Host: r.Host, PID: r.PID, Device: r.Device, Bus: r.Bus, GPU: r.GPU}
		if groups != nil {
			rank.Group = groups[i]
		}
		blank.Ranks = append(blank.Ranks, rank)
		blank.Simulated = strings.HasPrefix(r.GPU, nccltests.SimulatedGPU)
	}
	var tables []BenchTable
	for i := 0; i+1 < len(results.Steps); i += 2 {
		step := steps[i]
		if results.Steps[i].TooLarge {
			continue
		}
		if len(tables) == 0 || tables[len(tables)-1].collective != step.Collective {
			blank.collective = step.Collective
			blank.Collective = step.Collective.String()
			tables = append(tables, blank)
		}
		t := &tables[len(tables)-1]
		outOfPlace := t.timing(step, results.Steps[i])
		inPlace := t.timing(steps[i+1], results.Steps[i+1])
		t.Rows = append(t.Rows, BenchRow{step.Bytes, outOfPlace, inPlace})
	}
	return tables
}

func (t *BenchTable) timing(step runner.Step, result benchfile.Result) BenchTiming {
	gbps := float64(step.Bytes) / max(result.Micros, 1e-3) / 1e3
	timing := BenchTiming{Micros: result.Micros, GBps: gbps, BusGBps: gbps * t.collective.BusFactor(t.groupSize)}
	if t.collective.Tunable() || !step.InPlace {
		timing.Wrong = &result.Wrong
	}
	return timing
}

// WrongElements counts them over all sizes.
func (t *BenchTable) WrongElements() (wrong int) {
	for _, row := range t.Rows {
		for _, timing := range []BenchTiming{row.OutOfPlace, row.InPlace} {
			if timing.Wrong != nil {
				wrong += *timing.Wrong
			}
		}
	}
	return wrong
}

// Text is the table in the layout of nccl-tests, which `import` and other tools read.
func (t *BenchTable) Text() string {
	var b strings.Builder
	fmt.Fprintf(&b, "# Collective test starting: %s\n", t.collective.Benchmark())
	fmt.Fprintf(&b, "# nThread 1 nGpus 1, in the built-in benchmark of nccltune %s\n", version.Number)
	fmt.Fprintf(&b, "NCCL version %s\n#\n# Using devices\n", t.NCCLVersion)
	for i, r := range t.Ranks {
		fmt.Fprintf(&b, "#  Rank %2d Group %2d Pid %6d on %10s device %2d [%s] %s\n",
			i, r.Group, r.PID, table.Printable(r.Host), r.Device, r.Bus, table.Printable(r.GPU))
	}
	const leading = "%12s  %12s  %8s  %6s  %6s"
	const placement = "  %9s  %7s  %7s  %6s"
	fmt.Fprintf(&b, "#\n#%74s%37s\n", "out-of-place", "in-place")
	fmt.Fprintf(&b, "#"+leading+placement+placement+"\n",
		"size", "count", "type", "redop", "root", "time", "algbw", "busbw", "#wrong", "time", "algbw", "busbw", "#wrong")
	fmt.Fprintf(&b, "#"+leading+placement+placement+"\n",
		"(B)", "(elements)", "", "", "", "(us)", "(GB/s)", "(GB/s)", "", "(us)", "(GB/s)", "(GB/s)", "")
	meanBusGBps := 0.0
	for _, row := range t.Rows {
		operator, root := t.operatorAndRoot()
		fmt.Fprintf(&b, " "+leading, strconv.FormatUint(row.Bytes, 10), t.count(row.Bytes), t.Datatype, operator, root)
		for _, timing := range []BenchTiming{row.OutOfPlace, row.InPlace} {
			wrong := "N/A"
			if timing.Wrong != nil {
				wrong = strconv.Itoa(*timing.Wrong)
			}
			fmt.Fprintf(&b, "  %9.2f  %7.2f  %7.2f  %6s", timing.Micros, timing.GBps, timing.BusGBps, wrong)
			meanBusGBps += timing.BusGBps / float64(2*len(t.Rows))
		}
		b.WriteString("\n")
	}
	wrong := t.WrongElements()
	verdict := "OK"
	if wrong != 0 {
		verdict = "FAILED"
	}
	fmt.Fprintf(&b, "# Out of bounds values : %d %s\n", wrong, verdict)
	fmt.Fprintf(&b, "# Avg bus bandwidth    : %.2f\n\n", meanBusGBps)
	return b.String()
}

func (t *BenchTable) count(bytes uint64) string {
	count := bytes / nccltests.TypeSize(t.Datatype)
	if slices.Contains([]nccl.Collective{nccl.AllGather, nccl.ReduceScatter, nccl.AllToAll}, t.collective) {
		count /= uint64(t.groupSize)
	}
	return strconv.FormatUint(count, 10)
}

func (t *BenchTable) operatorAndRoot() (operator, root string) {
	switch t.collective {
	case nccl.AllReduce, nccl.ReduceScatter:
		return "sum", "-1"
	case nccl.Reduce:
		return "sum", "0"
	case nccl.Broadcast:
		return "none", "0"
	default:
		return "none", "-1"
	}
}
