// Package job starts a user's command with the plugin set up, once it has
// checked all that would otherwise fail later.
package job

import (
	"cmp"
	"errors"
	"os"
	"os/exec"
	"slices"
	"syscall"

	"github.com/nccltune/nccltune/analyzer/internal/input"
	"github.com/nccltune/nccltune/analyzer/internal/job/doctor"
	"github.com/nccltune/nccltune/analyzer/internal/job/launch"
	"github.com/nccltune/nccltune/analyzer/internal/output"
	"github.com/nccltune/nccltune/analyzer/internal/workload"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/calllog"
	"github.com/nccltune/nccltune/internal/rules"
)

// A Job is ready to start.
type Job struct {
	launch.Setup
	Command launch.Command

	config *rules.Config
	dumps  dumpFolder
}

// Prepare checks the library, the rules and the variables, and writes nothing.
// With an error, the job has only its notes and warnings.
func Prepare(request launch.Request, c launch.Command) (j Job, err error) {
	if j.Setup, err = request.Resolve(c); err != nil {
		return j, err
	}
	if err := doctor.Loadable(j.Library); err != nil {
		return j, err
	}
	if err := j.loadRules(c.Env); err != nil {
		return j, err
	}
	if j.Config != "" && cmp.Or(request.Config, c.Env.Get(launch.ConfigVariable)) == "" {
		j.Notes = append(j.Notes, "using the rules in "+rules.DefaultPath+", since this folder has that file")
	}
	j.UseRules(j.config, c)
	if err := j.findBaseline(request.Baseline, c); err != nil {
		return j, err
	}
	j.Command = j.Apply(c)
	warnings, err := doctor.Preflight(j.Command, j.config)
	j.Warnings = append(j.Warnings, warnings...)
	if old, _ := calllog.Find(j.Record); len(old.Calls) > 0 {
		j.Notes = append(j.Notes,
			j.Record+" holds earlier recordings, which `nccltune workload` will add to this run's")
	}
	return j, err
}

// findBaseline refuses another than the one whose digest the user gave to all nodes.
func (j *Job) findBaseline(choice string, c launch.Command) error {
	found, err := doctor.FindBaseline(choice, c, "")
	if err != nil {
		return err
	}
	found.AddTo(&j.Setup)
	_, given := rules.SplitDigest(c.Env.Get(launch.DigestVariable))
	if given == "" || given == found.Digest {
		return nil
	}
	cause := launch.DigestVariable + " is for a baseline tuner with digest " + diag.Quote(given) +
		", but this node's is " + cmp.Or(found.Digest, "none")
	return diag.Problem{File: found.Path, Cause: cause, Cure: "give this node the same tuner, or unset that"}
}

// loadRules refuses a line that cannot be read. A rule that merely never applies does no harm.
func (j *Job) loadRules(env launch.Environment) (err error) {
	if j.Config == "" {
		j.config = &rules.Config{}
		if j.Record == "" && env.Get("SU_ALGO") == "" {
			const cause = "there are no rules and nothing is recorded, so the plugin will do nothing"
			j.Warnings = append(j.Warnings, diag.Problem{Cause: cause, Cure: "give --config or --record"})
		}
		return nil
	}
	if j.config, err = rules.Load(j.Config); err != nil {
		return err
	}
	const most = 10
	const rest = "which `nccltune check` lists"
	var warnings []diag.Problem
	for _, f := range j.config.Review() {
		if f.Kind != rules.BadLine {
			warnings = append(warnings, f.Problem)
		}
	}
	j.Warnings = append(j.Warnings, diag.Limit(warnings, most, rest)...)
	for _, fault := range diag.Limit(j.config.Faults, most, rest) {
		err = errors.Join(err, fault)
	}
	if given := env.Get(launch.DigestVariable); rules.DigestsDiffer(given, j.config.Digest()) {
		cause := "its digest is " + j.config.Digest() + ", but " + launch.DigestVariable + " is " + diag.Quote(given)
		const cure = "give this node the same rules, or unset that"
		err = errors.Join(err, diag.Problem{File: j.Config, Cause: cause, Cure: cure})
	}
	return err
}

// Exec replaces this process with the command. It returns only if it cannot.
func (j *Job) Exec() error {
	argv := j.Command.Argv
	program, err := exec.LookPath(argv[0])
	if err != nil && !errors.Is(err, exec.ErrDot) {
		return diag.At(argv[0], 0, errors.Unwrap(err))
	}
	if j.Record != "" {
		if err := j.prepareRecording(); err != nil {
			return err
		}
	}
	if err := j.dumps.prepare(); err != nil {
		return err
	}
	err = syscall.Exec(program, argv, j.Command.Env)
	if errors.Is(err, syscall.ENOEXEC) { // a script with no first line, as a shell would run it
		err = syscall.Exec("/bin/sh", slices.Concat([]string{"sh", program}, argv[1:]), j.Command.Env)
	}
	return diag.At(program, 0, err)
}

// prepareRecording fails now rather than after the job, and leaves a copy of
// the rules for `workload` to account for.
func (j *Job) prepareRecording() error {
	if err := os.MkdirAll(j.Record, 0o777); err != nil {
		return diag.At(j.Record, 0, err)
	}
	if err := doctor.Writable(j.Record); err != nil {
		return err
	}
	copyPath := workload.RulesCopy(j.Record, j.Digest)
	if len(j.config.Rules)+len(j.config.Variables) == 0 || input.Identify(copyPath) == input.Identify(j.Config) {
		return nil
	}
	text, err := os.ReadFile(j.Config)
	if err != nil {
		return diag.At(j.Config, 0, err)
	}
	return output.NewWriter(j.Config, j.Library).WriteText(copyPath, string(text))
}
