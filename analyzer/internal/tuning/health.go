package tuning

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/health"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/nccllog"
)

// healthChecks are those that a session has made of NCCL's set-up.
type healthChecks struct {
	shapes []string
	// said are the summaries of their findings.
	said []string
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
	for _, f := range checkLog(trial.Folder.Log()) {
		if !slices.Contains(s.health.said, f.Summary) {
			s.health.said = append(s.health.said, f.Summary)
			s.Warn(healthWarning(f))
		}
	}
	return outcome, err
}

// checkLog finds nothing in a launch that left no log.
func checkLog(path string) []health.Finding {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	log, _ := nccllog.Read(path, file) // the set-up comes first, whatever the job prints later
	return health.CheckLogs([]*nccllog.Log{log})
}

func healthWarning(f health.Finding) diag.Problem {
	return diag.Problem{
		File:  f.Evidence[0].File,
		Line:  f.Evidence[0].Line,
		Cause: fmt.Sprintf("%s: %s %s Cure that first, and tune with --restart", f.Kind, f.Summary, f.Cure),
		Cure:  "`nccltune diagnose` on this file says more",
	}
}
