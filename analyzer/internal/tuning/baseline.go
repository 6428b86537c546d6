package tuning

import (
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/job/doctor"
	"github.com/nccltune/nccltune/analyzer/internal/job/launch"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
)

// FindBaseline settles what the plan's launches are measured against, and tells the user.
func (s *Session) FindBaseline(choice string) error {
	commands := launch.Command{Argv: slices.Concat(s.Plan.Job.Command, s.Plan.Launcher), Env: s.Env}
	found, err := doctor.FindBaseline(choice, commands, s.Plan.NCCL)
	if err != nil {
		return err
	}
	s.Baseline = found.Baseline
	for _, p := range found.Warnings {
		s.Warn(p)
	}
	if found.Path != "" {
		s.Note(found.Note())
	}
	return nil
}

// withBaseline adds nothing for plain NCCL, which is what the journals of release 0.1.0 were measured against.
func (s *Session) withBaseline(identity runner.Identity) runner.Identity {
	if s.Baseline.Path == "" {
		return identity
	}
	identity.Setup += " against " + s.Baseline.Digest
	if config := s.Env.Get(launch.BaselineConfigVariable); config != "" {
		identity.Setup += " with " + config
	}
	return identity
}
