package launch

import (
	"slices"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
)

// CheckStartsRanks refuses a launcher that a program cannot follow.
func CheckStartsRanks(launcher []string) error {
	if Identify(launcher).Kind != SlurmBatch {
		return nil
	}
	return diag.Problem{
		Cause: "sbatch only queues a script, and starts no ranks",
		Cure:  "give srun, or put this nccltune command in the batch script",
	}
}

// Starting completes a launcher's command with a program of nccltune's own
// choice, which is not Python, and whose output must come back.
func (c Command) Starting(program ...string) Command {
	c = c.withoutRedirection()
	c.Argv = forPlainProgram(c.Argv)
	var argv []string
	for _, word := range c.Argv {
		if word == ":" && Identify(c.Argv).Kind != Direct {
			argv = append(argv, program...)
		}
		argv = append(argv, word)
	}
	return Command{append(argv, program...), c.Env}
}

// Unbound has Open MPI leave the ranks free, unless the user chose a binding. It would otherwise
// put each of two ranks on one core with NCCL's proxy thread, and more on sockets, wherever their GPUs are.
func (c Command) Unbound() Command {
	if l := Identify(c.Argv); l.Kind == OpenMPI && !choosesBinding(c, l.Index+1) {
		c.Argv = slices.Insert(slices.Clone(c.Argv), l.Index+1, "--bind-to", "none")
	}
	return c
}

// redirectingVariables do what the launchers' options for redirection do.
var redirectingVariables = []string{
	"SLURM_STDOUTMODE", "SRUN_OUTPUT", "PET_REDIRECTS", "PET_TEE", "PET_LOCAL_RANKS_FILTER",
}

// withoutRedirection drops what keeps the ranks' output from the launcher's own.
func (c Command) withoutRedirection() Command {
	switch l := Identify(c.Argv); l.Kind {
	case OpenMPI, Hydra:
		c.Argv = withoutMPIRedirection(c.Argv, l.Index+1)
	case Slurm:
		for _, start := range slices.Backward(partStarts(c.Argv, l.Index+1)) {
			c.Argv = srunSyntax.without(c.Argv, start, option.isOutput)
		}
	}
	for _, name := range redirectingVariables {
		c.Env = c.Env.With(Variable{Name: name, Unset: true})
	}
	return c
}

func withoutMPIRedirection(argv []string, start int) []string {
	rest := slices.Clone(argv[:start])
	for i := start; i < len(argv); i++ {
		name, _, hasValue := strings.Cut(argv[i], "=")
		if !hasName(name, "output-filename", "xml-file", "outfile-pattern", "outfile") {
			rest = append(rest, argv[i])
		} else if !hasValue {
			i++
		}
	}
	return rest
}
