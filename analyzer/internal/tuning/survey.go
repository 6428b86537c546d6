package tuning

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/health/survey"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/plan"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner/process"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/view"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/benchfile"
	"github.com/nccltune/nccltune/internal/nccl"
)

// Survey looks for slow nodes and links for `nccltune diagnose`, and ends with an all-reduce of the plan's sizes.
// The logs are in a new folder, which the caller may remove. Beside those of the last run is its table.
func (s *Session) Survey(
	ctx context.Context, request survey.Request,
) (result *survey.Result, folder string, err error) {
	const callsForEachSize = 10
	shape := request.Shape
	datatype, _ := benchfile.ParseDatatype(s.Plan.Datatype) // Discover has checked it
	curve := BenchRequest{Collectives: []nccl.Collective{nccl.AllReduce}, Calls: callsForEachSize}
	request.FinalSteps = s.benchSteps(shape, curve, datatype, shape.Ranks())
	if len(request.FinalSteps) == 0 {
		return nil, "", errNoSize
	}
	folder, err = s.benchFolder("diagnose")
	if err != nil {
		return nil, "", err
	}
	if deadline := s.deadline(ctx); !deadline.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline)
		defer cancel()
	}
	result, err = survey.Run(ctx, s.surveyRunner(folder), request)
	if errors.Is(err, context.DeadlineExceeded) && result.Rounds > 0 {
		s.Warn(diag.Problem{Cause: "the Slurm allocation is about to end", Cure: "for every round, use a longer one"})
		err = nil
	}
	if err != nil {
		return nil, folder, err
	}
	if result.Rounds == 0 && len(result.BrokenLaunches) > 0 {
		first := result.BrokenLaunches[0]
		return nil, folder, diag.Problem{
			File: first.Folder.Log(),
			Cause: fmt.Sprintf("nothing was measured: the launcher %s (its output ends: %s)",
				first.Reason, first.LogTail),
			Cure: "check that it reaches every node, and that they all see this installation and this folder",
		}
	}
	return result, folder, s.writeFinalTable(result.Together, request.FinalSteps, datatype)
}

func (s *Session) surveyRunner(folder string) runner.Runner {
	processes := s.processes()
	processes.LogsHealth = true
	launches := 0
	return runner.Func(func(ctx context.Context, trial runner.Trial) (runner.Outcome, error) {
		launches++
		trial.Folder = runner.Folder(filepath.Join(folder, fmt.Sprint("launch-", launches)))
		return processes.Run(ctx, trial)
	})
}

// writeFinalTable writes what `nccltune bench` would have printed, as far as the run got. NCCL's variables
// come before it, since NCCL says nothing of one that is misspelt.
func (s *Session) writeFinalTable(run *survey.Measurement, steps []runner.Step, datatype benchfile.Datatype) error {
	if run == nil {
		return nil
	}
	results, err := process.ReadResults(run.Outcome.Folder)
	if err != nil {
		return err
	}
	tables := view.BenchTables(steps, results, nil, datatype)
	if len(tables) == 0 {
		return nil
	}
	text := strings.Join(append(plan.Variables(s.Env), tables[0].Text()), "\n")
	return os.WriteFile(filepath.Join(string(run.Outcome.Folder), "table.log"), []byte(text), 0o666)
}
