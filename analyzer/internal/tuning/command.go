package tuning

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/job/launch"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// A request is one launch to be.
type request struct {
	target
	phase string
	rules []rules.Rule
	// alone leaves the tuner out altogether.
	alone bool
	// observed turns on the recorder and the profiler. A benchmark is then not
	// timed; a job is timed by them.
	observed bool
	// shared says that its rules try several settings. If it fails they are tried
	// apart, where any other launch is repeated.
	shared bool
	// trial is the digest of the rules that it is one side of a comparison for.
	// Other rules get other launches on both sides, or a resumed tuning would
	// compare today's runs with yesterday's.
	trial string
}

// harmless is a rule that no call meets. A launch with it changes nothing, but
// fails unless every rank reads the rules that it is given.
var harmless = []rules.Rule{{Conditions: rules.Conditions{Nodes: rules.All, Ranks: rules.All, PipeOps: rules.Any, RegBuff: rules.Any}, Setting: nccl.DefaultSetting}}

func (r request) changesNothing() bool { return len(r.rules) == 0 || slices.Equal(r.rules, harmless) }

// The files of a launch, in its own folder.
const (
	rulesName  = "rules.toml"
	outputName = "output.log"
	recordName = "recording"
)

// usualLaunchers are what a launcher's bare name stands for.
var usualLaunchers = map[string][]string{
	"mpirun":  {"-np", "{ranks}", "-ppn", "{gpus_per_node}"},
	"mpiexec": {"-np", "{ranks}", "-ppn", "{gpus_per_node}"},
	"srun":    {"--nodes={nodes}", "--ntasks={ranks}", "--ntasks-per-node={gpus_per_node}"},
}

func (p *Plan) launcher() []string {
	if len(p.Launcher) != 1 {
		return p.Launcher
	}
	if launch.Identify(p.Launcher).Kind == launch.OpenMPI {
		return []string{p.Launcher[0], "-np", "{ranks}", "-N", "{gpus_per_node}"}
	}
	return append(slices.Clone(p.Launcher), usualLaunchers[filepath.Base(p.Launcher[0])]...)
}

func (p *Plan) benchmarkCommand(r request) []string {
	program := p.Benchmark
	if info, err := os.Stat(program[0]); len(program) == 1 && !strings.Contains(program[0], "{") && (err != nil || info.IsDir()) {
		program = []string{program[0] + "/{collective}_perf"}
	}
	gpus, iterations, warmups := "1", "20", "5"
	if len(p.Launcher) == 0 {
		gpus = "{ranks}"
	}
	if r.observed {
		iterations, warmups = "2", "1"
	}
	number := func(n uint64) string { return strconv.FormatUint(n, 10) }
	flags := []string{"-b", number(r.first), "-e", number(r.last), "-f", number(r.factor), "-g", gpus, "-n", iterations, "-w", warmups, "-c", "1", "-d", p.Datatype}
	if p.Graphs {
		flags = append(flags, "-G", "1")
	}
	return slices.Concat(p.launcher(), program, flags, p.Arguments)
}

// variables force through the plugin alone, so that what is measured is what ships.
func (s *Session) variables(r request, folder string) []launch.Variable {
	plugin := launch.Plugin{Library: s.Library, Profile: r.observed}
	if len(r.rules) > 0 {
		plugin.Config, plugin.Digest = filepath.Join(folder, rulesName), rules.Digest(r.rules)
	}
	if r.observed {
		plugin.Record = filepath.Join(folder, recordName)
	}
	all := append(launch.Inherited(s.Env), plugin.Variables(s.Env)...)
	set := func(name, value string) {
		all = append(slices.DeleteFunc(all, func(v launch.Variable) bool { return v.Name == name }), launch.Variable{Name: name, Value: value})
	}
	if r.alone {
		set(launch.TunerVariable, "none")
	}
	if !r.observed {
		set(launch.ProfilerVariable, "none")
	}
	if s.Env.Get("SU_ALGO") != "" { // which would turn on a recorder
		set("SU_ALGO", "")
	}
	switch {
	case r.job:
	case r.observed: // NCCL before 2.27 has no profiler to say what ran
		set("NCCL_DEBUG", "INFO")
		set("NCCL_DEBUG_SUBSYS", "INIT,TUNING")
		if s.Env.Get("NCCL_DEBUG_FILE") != "" { // which would take the lines away
			set("NCCL_DEBUG_FILE", "")
		}
	default:
		set("NCCL_DEBUG", "WARN")
	}
	if s.Plan.Split != "" && !r.job {
		set("NCCL_TESTS_SPLIT", s.Plan.Split)
	}
	return all
}

// command fills the placeholders in after the template is cut into arguments,
// so a value is never more than one. {env} alone becomes the variables, for a
// launcher that does not pass them on.
func (s *Session) command(r request, folder string) launch.Command {
	template := s.Plan.Job.Command
	if !r.job {
		template = s.Plan.benchmarkCommand(r)
	}
	values := strings.NewReplacer("{nodes}", strconv.Itoa(r.Nodes), "{ranks}", strconv.Itoa(r.Nodes*r.PerNode),
		"{gpus_per_node}", strconv.Itoa(r.PerNode), "{collective}", strings.TrimSuffix(r.collective.Benchmark(), "_perf"))
	variables := s.variables(r, folder)
	var argv []string
	for _, word := range template {
		if word != "{env}" {
			argv = append(argv, values.Replace(word))
			continue
		}
		for _, v := range variables {
			argv = append(argv, v.Name+"="+v.Value)
		}
	}
	return launch.Identify(argv).Wrap(launch.Command{Argv: argv, Env: s.Env}, variables)
}
