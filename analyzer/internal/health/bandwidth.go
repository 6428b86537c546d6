package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/health/read"
	"github.com/nccltune/nccltune/internal/format/nccltests"
	"github.com/nccltune/nccltune/internal/nccl"
)

// A Rating says how a bandwidth compares with what the hardware should reach. Scripts depend on the values.
type Rating string

// The ratings.
const (
	Normal     Rating = "normal"
	Borderline Rating = "borderline"
	Low        Rating = "low"
	Unknown    Rating = "unknown"
)

// A Benchmark is one table of nccl-tests, set against its hardware.
type Benchmark struct {
	File string
	Line int
	// Collective is such as "allreduce", or "allgather or alltoall" where the table does not tell.
	Collective string
	nccl.Shape
	GPU string
	// Median says that it stands for the runs of its test on many nodes or pairs.
	Median bool
	Curve  []Point
	Peak   Point
	Rating Rating
	// Reason is a sentence that explains the rating.
	Reason     string
	References []Reference
	Dips       []Dip
	// Tune is the command that looks for rules for the dips, if there are any.
	Tune []string

	collectives []nccl.Collective
	// split says that several groups ran at once, and shared the hardware.
	split bool
	// mayOverstateNetwork says that it may show more than the network carries, as Tree and NVLS do on two nodes.
	mayOverstateNetwork bool
}

// Title reads "allreduce on 2x8".
func (b *Benchmark) Title() string {
	if b.Ranks == 0 {
		return b.Collective
	}
	return b.Collective + " on " + shapeName(b.Shape)
}

// collectivesOf has two where a table could be of either, and none for a test with no name and no row.
func collectivesOf(t *nccltests.Test) []nccl.Collective {
	if named, ok := t.Named(); ok {
		return []nccl.Collective{named}
	}
	if len(t.Rows) == 0 {
		return nil
	}
	return t.Possible()
}

const unnamedTest = "a test"

func collectiveName(t *nccltests.Test) string {
	var names []string
	for _, c := range collectivesOf(t) {
		names = append(names, c.String())
	}
	return cmp.Or(strings.Join(names, " or "), unnamedTest)
}

// newBenchmark takes a table that has a curve.
func newBenchmark(in *read.Benchmark, curve []Point, j *job) Benchmark {
	b := Benchmark{
		File: in.File, Line: in.Line, Collective: collectiveName(&in.Test), Shape: in.Shape, GPU: in.GPU,
		Curve: curve, Peak: peakOf(curve), Dips: findDips(curve),
		collectives: collectivesOf(&in.Test), split: in.Groups > 1,
	}
	if b.Ranks == 0 || b.Ranks == j.setup.Ranks && j.setup.Nodes > 0 {
		b.Shape = j.setup.Shape
	}
	algorithm := cmp.Or(j.variable(nccl.AlgorithmVariable), in.Variables["ALGO"])
	b.mayOverstateNetwork = b.Nodes == 2 && b.Ranks > 2 && slices.Contains(b.collectives, nccl.AllReduce) &&
		!strings.EqualFold(algorithm, "Ring")
	b.References = references(&b, j)
	b.rate(j)
	b.Tune = tuneCommand(&b)
	return b
}

// bounds are the shares of a reference from which a bandwidth is normal, and below which it is
// low. Health checks put their floors at 91% to 97% of a published figure, for one release
// and size. NCCL's estimate and the links' speed are upper bounds.
func bounds(basis Basis, j *job) (normal, low float64) {
	switch {
	case basis == Published:
		return 0.85, 0.7
	case j.setup.PCIe: // through the CPU, it is reported to carry half of what a switch does
		return 0.5, 0.25
	case basis == Estimate:
		return 0.7, 0.4
	}
	return 0.6, 0.3
}

func (b *Benchmark) rate(j *job) {
	last := b.Curve[len(b.Curve)-1]
	b.Rating = Unknown
	if collapses(b.Curve) {
		b.Rating = Low
		b.Reason = fmt.Sprintf("It falls from %.1f GB/s at %s to %.1f at %s.",
			b.Peak.BusGBps, nccl.FormatSize(b.Peak.Bytes), last.BusGBps, nccl.FormatSize(last.Bytes))
		return
	}
	reference, known := b.bestReference(j)
	if !known {
		b.Reason = b.whyUnknown(j)
		return
	}
	share := b.Peak.BusGBps / reference.GBps
	b.Reason = fmt.Sprintf("That is %.0f%% of the %.0f GB/s %s", 100*share, reference.GBps, reference.What)
	normal, low := bounds(reference.Basis, j)
	switch {
	case share >= normal && reference.Assumed:
		b.Rating = Normal
		b.Reason += ", if the hardware is that."
	case share >= normal:
		b.Rating = Normal
		b.Reason += "."
	case reference.Assumed:
		b.Reason += ", but the input does not show whether the network is that."
	case !levelsOff(b.Curve, b.Ranks):
		b.Reason += ", but the sizes end too soon to tell; run up to -e 8G."
	case share < low:
		b.Rating = Low
		b.Reason += "."
	default:
		b.Rating = Borderline
		b.Reason += "."
	}
}

// bestReference is the most trusted reference. NCCL's estimate is for the set-up that it has, faults and all.
func (b *Benchmark) bestReference(j *job) (Reference, bool) {
	planHasFault := j.has(SocketFallback) || j.has(SHMFallback) || j.has(WrongTopology) || j.has(MNNVLOff)
	usable := slices.DeleteFunc(slices.Clone(b.References), func(r Reference) bool {
		return r.Basis == Estimate && planHasFault || r.Basis != Published && b.split
	})
	if len(usable) == 0 {
		return Reference{}, false
	}
	certain := slices.IndexFunc(usable, func(r Reference) bool { return !r.Assumed })
	return usable[max(certain, 0)], true
}

func (b *Benchmark) whyUnknown(j *job) string {
	switch {
	case b.Ranks == 1:
		return "One rank moves no data between GPUs."
	case b.split:
		return "Several groups shared the hardware."
	case len(b.References) > 0 || j.has(SocketFallback):
		return "The log does not show what the hardware reaches without its fault."
	case b.ringLike():
		return "No published figure fits, and NCCL's estimate needs its GRAPH lines."
	}
	return "No published figure fits, and NCCL estimates none."
}

// tuneCommand covers the dips and a size on each side. No tuner sees sends, so for them it searches variables.
func tuneCommand(b *Benchmark) []string {
	if len(b.Dips) == 0 || len(b.collectives) == 0 || b.Ranks == 1 {
		return nil
	}
	command := []string{"nccltune", "tune"}
	if !b.collectives[0].Tunable() {
		command = append(command, "--variables")
	}
	command = append(command, "--collectives", b.collectives[0].String())
	if b.Known() && b.Ranks%b.Nodes == 0 {
		command = append(command, "--shapes", shapeName(b.Shape))
	}
	first := max(b.Dips[0].Bytes/2, b.Curve[0].Bytes)
	last := b.Dips[len(b.Dips)-1].Larger.Bytes
	return append(command, "--sizes", nccl.ExactSize(first)+"-"+nccl.ExactSize(last))
}

// lowBandwidth is a finding unless the run forced a choice on NCCL, as a sweep does on purpose.
func lowBandwidth(b *Benchmark, forced []string, j *job) (Finding, bool) {
	if b.Rating != Low {
		return Finding{}, false
	}
	if len(forced) > 0 {
		b.Reason += " NCCL_" + strings.Join(forced, " and NCCL_") + " limited NCCL's choice."
		return Finding{}, false
	}
	peak := fmt.Sprintf("Peak %.1f GB/s. %s", b.Peak.BusGBps, b.Reason)
	f := Finding{
		Kind:     LowBandwidth,
		Summary:  "The bandwidth of " + b.Title() + " is far below the hardware's.",
		Evidence: []Evidence{{File: b.File, Line: b.Peak.Line, Text: peak}},
		Cost:     "Every large collective is slower in proportion.",
		Cure: "Run `nccltune diagnose` with no input on these nodes, to look for a slow node or link. " +
			"Then check ACS, the MTU and flow control, of which no log tells.",
	}
	switch {
	case collapses(b.Curve):
		f.Summary = "The bandwidth of " + b.Title() + " collapses at large sizes."
		f.Evidence[0].Text = b.Reason
	case len(j.findings) > 0:
		f.Cure = "Cure the other findings of this run, and measure again."
	case len(j.processes) == 0:
		f.Cure = "Run it with NCCL_DEBUG=INFO, and diagnose that output."
	}
	return f, true
}
