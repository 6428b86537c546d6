package process

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/job/launch"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
)

// Command fills the placeholders in after the template is cut into arguments, so
// a value is never more than one. {env} alone becomes the variables, for a
// launcher that does not pass them on.
func (r *Runner) Command(trial runner.Trial) launch.Command {
	template := r.template(trial).Overriding(r.overriding(trial))
	placeholders := placeholdersOf(trial)
	own := r.variables(trial)
	variables := template.WithInherited(own)
	var argv []string
	for _, word := range template.Argv {
		if word != "{env}" {
			argv = append(argv, placeholders.Replace(word))
			continue
		}
		for _, v := range variables {
			_, isAssigned := launch.Assigned(template.Argv, v.Name)
			if !v.Unset && (!isAssigned || slices.Contains(own, v)) {
				argv = append(argv, v.String())
			}
		}
	}
	return launch.Identify(argv).Wrap(launch.Command{Argv: argv, Env: template.Env}, variables)
}

func placeholdersOf(trial runner.Trial) *strings.Replacer {
	pairs := []string{
		"{nodes}", strconv.Itoa(trial.Hosts.Count),
		"{ranks}", strconv.Itoa(trial.Hosts.Ranks()),
		"{gpus_per_node}", strconv.Itoa(trial.Hosts.GPUs),
	}
	if !trial.Job { // which has no one collective
		pairs = append(pairs, "{collective}", strings.TrimSuffix(trial.Collective.Benchmark(), "_perf"))
	}
	return strings.NewReplacer(pairs...)
}

// template leaves a job as the user wrote it.
func (r *Runner) template(trial runner.Trial) launch.Command {
	launcher := launch.NewCommand(withShapeOptions(r.Plan.Launcher), r.Env).Unbound()
	switch {
	case trial.Conduct != nil:
		return r.templateInRounds(launcher, trial)
	case trial.IsBuiltIn():
		return launcher.Starting(r.BuiltIn.Program, string(trial.Folder))
	case trial.Job:
		return launch.NewCommand(r.Plan.Job.Command, r.Env)
	}
	return launcher.Starting(slices.Concat(r.program(), r.benchmarkFlags(trial), r.Plan.Arguments)...)
}

// withShapeOptions gives the usual options to a launcher that has none.
func withShapeOptions(argv []string) []string {
	l := launch.Identify(argv)
	if l.Index != len(argv)-1 {
		return argv
	}
	var options []string
	switch name := filepath.Base(argv[l.Index]); {
	case l.Kind == launch.OpenMPI:
		options = []string{"-np", "{ranks}", "-N", "{gpus_per_node}"}
	case l.Kind == launch.Slurm:
		options = []string{"--nodes={nodes}", "--ntasks={ranks}", "--ntasks-per-node={gpus_per_node}"}
	case l.Kind == launch.Hydra, name == "mpirun", name == "mpiexec": // MPICH's or Cray's
		options = []string{"-np", "{ranks}", "-ppn", "{gpus_per_node}"}
	case name == "torchrun":
		options = []string{"--standalone", "--nproc-per-node={gpus_per_node}"}
	}
	return slices.Concat(argv, options)
}

// program takes a single word that names no file for the folder of the binaries.
func (r *Runner) program() []string {
	words := r.Plan.Benchmark
	info, err := os.Stat(words[0])
	if len(words) == 1 && !strings.Contains(words[0], "{") && (err != nil || info.IsDir()) {
		return []string{words[0] + "/{collective}_perf"}
	}
	return words
}

func (r *Runner) benchmarkFlags(trial runner.Trial) []string {
	number := func(n uint64) string { return strconv.FormatUint(n, 10) }
	gpus := "1"
	if len(r.Plan.Launcher) == 0 {
		gpus = "{ranks}"
	}
	flags := []string{"-b", number(trial.First), "-e", number(trial.Last), "-f", number(trial.Factor), "-g", gpus}
	if trial.Observe {
		flags = append(flags, "-n", "2", "-w", "1")
	} else {
		flags = append(flags, "-n", "20", "-w", "5")
	}
	flags = append(flags, "-c", "1", "-d", r.Plan.BenchmarkDatatype())
	if r.Plan.Graphs {
		flags = append(flags, "-G", "1")
	}
	return flags
}
