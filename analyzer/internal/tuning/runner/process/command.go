package process

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/job/launch"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/rules"
)

// Command fills the placeholders in after the template is cut into arguments, so
// a value is never more than one. {env} alone becomes the variables, for a
// launcher that does not pass them on.
func (r *Runner) Command(trial runner.Trial) launch.Command {
	template := r.template(trial).Overriding(variablesOf(trial))
	placeholders := strings.NewReplacer(
		"{nodes}", strconv.Itoa(trial.Hosts.Count),
		"{ranks}", strconv.Itoa(trial.Hosts.Ranks()),
		"{gpus_per_node}", strconv.Itoa(trial.Hosts.GPUs),
		"{collective}", strings.TrimSuffix(trial.Collective.Benchmark(), "_perf"))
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

// template leaves a job as the user wrote it.
func (r *Runner) template(trial runner.Trial) launch.Command {
	launcher := launch.Command{Argv: r.launcher(), Env: r.Env}.Unbound()
	switch {
	case trial.Conduct != nil:
		return r.templateInRounds(launcher, trial)
	case trial.IsBuiltIn():
		return launcher.Starting(r.BuiltIn.Program, string(trial.Folder))
	case trial.Job:
		return launch.Command{Argv: r.Plan.Job.Command, Env: r.Env}
	}
	return launcher.Starting(slices.Concat(r.program(), r.benchmarkFlags(trial), r.Plan.Arguments)...)
}

// launcher gives a bare name its usual options.
func (r *Runner) launcher() []string {
	if len(r.Plan.Launcher) != 1 {
		return r.Plan.Launcher
	}
	program := r.Plan.Launcher[0]
	switch name := filepath.Base(program); {
	case launch.Identify(r.Plan.Launcher).Kind == launch.OpenMPI:
		return []string{program, "-np", "{ranks}", "-N", "{gpus_per_node}"}
	case name == "mpirun" || name == "mpiexec":
		return []string{program, "-np", "{ranks}", "-ppn", "{gpus_per_node}"}
	case name == "torchrun":
		return []string{program, "--standalone", "--nproc-per-node={gpus_per_node}", "--no-python"}
	case name == "srun":
		return []string{program, "--nodes={nodes}", "--ntasks={ranks}", "--ntasks-per-node={gpus_per_node}"}
	}
	return r.Plan.Launcher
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

func variablesOf(trial runner.Trial) (all []launch.Variable) {
	for _, v := range trial.Variables {
		all = append(all, launch.Variable(v))
	}
	return all
}

// variables are those that nccltune sets or removes.
func (r *Runner) variables(trial runner.Trial) []launch.Variable {
	plugin := launch.Plugin{Library: r.Library, Profile: trial.Observe, Baseline: r.Baseline}
	if len(trial.Candidates) > 0 {
		plugin.Config = trial.Folder.Rules()
		plugin.Digest = rules.Digest(trial.Candidates)
	}
	if trial.Observe {
		plugin.Record = trial.Folder.Recording()
	}
	all := plugin.Variables(r.Env)
	if trial.NoTuner {
		all = plugin.Untuned(r.Env)
	}
	set := func(name, value string) {
		all = slices.DeleteFunc(all, func(v launch.Variable) bool { return v.Name == name })
		all = append(all, launch.Variable{Name: name, Value: value})
	}
	if !trial.Observe {
		set(launch.ProfilerVariable, "none")
	}
	if r.Env.Get("SU_ALGO") != "" { // which would turn on a recorder
		set("SU_ALGO", "")
	}
	logSubsystems := func(names string) {
		set("NCCL_DEBUG", "INFO")
		set("NCCL_DEBUG_SUBSYS", names)
		if r.Env.Get("NCCL_DEBUG_FILE") != "" { // which would take the lines away
			set("NCCL_DEBUG_FILE", "")
		}
	}
	switch {
	case r.LogsHealth && trial.Observe && !trial.Job && !trial.LogsSetup:
		logSubsystems("INIT,ENV,GRAPH,NET,TUNING")
	case r.LogsHealth:
		logSubsystems("INIT,ENV,GRAPH,NET")
	case trial.LogsSetup: // these print nothing for each call
		logSubsystems("INIT,ENV,GRAPH")
	case trial.Job:
	case trial.Observe: // NCCL before 2.27 has no profiler to say what ran
		logSubsystems("INIT,TUNING")
	default:
		set("NCCL_DEBUG", "WARN")
	}
	if r.Plan.Split != "" && !trial.Job {
		set("NCCL_TESTS_SPLIT", r.Plan.Split)
	}
	for _, v := range variablesOf(trial) {
		all = slices.DeleteFunc(all, func(old launch.Variable) bool { return old.Name == v.Name })
		all = append(all, v)
	}
	return all
}
