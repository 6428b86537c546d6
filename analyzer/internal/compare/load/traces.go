package load

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/compare"
	"github.com/nccltune/nccltune/analyzer/internal/stats"
	"github.com/nccltune/nccltune/analyzer/internal/traces/collectives"
	"github.com/nccltune/nccltune/analyzer/internal/traces/kineto"
	"github.com/nccltune/nccltune/analyzer/internal/traces/traceset"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
)

// A tracedRun is the traces of one launch of a job.
type tracedRun struct {
	files  []string
	traces []*kineto.Trace
	// hasWindows says that a rank has several of the traces, which must be read again as one.
	hasWindows bool
}

// readTraces takes each subfolder for a run, unless it holds other ranks or other steps of the one before.
func (c *contents) readTraces() error {
	var runs []*tracedRun
	for _, files := range c.bySubfolder(c.traces) {
		traces, warnings, err := loadTraces(files)
		c.Warnings = append(c.Warnings, warnings...)
		if err != nil {
			return err
		}
		isCopy := func(run *tracedRun) bool { return run.hasCopyOf(traces[0]) }
		if slices.ContainsFunc(runs, isCopy) {
			c.warn(files[0], "skipped this folder's traces: they are a copy of others", "a copy is no repeat")
			continue
		}
		if len(runs) == 0 || !runs[len(runs)-1].isContinuedBy(traces) {
			runs = append(runs, &tracedRun{})
		}
		runs[len(runs)-1].add(files, traces)
	}
	for number, run := range runs {
		if run.hasWindows {
			var err error
			if run.traces, _, err = loadTraces(run.files); err != nil { // the warnings have been given
				return err
			}
		}
		c.addTracedRun(number, run)
	}
	return nil
}

// bySubfolder groups files by the folder, directly below the side's, that they lie in.
func (c *contents) bySubfolder(files []string) (groups [][]string) {
	root := c.path
	// A single subfolder, such as traces/, only wraps the runs.
	for {
		index := map[string]int{}
		groups = nil
		for _, file := range files {
			relative, _ := filepath.Rel(root, file) // each was found below root
			folder, _, isInFolder := strings.Cut(relative, string(filepath.Separator))
			if !isInFolder {
				folder = ""
			}
			if _, seen := index[folder]; !seen {
				index[folder] = len(groups)
				groups = append(groups, nil)
			}
			groups[index[folder]] = append(groups[index[folder]], file)
		}
		if _, hasOwnFiles := index[""]; hasOwnFiles || len(groups) > 1 {
			return groups
		}
		for folder := range index {
			root = filepath.Join(root, folder)
		}
	}
}

func loadTraces(files []string) ([]*kineto.Trace, []diag.Problem, error) {
	set, err := traceset.InPaths(files...)
	if err != nil {
		return nil, nil, err
	}
	traces, err := set.Load(traceset.Options{})
	if problem, isProblem := errors.AsType[diag.Problem](err); isProblem && strings.Contains(problem.Cure, "--") {
		problem.Cure = "give each run a folder of its own, and each trace its rank in its name, as in rank3.json"
		err = problem
	}
	return traces, set.Problems, err
}

func (r *tracedRun) hasCopyOf(trace *kineto.Trace) bool {
	sameTimes := func(a, b kineto.Kernel) bool { return a.Start == b.Start && a.Duration == b.Duration }
	return slices.ContainsFunc(r.traces, func(t *kineto.Trace) bool {
		return t.Rank == trace.Rank && t.Base == trace.Base && slices.Equal(t.Steps, trace.Steps) &&
			slices.EqualFunc(t.Kernels, trace.Kernels, sameTimes)
	})
}

// isContinuedBy reports whether the traces are of other ranks, or of other profiling windows of the same processes.
func (r *tracedRun) isContinuedBy(traces []*kineto.Trace) bool {
	byRank := map[int]*kineto.Trace{}
	for _, t := range traces {
		byRank[t.Rank] = t
	}
	return !slices.ContainsFunc(r.traces, func(t *kineto.Trace) bool {
		other := byRank[t.Rank]
		return other != nil && !areWindows(t, other)
	})
}

func areWindows(a, b *kineto.Trace) bool {
	isInB := func(step kineto.Step) bool {
		return slices.ContainsFunc(b.Steps, func(s kineto.Step) bool { return s.Number == step.Number })
	}
	haveOtherSteps := len(a.Steps) > 0 && len(b.Steps) > 0 && !slices.ContainsFunc(a.Steps, isInB)
	return haveOtherSteps && (kineto.CheckFollows(a, b) == nil || kineto.CheckFollows(b, a) == nil)
}

func (r *tracedRun) add(files []string, traces []*kineto.Trace) {
	for _, t := range traces {
		hasRank := func(known *kineto.Trace) bool { return known.Rank == t.Rank }
		r.hasWindows = r.hasWindows || slices.ContainsFunc(r.traces, hasRank)
	}
	r.files = append(r.files, files...)
	r.traces = append(r.traces, traces...)
}

func (c *contents) addTracedRun(number int, run *tracedRun) {
	job := collectives.Analyze(run.traces, collectives.Options{})
	c.side.Simulated = c.side.Simulated || job.Simulated()
	for _, caveat := range job.Caveats {
		c.warn(filepath.Dir(run.files[0]), caveat, "")
	}
	for _, rank := range job.Ranks {
		compare.Include(&c.side.Setup.Hosts, rank.Host)
		compare.Include(&c.side.Setup.Hardware, rank.GPU)
		compare.Include(&c.side.Setup.Releases, rank.NCCLVersion)
	}
	var calls callTimes
	for _, op := range job.Operations {
		if op.Counted() {
			calls.add(tracedCall(op), float64(op.Transfer)/1e3)
		}
	}
	c.side.Timings = append(c.side.Timings, calls.timings(number)...)
	if summary := job.Summarize(); len(summary.Steps) > 0 {
		c.side.Steps = append(c.side.Steps, tracedStep(summary, len(job.Operations)))
	}
}

func tracedCall(op *collectives.Operation) callKey {
	class := op.Class()
	key := callKey{bytes: uint64(max(class.Bytes, 0)), ran: nccl.DefaultSetting}
	key.Collective = op.Name()
	key.Shape = class.Shape
	key.Variant[compare.Datatype] = op.Call.DType
	// A kernel's name does not tell the pair that it runs.
	key.ran.Channels = int(max(op.Call.Channels, 0))
	if op.Exchange != nil && op.Exchange.Sent > 0 {
		key.bytes = uint64(op.Exchange.Sent) / uint64(len(op.Members))
	}
	return key
}

func tracedStep(summary *collectives.Summary, operations int) compare.Step {
	const nanosPerMicro = 1e3
	mean := summary.MeanStep()
	var durations []float64
	for _, step := range summary.Steps {
		durations = append(durations, step.Duration/nanosPerMicro)
	}
	step := stepOf(durations)
	step.Basis = compare.ProfilerSteps
	step.Transfer = mean.Transfer / nanosPerMicro
	step.Waiting = mean.Waiting / nanosPerMicro
	step.Unsplit = mean.Unsplit / nanosPerMicro
	if mean.Unseen == 0 {
		step.Compute = mean.Compute / nanosPerMicro
		step.Idle = mean.Idle / nanosPerMicro
	}
	if summary.Steps[0].Number == collectives.Unknown {
		step.Basis = compare.WholeTrace
		step.Calls = operations / len(durations)
	}
	return step
}

// stepOf has the mean of some steps' durations.
func stepOf(durations stats.Paired) compare.Step {
	step := compare.Step{Micros: durations.Mean(), Count: len(durations)}
	if len(durations) > 1 {
		step.StdErr = durations.StdErr()
	}
	return step
}
