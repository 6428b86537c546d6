// Package runner is all that a search knows of a cluster: it asks a Runner to
// run a trial, and gets measurements or a typed failure back.
//
// Package process runs nccl-tests or the user's job, and package runnertest a
// simulated cluster in memory. Journal, Under, Budget, Shaper and Retry wrap any runner.
package runner

import (
	"context"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// A Runner runs trials, one at a time. What goes wrong within a trial is its
// outcome's Failure. An error says that no trial can work, or that ctx ended.
type Runner interface {
	Run(ctx context.Context, trial Trial) (Outcome, error)
}

// Func makes a function a Runner.
type Func func(context.Context, Trial) (Outcome, error)

// Run calls f.
func (f Func) Run(ctx context.Context, trial Trial) (Outcome, error) { return f(ctx, trial) }

// A Trial describes one launch.
type Trial struct {
	Target
	// Variables hold for the whole launch, on every rank.
	Variables nccl.Variables
	// TriesVariables says that they are on trial, so that a failure may be theirs.
	TriesVariables bool
	// LogsSetup fills in Outcome.Setup, and has a job's sends and receives observed too.
	LogsSetup bool
	// Candidates are the settings to force, each for some sizes. They never change
	// within a launch: ranks that switched at different calls would hang.
	Candidates []rules.Rule
	// Steps makes this a launch of the built-in benchmark, which measures them in order. Calls is then
	// unused, and Candidates is the file for the steps that force nothing: it is loaded as a job loads it
	// if no step forces anything.
	Steps []Step
	// Conduct makes this a launch of the built-in benchmark in rounds, which lasts until Conduct returns.
	Conduct Conductor
	// Absent are those of its hosts on which no rank started before. A launcher that can leaves them out.
	Absent []string
	// Separable says that if the trial fails, its caller will try the candidates apart.
	Separable bool
	// NoTuner leaves the plugin out: NCCL loads the tuner that the user had, or none.
	NoTuner bool
	// Observe fills in Outcome.Seen. That disturbs a benchmark's times, and is
	// how a job's calls are timed.
	Observe bool
	// Comparison is the digest of the rules that the trial is one side of a
	// comparison for. Other rules get other launches on both sides, or a resumed
	// tuning would compare today's runs with yesterday's.
	Comparison string
	// Phase is for the user who watches.
	Phase string
	// Folder is for the trial's files. The journal sets it.
	Folder Folder
}

// NoOpRules has one rule that no call meets. A launch with it changes nothing,
// but fails unless every rank reads the rules that it is given.
var NoOpRules = []rules.Rule{{
	Conditions: rules.Conditions{Nodes: rules.All, Ranks: rules.All, PipeOps: rules.Any, RegBuff: rules.Any},
	Setting:    nccl.DefaultSetting,
}}

// ChangesNothing reports whether a failure of the trial can only be the cluster's.
func (t Trial) ChangesNothing() bool {
	return !t.TriesVariables && (len(t.Candidates) == 0 || slices.Equal(t.Candidates, NoOpRules))
}

// FormatRules gives the file that carries some candidates, and the line that each starts on.
func FormatRules(candidates []rules.Rule) (text string, lines []int, err error) {
	name := Folder("").Rules()
	document := rules.NewDocument(name)
	document.Append(candidates)
	text, err = document.Text()
	if err != nil {
		return "", nil, err
	}
	config, err := rules.Read(name, strings.NewReader(text))
	if err != nil {
		return "", nil, err
	}
	for _, r := range config.Rules {
		lines = append(lines, r.Line)
	}
	return text, lines, nil
}

// A Folder holds the files of one launch.
type Folder string

// Rules is the config that the ranks read.
func (f Folder) Rules() string { return filepath.Join(string(f), "rules.toml") }

// Log is what the launch printed.
func (f Folder) Log() string { return filepath.Join(string(f), "output.log") }

// Recording is the folder that the plugin records into.
func (f Folder) Recording() string { return filepath.Join(string(f), "recording") }

// A Failure is how a trial went wrong. The empty one is none.
type Failure string

// The failures.
const (
	Crashed      Failure = "crashed"
	Hung         Failure = "hung"
	WrongResults Failure = "wrong results"
	NoResults    Failure = "no results"
)

// An Outcome is all that is learnt from a trial. Its JSON is the journal's format.
type Outcome struct {
	// Number tells the trial from all others.
	Number  int     `json:"number"`
	Seconds float64 `json:"seconds"`
	Failure Failure `json:"failure_kind,omitempty"`
	// Reason is the failure for people. It completes "the launch...".
	Reason string         `json:"failure,omitempty"`
	Origin measure.Origin `json:"origin"`
	// Hosts counts the machines that a benchmark says it ran on, or is 0.
	Hosts int `json:"hosts,omitempty"`
	// HostNames are theirs, in order, where the built-in benchmark ran.
	HostNames []string              `json:"host_names,omitempty"`
	Timings   []Timing              `json:"timings,omitempty"`
	Seen      []measure.Observation `json:"seen,omitempty"`
	// Measured has the result of each of the trial's steps, as far as it got. If it crashed or hung
	// in a step, that is the next one, and InStep is set. Wrong results are no failure of such a trial.
	Measured []Measured `json:"measured,omitempty"`
	InStep   bool       `json:"in_step,omitempty"`
	// Shape is how NCCL saw the communicator of a trial with steps.
	Shape nccl.Shape `json:"shape,omitzero"`
	// Metric is the job's own figure, or 0.
	Metric float64 `json:"metric,omitempty"`
	Setup  Setup   `json:"setup,omitzero"`

	Folder  Folder `json:"-"`
	LogTail string `json:"-"`
}

// Failed reports whether there is a failure.
func (o *Outcome) Failed() bool { return o.Failure != "" }

// Fail sets the failure.
func (o *Outcome) Fail(failure Failure, reason string) {
	o.Failure = failure
	o.Reason = reason
}

// Explain is the reason of a failure, and where to read more.
func (o *Outcome) Explain() string { return o.Reason + ": see " + o.Folder.Log() }

// A Timing is a row of a benchmark, or a job's typical call.
type Timing struct {
	Place
	Micros    float64 `json:"time_us"`
	Placement string  `json:"placement,omitempty"`
	Datatype  string  `json:"dtype,omitempty"`
	Wrong     int     `json:"wrong,omitempty"`
}

// A Place is one size of one shape.
type Place struct {
	measure.Shape
	Bytes uint64 `json:"bytes"`
}

// PlaceOf is where an observation was made.
func PlaceOf(seen measure.Observation) Place { return Place{seen.Shape, seen.Bytes} }

// Sample labels a timing with the setting that was asked for, and the one that was seen to run.
func (o *Outcome) Sample(t Timing, asked, ran nccl.Setting) measure.Sample {
	sample := measure.Sample{
		Shape: t.Shape, Bytes: t.Bytes, Setting: asked, Ran: ran, Run: fmt.Sprint("launch ", o.Number),
		Placement: t.Placement, Datatype: t.Datatype, Wrong: t.Wrong, Origin: o.Origin,
	}
	sample.SetTime(t.Micros)
	return sample
}

// LogTimes has the mean logarithm of the times at each place.
func (o *Outcome) LogTimes() map[Place]float64 {
	means := map[Place]float64{}
	counts := map[Place]float64{}
	for _, t := range o.Timings {
		means[t.Place] += math.Log(t.Micros)
		counts[t.Place]++
	}
	for place, count := range counts {
		means[place] /= count
	}
	return means
}

// WrongWithin reports whether results were wrong at any of some sizes.
func (o *Outcome) WrongWithin(sizes rules.Range) bool {
	return slices.ContainsFunc(o.Timings, func(t Timing) bool { return t.Wrong > 0 && sizes.Contains(t.Bytes) })
}
