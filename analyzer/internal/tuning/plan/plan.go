// Package plan says what to tune and how to launch it, in a file or in flags.
package plan

import (
	"cmp"
	"crypto/sha256"
	_ "embed"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/format/benchfile"
	"github.com/nccltune/nccltune/internal/format/nccltests"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// Template is the commented plan that `tune init` writes.
//
//go:embed plan.toml
var Template string

// A Plan has a field for each of its Keys. Start from New.
type Plan struct {
	Launcher, Benchmark, Arguments []string
	// NCCL is the library for the built-in benchmark, or empty for the job's own.
	NCCL string

	Shapes      []runner.Hosts
	Collectives []nccl.Collective
	Sizes       rules.Range // zero if it is to be learnt
	Factor      int
	Refine      bool
	Workload    []string

	// Variables searches the catalogue's variables. Vary has the states to try of each of the user's own.
	Variables bool
	Vary      [][]nccl.Variable

	Datatype string
	// DatatypeGiven says that it is the user's choice, which a workload's does not replace.
	DatatypeGiven bool
	Graphs        bool
	Split         string

	MinGain float64
	// MinGainText is as the user wrote it.
	MinGainText string
	Budget      runner.Limit
	Timeout     time.Duration

	Job Job
}

// A Job is a short run of the user's own program.
type Job struct {
	Command []string
	// Metric is empty, WallTime, or a pattern whose first group is a number.
	Metric         string
	HigherIsBetter bool
	Runs           int
	Sweep          bool
}

// WallTime is the metric that times the whole job.
const WallTime = "wall"

// New has the defaults.
func New() Plan {
	return Plan{Factor: 2, Refine: true, Datatype: "float", MinGain: 0.02, Timeout: 10 * time.Minute, Job: Job{Runs: 4}}
}

var shapePlaceholder = regexp.MustCompile(`\{(nodes|ranks|gpus_per_node)\}`)

// Check finds what a plan lacks. A caller that knows the shapes says so.
func (p *Plan) Check(shapesKnown bool) error {
	learns := len(p.Workload) > 0 || len(p.Job.Command) > 0
	untunable := slices.IndexFunc(p.Collectives, func(c nccl.Collective) bool { return !c.Tunable() })
	switch {
	case len(p.Job.Command) == 0 && (p.Job.Sweep || p.Job.Metric != ""):
		return errors.New("there is no job to run; give job.command, or the command after --")
	case len(p.Shapes) == 0 && p.RunsJob() && slices.ContainsFunc(p.Job.Command, shapePlaceholder.MatchString):
		placeholder := shapePlaceholder.FindString(strings.Join(p.Job.Command, " "))
		return errors.New("the job's command has " + placeholder + ", and there is no shape to fill it from; " +
			"give --shapes, such as 2x8 for two nodes of 8 GPUs")
	case p.Job.Sweep:
	case untunable >= 0 && !p.SearchesVariables() && !shapesKnown:
		return fmt.Errorf("NCCL never asks a tuner about %s, so only variables can tune it; add --variables",
			p.Collectives[untunable])
	case p.IsBuiltIn() && len(p.Arguments) > 0:
		return errors.New("the arguments are for nccl-tests; name its folder with --benchmark, or leave them out")
	case len(p.Shapes) == 0 && !learns && !shapesKnown:
		return errors.New("there is no shape to tune; give --shapes, such as 1x8 for one node of 8 GPUs")
	}
	return nil
}

// SearchesVariables reports whether the plan asks for a search of any variable.
func (p *Plan) SearchesVariables() bool { return p.Variables || len(p.Vary) > 0 }

// IsBuiltIn reports whether the plan tunes with the built-in benchmark.
func (p *Plan) IsBuiltIn() bool { return len(p.Benchmark) == 0 && !p.Job.Sweep }

// LearnsFromJob reports whether a run of the job must be recorded to find what to tune.
func (p *Plan) LearnsFromJob() bool {
	return !p.Job.Sweep && len(p.Workload) == 0 && len(p.Job.Command) > 0
}

// RunsJob reports whether the job is launched at all.
func (p *Plan) RunsJob() bool { return p.Job.Sweep || p.LearnsFromJob() || p.Job.Metric != "" }

// BenchmarkDatatype is the datatype as nccl-tests spells it, which takes any other name for float.
// An unknown name stays, for a benchmark that has more types.
func (p *Plan) BenchmarkDatatype() string {
	if datatype, err := benchfile.ParseDatatype(p.Datatype); err == nil {
		return datatype.String()
	}
	return p.Datatype
}

// JobTarget is the job, on the first shape if there is one.
func (p *Plan) JobTarget() runner.Target {
	target := runner.Target{Calls: runner.Calls{Job: true}}
	if len(p.Shapes) > 0 {
		target.Hosts = p.Shapes[0]
	}
	return target
}

// Target is the benchmark of a collective over the plan's sizes.
func (p *Plan) Target(hosts runner.Hosts, c nccl.Collective) runner.Target {
	sizes := p.sizes()
	calls := runner.Calls{Collective: c, First: sizes.Min, Last: sizes.Max, Factor: uint64(p.Factor)}
	return runner.Target{Hosts: hosts, Calls: calls}
}

func (p *Plan) sizes() rules.Range { return cmp.Or(p.Sizes, rules.Range{Min: 1 << 10, Max: 1 << 30}) }

// LeastSize is the least that nccl-tests does not round down to no call at all.
func (p *Plan) LeastSize(t runner.Target) uint64 {
	ranks := t.Hosts.Ranks()
	if p.Split != "" { // into groups of unknown size
		ranks = 2
	}
	if t.Collective == nccl.AllToAll {
		return 16 * uint64(ranks)
	}
	if shares := t.Collective.TunerBytes(1, ranks); shares > 1 {
		return 16 * shares
	}
	return nccltests.TypeSize(p.BenchmarkDatatype())
}

// overridden are NCCL's variables that every launch sets for itself, or that do not bear on speed.
var overridden = regexp.MustCompile(`^NCCL_(DEBUG|TUNER|PROFILER)`)

// Variables picks NCCL's that bear on speed from an environment, in order of name.
func Variables(env []string) []string {
	irrelevant := func(v string) bool { return !strings.HasPrefix(v, "NCCL_") || overridden.MatchString(v) }
	return slices.DeleteFunc(slices.Sorted(slices.Values(env)), irrelevant)
}

// Identity is stored in journals, so its recipe must not change.
func (p *Plan) Identity(env []string) runner.Identity {
	variables := Variables(env)
	job := fingerprint(fmt.Sprintf("%q %q", p.Job.Command, p.Job.Metric))
	respelt := p.BenchmarkDatatype()
	if len(p.Benchmark) == 0 || respelt == p.Datatype || respelt == "float" {
		respelt = ""
	}
	return runner.Identity{
		Datatype: respelt,
		Setup: fingerprint(fmt.Sprintf("%q %q %q %q %t %q %q",
			p.Launcher, p.Benchmark, p.Arguments, p.Datatype, p.Graphs, p.Split, variables)),
		Scope: fmt.Sprint(p.Shapes, p.Collectives, p.sizes(), p.Factor, p.Refine, p.Workload, p.MinGain,
			p.Job.Sweep, job),
		Job: job,
		// The profiler times these launches, so the metric does not count.
		ObservedJob: fingerprint(fmt.Sprintf("%q %q", p.Job.Command, "")),
	}
}

func fingerprint(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}
