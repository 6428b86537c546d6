package tuning

import (
	"cmp"
	"crypto/sha256"
	_ "embed"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// Template is the commented plan that `tune init` writes.
//
//go:embed plan.toml
var Template string

// A Plan says what to tune, and how to launch it. Start from NewPlan.
type Plan struct {
	Launcher, Benchmark, Arguments []string

	Shapes      []Placement
	Collectives []nccl.Collective
	Sizes       rules.Range // zero if it is to be learnt
	Factor      int
	Refine      bool
	Workload    []string

	Datatype string
	Graphs   bool
	Split    string

	MinGain float64
	Budget  Budget
	Timeout time.Duration

	Job Job
}

// A Placement is how many nodes to launch on, and how many GPUs of each.
type Placement struct{ Nodes, PerNode int }

func (p Placement) String() string { return fmt.Sprintf("%dx%d", p.Nodes, p.PerNode) }

// A Budget has 0 for what is not limited.
type Budget struct {
	Launches int
	Time     time.Duration
}

// A Job is a short run of the user's own program.
type Job struct {
	Command []string
	// Metric is empty, "wall", or a pattern whose first group is a number.
	Metric         string
	HigherIsBetter bool
	Runs           int
	Sweep          bool
}

const wallTime = "wall"

// NewPlan has the defaults.
func NewPlan() Plan {
	return Plan{Factor: 2, Refine: true, Datatype: "float", MinGain: optimize.Defaults().MinGain, Timeout: 10 * time.Minute, Job: Job{Runs: 4}}
}

// A Key is a setting of the plan, in the file and on the command line.
type Key struct {
	Name, Kind, Help string
	// Set takes the items of a list, or one value.
	Set func(values []string) error
}

// Flag is the key's name on the command line.
func (k Key) Flag() string {
	if k.Name == "job.command" {
		return "job"
	}
	return strings.NewReplacer(".", "-", "_", "-").Replace(k.Name)
}

// Keys lists them, bound to this plan.
func (p *Plan) Keys() []Key {
	return []Key{
		{"launcher", "command", "mpirun, srun, or a command with {nodes}, {ranks} and {gpus_per_node}", words(&p.Launcher)},
		{"benchmark", "path", "the folder of the nccl-tests binaries, or a command with {collective}", words(&p.Benchmark)},
		{"arguments", "words", "more arguments for nccl-tests", words(&p.Arguments)},
		{"shapes", "list", "nodes x GPUs on each, such as 1x8,2x8", list(&p.Shapes, parsePlacement)},
		{"collectives", "list", "what to tune (default: the workload's, or allreduce)", list(&p.Collectives, parseTunable)},
		{"sizes", "range", "the sizes to tune (default: the workload's, or 1KiB-1GiB)", single(&p.Sizes, parseSizes)},
		{"factor", "int", "between sizes (default 2)", single(&p.Factor, between(2, 1024))},
		{"refine", "bool", "also measure between the sizes where the winner changes (default true)", single(&p.Refine, strconv.ParseBool)},
		{"workload", "paths", "a recording, log or trace that says which sizes matter; may be repeated", func(paths []string) error { p.Workload = paths; return nil }},
		{"datatype", "name", "nccl-tests' -d (default float)", single(&p.Datatype, asIs)},
		{"graphs", "bool", "capture the collectives in CUDA graphs", single(&p.Graphs, strconv.ParseBool)},
		{"split", "text", "NCCL_TESTS_SPLIT, for several groups at the same time", single(&p.Split, asIs)},
		{"min_gain", "percent", "the least share of the default's time that a rule must save (default 2%)", single(&p.MinGain, optimize.ParseGain)},
		{"budget", "limit", "a time such as 45m, or a number of launches", single(&p.Budget, parseBudget)},
		{"timeout", "time", "for one launch (default 10m)", single(&p.Timeout, parseDuration)},
		{"job.command", "command", "a short run of your job, with its launcher; or give it after --", words(&p.Job.Command)},
		{"job.metric", "pattern", "compare the job by wall, or by the number that a pattern's group finds in its output", single(&p.Job.Metric, parseMetric)},
		{"job.higher_is_better", "bool", "the metric is a rate rather than a time", single(&p.Job.HigherIsBetter, strconv.ParseBool)},
		{"job.runs", "int", "runs of the job with the rules, and without (default 4)", single(&p.Job.Runs, between(2, 1000))},
		{"job.sweep", "bool", "tune on the job itself, with no nccl-tests", single(&p.Job.Sweep, strconv.ParseBool)},
	}
}

func asIs(s string) (string, error) { return s, nil }

func between(least, most int) func(string) (int, error) {
	return func(s string) (int, error) {
		n, err := strconv.Atoi(strings.TrimSpace(s))
		if err != nil || n < least || n > most {
			return 0, fmt.Errorf("%s is not a whole number from %d to %d", diag.Quote(s), least, most)
		}
		return n, nil
	}
}

func parsePlacement(s string) (p Placement, err error) {
	nodes, perNode, _ := strings.Cut(strings.NewReplacer("X", "x", "×", "x").Replace(s), "x")
	var nodesErr error
	p.Nodes, nodesErr = between(1, 1<<16)(nodes)
	if p.PerNode, err = between(1, 1<<10)(perNode); err != nil || nodesErr != nil || p.Nodes*p.PerNode < 2 {
		return p, fmt.Errorf("%s is not a shape of two GPUs or more, such as 2x8 for 2 nodes of 8", diag.Quote(s))
	}
	return p, nil
}

func parseTunable(s string) (nccl.Collective, error) {
	c, err := nccl.ParseCollective(s)
	if err == nil && !c.Tunable() {
		err = fmt.Errorf("NCCL never asks a tuner about %s", c)
	}
	return c, err
}

func parseSizes(s string) (rules.Range, error) {
	if !strings.Contains(s, "-") {
		s += "-" + s
	}
	all, err := optimize.ParseRanges(s)
	if err != nil {
		return rules.Range{}, err
	}
	if len(all) != 1 || all[0].Min == 0 || all[0].Max > 1<<40 {
		return rules.Range{}, fmt.Errorf("%s is not one range above 0 and up to 1TiB, such as 1KiB-1GiB", diag.Quote(s))
	}
	return all[0], nil
}

func parseDuration(s string) (time.Duration, error) {
	d, err := time.ParseDuration(strings.ReplaceAll(strings.Replace(s, "min", "m", 1), " ", ""))
	if err != nil || d <= 0 {
		return 0, fmt.Errorf("%s is not a time such as 90s, 45m or 2h", diag.Quote(s))
	}
	return d, nil
}

func parseBudget(s string) (b Budget, err error) {
	if b.Launches, err = between(1, 1_000_000)(strings.TrimSuffix(s, "launches")); err == nil {
		return b, nil
	}
	if b.Time, err = parseDuration(s); err != nil {
		err = fmt.Errorf("%w, or a number of launches", err)
	}
	return b, err
}

func parseMetric(s string) (string, error) {
	pattern, err := regexp.Compile(s)
	if err == nil && s != wallTime && pattern.NumSubexp() == 0 {
		err = fmt.Errorf("%s is neither wall nor a pattern with a group, such as 'step time: ([0-9.]+)'", diag.Quote(s))
	}
	return s, err
}

// Check finds what a plan lacks. A caller that knows the shapes says so.
func (p *Plan) Check(shapesKnown bool) error {
	learns := len(p.Workload) > 0 || len(p.Job.Command) > 0
	switch {
	case len(p.Job.Command) == 0 && (p.Job.Sweep || p.Job.Metric != ""):
		return errors.New("there is no job to run; give job.command, or the command after --")
	case p.Job.Sweep:
	case len(p.Benchmark) == 0:
		return errors.New("there is no benchmark; name the folder of the nccl-tests binaries with --benchmark, tune on your job with --job-sweep, or start a plan with `nccltune tune init`")
	case len(p.Shapes) == 0 && !learns && !shapesKnown:
		return errors.New("there is no shape to tune; give --shapes, such as 1x8 for one node of 8 GPUs")
	}
	return nil
}

// overridden are NCCL's variables that every launch sets for itself, or that do not bear on speed.
var overridden = regexp.MustCompile(`^NCCL_(DEBUG|TUNER|PROFILER)`)

// digest covers what would make earlier measurements mean something else. The
// rest of a plan only decides which to take, or bears on the job's launches alone.
func (p *Plan) digest(env []string) string {
	settings := slices.DeleteFunc(slices.Sorted(slices.Values(env)), func(v string) bool { return !strings.HasPrefix(v, "NCCL_") || overridden.MatchString(v) })
	return fingerprint(fmt.Sprintf("%q %q %q %q %t %q %q", p.Launcher, p.Benchmark, p.Arguments, p.Datatype, p.Graphs, p.Split, settings))
}

// digest tells a job's launches from another's. Those that the profiler times do not use the metric.
func (j Job) digest(observed bool) string {
	if observed {
		j.Metric = ""
	}
	return fingerprint(fmt.Sprintf("%q %q", j.Command, j.Metric))
}

func fingerprint(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}

// scope is the rest of what is to be measured, for a note that it has changed.
func (p *Plan) scope() string {
	return fmt.Sprint(p.Shapes, p.Collectives, cmp.Or(p.Sizes, defaultSizes), p.Factor, p.Refine, p.Workload, p.MinGain, p.Job.Sweep, p.Job.digest(false))
}
