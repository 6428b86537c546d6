package load

import (
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/nccltune/nccltune/analyzer/internal/compare"
	"github.com/nccltune/nccltune/analyzer/internal/compare/cycle"
	"github.com/nccltune/nccltune/analyzer/internal/input/recording"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/analyzer/internal/workload"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/calllog"
	"github.com/nccltune/nccltune/internal/rules"
)

func (c *contents) readRecordings() error {
	runs, err := c.recordedRuns()
	if err != nil {
		return err
	}
	for number, run := range runs {
		if err := c.readRecordedRun(number, run); err != nil {
			return err
		}
	}
	if len(runs) == 0 && len(c.inspected) > 0 {
		return c.readInspected()
	}
	c.noteRuleCopies()
	return nil
}

// readInspected takes each subfolder of the Inspector's output for a run.
func (c *contents) readInspected() error {
	for number, files := range c.bySubfolder(c.inspected) {
		sink := &recordingSink{contents: c}
		reader := recording.NewReader(sink)
		err := c.readEach(files, reader.AddInspector)
		if err == nil {
			err = sink.finish(reader, number, filepath.Dir(files[0]))
		}
		reader.Close()
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *contents) readRecordedRun(number int, run *recordedRun) error {
	folder := filepath.Dir(run.processes[0].path)
	c.side.Simulated = c.side.Simulated || calllog.IsSimulated(folder)
	steps, err := c.findSteps(run.busiest())
	if err != nil {
		return err
	}
	sink := &recordingSink{contents: c, steps: steps}
	reader := recording.NewReader(sink)
	defer reader.Close()
	calls := slices.DeleteFunc(slices.Clone(c.calls), func(path string) bool { return !run.hasCalls(path) })
	if err := c.readEach(calls, reader.ReadCalls); err != nil {
		return err
	}
	for _, p := range run.processes {
		if err := c.readEach([]string{p.path}, reader.AddTimings); err != nil {
			return err
		}
	}
	if err := sink.finish(reader, number, folder); err != nil {
		return err
	}
	if steps == nil {
		c.warn(folder, "its step time is not known, as its calls do not repeat", "record three steps or more")
	} else {
		c.side.Steps = append(c.side.Steps, sink.step(folder))
	}
	return nil
}

// readEach leaves the closing of a file to read.
func (c *contents) readEach(paths []string, read func(*recording.File, io.ReadCloser) error) error {
	for _, path := range paths {
		text, err := c.open(path)
		if err != nil {
			return err
		}
		if err := read(&recording.File{Path: path}, text); err != nil {
			return err
		}
	}
	return nil
}

// mostStepRows is how many calls of one process its steps are looked for in.
const mostStepRows = 1 << 20

// findSteps is nil if the calls do not repeat. It follows one rank of each communicator.
func (c *contents) findSteps(p *process) (*cycle.Steps, error) {
	var calls []cycle.Call
	followed := map[uint64]int{}
	_, err := c.eachTiming(p.path, func(t *calllog.Timing, hasStart bool) bool {
		if _, seen := followed[t.Comm]; !seen {
			followed[t.Comm] = t.CommRank
		}
		if followed[t.Comm] == t.CommRank {
			calls = append(calls, cycle.Call{
				Stream: cycle.Stream{Comm: t.Comm, Collective: t.Collective}, Bytes: t.Bytes, Sequence: t.Sequence,
				Enqueued: t.UnixMicro, Start: t.Start, HasStart: hasStart && t.Micros > 0, Micros: t.Micros,
			})
		}
		return len(calls) < mostStepRows
	})
	return cycle.Find(calls), err
}

func (c *contents) noteRuleCopies() {
	for _, path := range c.ruleCopies {
		isUsed := func(digest string) bool { return path == workload.RulesCopy(filepath.Dir(path), digest) }
		if !slices.ContainsFunc(c.side.Setup.Digests, isUsed) {
			continue
		}
		if config, err := rules.Load(path); err == nil {
			c.noteRules(config)
		} else {
			c.Warnings = append(c.Warnings, diag.At(path, 0, err))
		}
	}
}

// A recordingSink takes the operations of one run.
type recordingSink struct {
	*contents
	origin *calllog.Origin // of the last call
	// firsts has the first call of each size, and calls the later ones.
	firsts, calls callTimes

	steps *cycle.Steps
	// These add up the collectives within the steps.
	transfer, waiting float64
	untimed           int
}

func (s *recordingSink) AddCall(_ string, call *calllog.Call) {
	if call.Origin != s.origin {
		s.origin = call.Origin
		s.noteDigests(call.Digest)
	}
}

func (s *recordingSink) AddOperation(op *recording.Operation) {
	key := callKey{bytes: op.Bytes, ran: op.Setting}
	key.Collective = op.Collective.String()
	key.Shape = op.Peer.Shape
	key.Variant[compare.Datatype] = op.Datatype
	switch {
	case op.Bytes == 0 || len(s.firsts.keys) > measure.MaxSamples:
	case s.firsts.byKey[key] == nil:
		s.firsts.add(key, op.Micros)
	default:
		s.calls.add(key, op.Micros)
	}
	if s.steps == nil || recording.IsTransfer(op.Collective) || !s.isInSteps(op) {
		return
	}
	s.transfer += op.Micros
	s.waiting += op.WaitMicros
	if op.Micros == 0 {
		s.untimed++
	}
}

func (s *recordingSink) isInSteps(op *recording.Operation) bool {
	comm, _ := strconv.ParseUint(op.Peer.Comm, 0, 64) // recording.CommName spelt it
	return s.steps.Includes(cycle.Stream{Comm: comm, Collective: op.Collective}, op.Sequence)
}

// finish leaves out the first call of a size as a warm-up, unless it is the only one.
func (s *recordingSink) finish(reader *recording.Reader, run int, folder string) error {
	result, err := reader.Finish()
	if err != nil {
		return err
	}
	if len(s.firsts.keys) > measure.MaxSamples {
		cause := fmt.Sprintf("there are more than the limit of %d different sizes", measure.MaxSamples)
		return diag.Problem{File: folder, Cause: cause, Cure: "record a shorter run"}
	}
	for _, warning := range slices.Concat(result.Warnings, result.MissingRanks(folder)) {
		s.Warnings = append(s.Warnings, diag.At(folder, 0, warning))
	}
	for _, peer := range result.Peers {
		compare.Include(&s.side.Setup.Hosts, peer.Host)
	}
	for _, key := range s.firsts.keys {
		if s.calls.byKey[key] == nil {
			s.calls.add(key, s.firsts.byKey[key].values[0])
		}
	}
	s.side.Timings = append(s.side.Timings, s.calls.timings(run)...)
	return nil
}

func (s *recordingSink) step(folder string) compare.Step {
	step := stepOf(s.steps.Durations)
	step.Basis = compare.RepeatingCalls
	step.Calls = s.steps.Calls
	step.Transfer = s.transfer / float64(step.Count)
	step.Waiting = s.waiting / float64(step.Count)
	step.Unsplit = s.steps.SendMicros / float64(step.Count)
	if s.untimed > 0 {
		s.warn(folder, "the rest of its step includes "+diag.Count(s.untimed, "collective")+" with no time", "")
	}
	return step
}
