package plan

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/kballard/go-shellquote"
)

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
	setWorkload := func(paths []string) error {
		p.Workload = paths
		return nil
	}
	setDatatype := func(values []string) error {
		p.DatatypeGiven = true
		return single(&p.Datatype, asIs)(values)
	}
	setMinGain := func(values []string) error {
		p.MinGainText = strings.Join(values, "")
		return single(&p.MinGain, ParseGain)(values)
	}
	return []Key{
		{"launcher", "command", "mpirun, srun, or a command with {nodes}, {ranks} and {gpus_per_node}",
			words(&p.Launcher)},
		{"benchmark", "path", "the folder of the nccl-tests binaries, or a command with {collective}",
			words(&p.Benchmark)},
		{"arguments", "words", "more arguments for nccl-tests", words(&p.Arguments)},
		{"nccl", "path", "the libnccl.so.2 for the built-in benchmark (default: that of the python3 on PATH)",
			single(&p.NCCL, asIs)},
		{"shapes", "list", "nodes x GPUs on each, such as 1x8,2x8", list(&p.Shapes, parseHosts)},
		{"collectives", "list",
			"what to tune (default: the workload's, or allreduce); with --variables also alltoall and sendrecv",
			list(&p.Collectives, parseCollective)},
		{"sizes", "range", "the sizes to tune (default: the workload's, or 1KiB-1GiB)",
			single(&p.Sizes, parseSizes)},
		{"factor", "int", "between sizes (default 2)", single(&p.Factor, between(2, 1024))},
		{"refine", "bool", "also measure between the sizes where the winner changes (default true)",
			single(&p.Refine, strconv.ParseBool)},
		{"workload", "paths", "a recording, log or trace that says which sizes matter; may be repeated", setWorkload},
		{"variables", "bool", "also search NCCL's variables, which reach all-to-all and pipelines too",
			single(&p.Variables, strconv.ParseBool)},
		{"vary", "values", "search a variable of your own, such as NAME=a,b,unset; may be repeated", p.setVary},
		{"datatype", "name", "such as bfloat16, as nccl-tests' -d (default: the workload's, or float)", setDatatype},
		{"graphs", "bool", "capture the collectives in CUDA graphs", single(&p.Graphs, strconv.ParseBool)},
		{"split", "text", "NCCL_TESTS_SPLIT, for several groups at the same time", single(&p.Split, asIs)},
		{"min_gain", "percent", "the least share of the default's time that a rule must save (default 2%)", setMinGain},
		{"budget", "limit", "a time such as 45m, or a number of launches", single(&p.Budget, parseBudget)},
		{"timeout", "time", "for one launch (default 10m)", single(&p.Timeout, parseDuration)},
		{"job.command", "command", "a short run of your job, with its launcher; or give it after --",
			words(&p.Job.Command)},
		{"job.metric", "pattern",
			"compare the job by wall, or by the number that a pattern's group finds in its output",
			single(&p.Job.Metric, parseMetric)},
		{"job.higher_is_better", "bool", "the metric is a rate rather than a time",
			single(&p.Job.HigherIsBetter, strconv.ParseBool)},
		{"job.runs", "int", "runs of the job with the rules, and without (default 4)",
			single(&p.Job.Runs, between(2, 1000))},
		{"job.sweep", "bool", "tune on the job itself, with no nccl-tests", single(&p.Job.Sweep, strconv.ParseBool)},
	}
}

func single[T any](target *T, parse func(string) (T, error)) func([]string) error {
	return func(values []string) (err error) {
		if len(values) != 1 {
			return fmt.Errorf("it takes one value, and has %d", len(values))
		}
		*target, err = parse(values[0])
		return err
	}
}

func list[T comparable](target *[]T, parse func(string) (T, error)) func([]string) error {
	return func(values []string) error {
		*target = nil
		for _, item := range strings.FieldsFunc(strings.Join(values, ","), func(r rune) bool { return r == ',' }) {
			v, err := parse(strings.TrimSpace(item))
			if err != nil {
				return err
			}
			if !slices.Contains(*target, v) {
				*target = append(*target, v)
			}
		}
		return nil
	}
}

// words takes a command as a list of arguments, or as one string that is cut
// as a shell would cut it. No shell ever runs it.
func words(target *[]string) func([]string) error {
	return func(values []string) (err error) {
		*target = values
		if len(values) != 1 {
			return nil
		}
		if _, err := os.Stat(values[0]); err == nil { // a path, spaces and all
			return nil
		}
		*target, err = shellquote.Split(strings.ReplaceAll(values[0], "\u00a0", " ")) // as pasted from a web page
		return err
	}
}
