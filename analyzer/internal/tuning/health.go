package tuning

import (
	"context"
	"fmt"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/health"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner/process"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/nccllog"
)

// healthChecks are those that a session has made of NCCL's set-up.
type healthChecks struct {
	shapes []string
	// reported are the summaries of their findings.
	reported []string
}

// runAndCheckHealth checks NCCL's log of the first launch of each shape, and warns at once of what
// it finds: rules that are tuned on a broken set-up are worthless. One node shows nothing of the network.
func (s *Session) runAndCheckHealth(ctx context.Context, trial runner.Trial) (runner.Outcome, error) {
	processes := s.processes()
	shape := trial.Hosts.String()
	if trial.TriesVariables || slices.Contains(s.health.shapes, shape) {
		return processes.Run(ctx, trial)
	}
	s.health.shapes = append(s.health.shapes, shape)
	processes.LogsHealth = true
	outcome, err := processes.Run(ctx, trial)
	log := process.ReadNCCLLog(trial.Folder.Log())
	for _, f := range health.CheckLogs([]*nccllog.Log{log}) {
		if !slices.Contains(s.health.reported, f.Summary) {
			s.health.reported = append(s.health.reported, f.Summary)
			s.Warn(healthWarning(f))
		}
	}
	return outcome, err
}

func healthWarning(f health.Finding) diag.Problem {
	return diag.Problem{
		File:  f.Evidence[0].File,
		Line:  f.Evidence[0].Line,
		Cause: fmt.Sprintf("%s: %s %s Cure that first, and tune with --restart", f.Kind, f.Summary, f.Cure),
		Cure:  "`nccltune diagnose` on this file says more",
	}
}
