package tuning

import (
	"io"
	"os"
	"regexp"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/job/doctor"
	"github.com/nccltune/nccltune/analyzer/internal/job/launch"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/diag"
)

// FindBaseline settles what the plan's launches are measured against, and tells the user.
func (s *Session) FindBaseline(choice string) error {
	commands := launch.Command{Argv: slices.Concat(s.Plan.Job.Command, s.Plan.Launcher), Env: s.Env}
	found, err := doctor.FindBaseline(choice, commands, s.Plan.NCCL)
	if err != nil {
		return err
	}
	found = found.KeptBy(s.Library)
	s.Baseline = found.Baseline
	s.baselineIsChosen = choice != "" || s.Env.Get(launch.BaselineVariable) != ""
	for _, p := range found.Warnings {
		s.Warn(p)
	}
	if found.Path != "" {
		s.Note(found.Note())
	}
	return nil
}

var displacement = regexp.MustCompile(`TUNER/nccltune: this displaces the tuner in (.*); set `)

// warnOfDisplacedTuner reads a launch's log for a tuner that only the ranks can see, as in a container.
func (s *Session) warnOfDisplacedTuner(folder runner.Folder) {
	if s.Baseline.Value() != "" || s.warnedOfTuner {
		return
	}
	log, err := os.Open(folder.Log())
	if err != nil {
		return
	}
	defer log.Close()
	const start = 1 << 20 // communicators are made early
	text, _ := io.ReadAll(io.LimitReader(log, start))
	if match := displacement.FindSubmatch(text); match != nil {
		s.warnedOfTuner = true
		s.Warn(diag.Problem{
			Cause: "the ranks have the tuner " + diag.Quote(string(match[1])) + ", but gains are measured without it",
			Cure:  "run `nccltune doctor` through the launcher for the --baseline that keeps it",
		})
	}
}

// resumeAgainstPlainNCCL finishes a tuning as release 0.1.0 began it, which knew of no other tuner.
func (s *Session) resumeAgainstPlainNCCL(dir string) {
	s.Warn(diag.Problem{
		File: dir,
		Cause: "an earlier release measured these launches against plain NCCL, so the baseline stays none, " +
			"and the rules will replace the tuner " + s.Baseline.Path,
		Cure: "use --restart to measure against that tuner and keep it",
	})
	s.Baseline = launch.Baseline{Off: true}
}
