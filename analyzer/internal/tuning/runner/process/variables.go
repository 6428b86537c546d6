package process

import (
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/job/launch"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/rules"
)

// variables are those that nccltune sets or removes.
func (r *Runner) variables(trial runner.Trial) []launch.Variable {
	var changes []launch.Variable
	if !trial.Observe {
		changes = append(changes, launch.Variable{Name: launch.ProfilerVariable, Value: "none"})
	}
	if r.Env.Get("SU_ALGO") != "" { // which would turn on a recorder
		changes = append(changes, launch.Variable{Name: "SU_ALGO"})
	}
	if r.Plan.Split != "" && !trial.Job {
		changes = append(changes, launch.Variable{Name: "NCCL_TESTS_SPLIT", Value: r.Plan.Split})
	}
	all := r.pluginVariables(trial)
	for _, v := range append(changes, r.overriding(trial)...) {
		all = slices.DeleteFunc(all, func(old launch.Variable) bool { return old.Name == v.Name })
		all = append(all, v)
	}
	return all
}

func (r *Runner) pluginVariables(trial runner.Trial) []launch.Variable {
	plugin := launch.Plugin{Library: r.Library, Profile: trial.Observe, Baseline: r.Baseline}
	if len(trial.Candidates) > 0 {
		plugin.Config = trial.Folder.Rules()
		plugin.Digest = rules.Digest(trial.Candidates)
	}
	if trial.Observe {
		plugin.Record = trial.Folder.Recording()
	}
	if trial.NoTuner {
		return plugin.Untuned(r.Env)
	}
	return plugin.Variables(r.Env)
}

// overriding are the variables that hold even against the launcher's own options, such as -x NCCL_DEBUG=WARN.
func (r *Runner) overriding(trial runner.Trial) []launch.Variable {
	variables := r.logVariables(trial)
	for _, v := range trial.Variables {
		variables = append(variables, launch.Variable(v))
	}
	return variables
}

// logVariables make NCCL print what is to be read from a trial's output.
func (r *Runner) logVariables(trial runner.Trial) []launch.Variable {
	subsystems := r.logSubsystems(trial)
	if len(subsystems) == 0 && trial.Job {
		return nil
	}
	if len(subsystems) == 0 {
		return []launch.Variable{{Name: "NCCL_DEBUG", Value: "WARN"}}
	}
	variables := []launch.Variable{
		{Name: "NCCL_DEBUG", Value: "INFO"},
		{Name: "NCCL_DEBUG_SUBSYS", Value: "INIT," + strings.Join(subsystems, ",")},
	}
	const logFile = "NCCL_DEBUG_FILE" // which would take the lines away
	own, _ := launch.OwnVariables(r.template(trial))
	if _, isSet := own.Find(logFile); isSet || r.LogsHealth { // any node's nccl.conf may have it
		variables = append(variables, launch.Variable{Name: logFile})
	}
	return variables
}

// logSubsystems are those that are needed beside INIT. Only TUNING prints for each call.
func (r *Runner) logSubsystems(trial runner.Trial) (names []string) {
	if trial.LogsSetup || r.LogsHealth {
		names = append(names, "ENV", "GRAPH")
	}
	if r.LogsHealth {
		names = append(names, "NET")
	}
	if trial.Observe && !trial.Job && !trial.LogsSetup { // NCCL before 2.27 has no profiler to say what ran
		names = append(names, "TUNING")
	}
	return names
}
