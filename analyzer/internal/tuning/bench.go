package tuning

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner/process"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/view"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/benchfile"
	"github.com/nccltune/nccltune/internal/format/nccltests"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// A BenchRequest is what `nccltune bench` measures, beyond the plan.
type BenchRequest struct {
	Collectives []nccl.Collective
	Calls       int
	// Rules are loaded as a job loads them. With none, the benchmark runs as the user's job does.
	Rules []rules.Rule
}

var errNoSize = errors.New("no size has an element for every rank; give larger --sizes")

// Bench launches the built-in benchmark once for each shape. It returns what was measured before an error too.
func (s *Session) Bench(ctx context.Context, request BenchRequest) (tables []view.BenchTable, err error) {
	for _, hosts := range s.Plan.Shapes {
		some, err := s.benchShape(ctx, hosts, request)
		tables = append(tables, some...)
		if err != nil {
			return tables, err
		}
	}
	return tables, nil
}

func (s *Session) benchShape(ctx context.Context, hosts runner.Hosts, request BenchRequest) ([]view.BenchTable, error) {
	groups, _ := benchfile.Groups(s.Plan.Split, hosts.Ranks()) // Discover has checked both
	datatype, _ := benchfile.ParseDatatype(s.Plan.Datatype)
	trial := runner.Trial{Target: runner.Target{Hosts: hosts}, Candidates: request.Rules}
	trial.NoTuner = len(request.Rules) == 0
	trial.Steps = s.benchSteps(hosts, request, datatype, firstGroupSize(groups, hosts))
	if len(trial.Steps) == 0 {
		return nil, errNoSize
	}
	folder, err := s.benchFolder("bench")
	if err != nil {
		return nil, err
	}
	trial.Folder = runner.Folder(folder)
	outcome, err := s.processes().Run(ctx, trial)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(folder))
	}
	results, err := process.ReadResults(trial.Folder)
	if err != nil {
		return nil, err
	}
	tables := view.BenchTables(trial.Steps, results, groups, datatype)
	if outcome.Failed() {
		return tables, benchFailure(trial, outcome)
	}
	return tables, errors.Join(os.RemoveAll(folder), refuseTooLarge(trial, outcome))
}

// benchSteps has each size out of place and then in place, for a communicator of so many ranks.
func (s *Session) benchSteps(
	hosts runner.Hosts, request BenchRequest, datatype benchfile.Datatype, ranks int,
) (steps []runner.Step) {
	for _, collective := range request.Collectives {
		for _, bytes := range s.Plan.Target(hosts, collective).Sizes() {
			step := runner.Step{Collective: collective, Setting: nccl.DefaultSetting, Calls: request.Calls, Check: true}
			step.Bytes = roundDown(bytes, collective, nccltests.TypeSize(datatype.String()), ranks)
			inPlace := step
			inPlace.InPlace = true
			if step.Bytes > 0 {
				steps = append(steps, step, inPlace)
			}
		}
	}
	return steps
}

// benchFolder is new, and absolute since ranks may start in other folders.
func (s *Session) benchFolder(command string) (string, error) {
	parent := s.Dir
	if parent == "" && len(s.Plan.Launcher) > 0 {
		parent = "."
	}
	if parent != "" {
		_ = os.MkdirAll(parent, 0o777) // the next call says what is wrong
	}
	folder, err := os.MkdirTemp(parent, "nccltune-"+command+"-")
	if err != nil {
		return "", diag.Problem{Cause: err.Error(), Cure: "give --dir a folder that every node can write"}
	}
	return filepath.Abs(folder)
}

func firstGroupSize(groups []int, hosts runner.Hosts) int {
	size := hosts.Ranks()
	for _, group := range groups {
		if group != groups[0] {
			size--
		}
	}
	return size
}

// roundDown does as nccl-tests: whole elements, and 16 bytes for each rank where every rank has a share.
func roundDown(bytes uint64, collective nccl.Collective, elementBytes uint64, ranks int) uint64 {
	unit := elementBytes
	if collective == nccl.AllGather || collective == nccl.ReduceScatter || collective == nccl.AllToAll {
		unit = 16 * uint64(ranks)
	}
	return bytes / unit * unit
}

func benchFailure(trial runner.Trial, outcome runner.Outcome) error {
	cause := fmt.Sprintf("the benchmark on %s %s", trial.Hosts, outcome.Reason)
	if outcome.InStep {
		cause += " in " + trial.Steps[len(outcome.Measured)].String()
	}
	if outcome.LogTail != "" {
		cause += " (its output ends: " + outcome.LogTail + ")"
	}
	return diag.Problem{File: trial.Folder.Log(), Cause: cause, Cure: "NCCL_DEBUG=INFO makes NCCL say more there"}
}

func refuseTooLarge(trial runner.Trial, outcome runner.Outcome) error {
	for i, measured := range outcome.Measured {
		if measured.TooLarge {
			size := nccl.FormatSize(trial.Steps[i].Bytes)
			return errors.New("two buffers of " + size + " do not fit the GPU's memory, so it and larger sizes " +
				"are left out; give smaller --sizes")
		}
	}
	return nil
}
