package tuning

import (
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/job/launch"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
)

// usersCommands are the launcher and the job, of which a plan may use either or both.
func (s *Session) usersCommands() (commands []launch.Command) {
	if !s.Plan.Job.Sweep {
		commands = append(commands, launch.NewCommand(s.Plan.Launcher, s.Env))
	}
	if s.Plan.RunsJob() {
		commands = append(commands, launch.NewCommand(s.Plan.Job.Command, s.Env))
	}
	return commands
}

// reviewLaunchers says what `run` would say of them, and refuses one that does not wait for the ranks.
func (s *Session) reviewLaunchers() error {
	if err := launch.CheckStartsRanks(s.Plan.Launcher); err != nil {
		return err
	}
	var setup launch.Setup
	for _, command := range s.usersCommands() {
		if launch.OnlyQueues(command.Argv) {
			const cure = "give it --wait, or run nccltune inside the allocation with srun"
			return diag.Problem{Cause: "the job's sbatch ends before the job has run", Cure: cure}
		}
		setup.ReviewLauncher(command)
	}
	for _, text := range slices.Compact(setup.Notes) {
		s.Note(text)
	}
	for _, warning := range setup.Warnings {
		s.Warn(warning)
	}
	return nil
}

func (s *Session) warnOfEnvironment() {
	var environments []launch.Environment
	for _, command := range s.usersCommands() {
		environments = append(environments, command.RankEnvironments()...)
	}
	for _, name := range []string{nccl.AlgorithmVariable, nccl.ProtocolVariable} {
		sets := func(env launch.Environment) bool { return env.WithConfFiles().Get(name) != "" }
		if slices.ContainsFunc(environments, sets) {
			cause := name + " is set, so only what it allows is tried"
			s.Warn(diag.Problem{Cause: cause, Cure: "unset it, unless the job sets it too"})
		}
	}
	if s.Plan.Job.Sweep && s.Plan.DatatypeGiven {
		s.Warn(diag.Problem{Cause: "the datatype is for a benchmark, and a sweep of the job measures the job's own"})
	}
}
