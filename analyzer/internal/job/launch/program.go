package launch

import (
	"path/filepath"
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
	if slices.ContainsFunc(c.Argv, isTorchrun) && !slices.ContainsFunc(c.Argv, isNoPython) {
		c.Argv = append(c.Argv, "--no-python")
	}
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

func isTorchrun(word string) bool {
	return filepath.Base(word) == "torchrun" || word == "torch.distributed.run" || word == "torch.distributed.launch"
}

func isNoPython(word string) bool { return word == "--no-python" || word == "--no_python" }

// These options, each of which has a value, keep the ranks' output from the launcher's own.
var (
	mpiRedirections      = []string{"--output-filename", "-output-filename", "-outfile-pattern", "-outfile"}
	torchrunRedirections = []string{"--redirects", "-r", "--tee", "-t"}
)

func (c Command) withoutRedirection() Command {
	c.Argv = slices.Clone(c.Argv)
	if i := slices.IndexFunc(c.Argv, isTorchrun); i >= 0 {
		c.Argv = withoutOptions(c.Argv, i+1, torchrunRedirections)
	}
	switch l := Identify(c.Argv); l.Kind {
	case OpenMPI, Hydra:
		c.Argv = withoutOptions(c.Argv, l.Index+1, mpiRedirections)
	case Slurm:
		for _, start := range slices.Backward(partStarts(c.Argv, l.Index+1)) {
			for _, o := range slices.Backward(slurmOptions(Slurm, c.Argv, start)) {
				if o.isOutput() {
					c.Argv = slices.Replace(c.Argv, o.first, o.last+1, o.lettersBefore()...)
				}
			}
		}
	}
	for _, name := range []string{"SLURM_STDOUTMODE", "SRUN_OUTPUT", "PET_REDIRECTS", "PET_TEE"} {
		c.Env = c.Env.With(Variable{Name: name, Unset: true})
	}
	return c
}

func withoutOptions(argv []string, start int, names []string) []string {
	rest := slices.Clone(argv[:start])
	for i := start; i < len(argv); i++ {
		name, _, hasValue := strings.Cut(argv[i], "=")
		if !slices.Contains(names, name) {
			rest = append(rest, argv[i])
		} else if !hasValue {
			i++
		}
	}
	return rest
}
