package process

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/format/benchfile"
	"github.com/nccltune/nccltune/internal/format/nccltests"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// BuiltIn has the paths that the built-in benchmark needs.
type BuiltIn struct{ Program, Switcher, NCCL string }

// longestFirstCall allows for NCCL connecting a new algorithm on a large cluster.
const longestFirstCall = time.Minute

func (r *Runner) stepTimeout() time.Duration { return min(r.Plan.Timeout, longestFirstCall) }

// timeout is only a backstop for the built-in benchmark, whose ranks watch each step themselves.
func (r *Runner) timeout(trial runner.Trial) time.Duration {
	return r.Plan.Timeout + time.Duration(len(trial.Steps))*r.stepTimeout()
}

// switches reports whether a trial needs the benchmark's own tuner, to force or to see what runs.
// Any other launch loads its tuner exactly as a job does.
func switches(trial runner.Trial) bool {
	return !trial.NoTuner && slices.ContainsFunc(trial.Steps, func(s runner.Step) bool {
		return s.Setting != nccl.DefaultSetting || s.Baseline || s.Calls == 0
	})
}

func inFolder(trial runner.Trial, name string) string {
	return filepath.Join(string(trial.Folder), name)
}

// writeScript also writes a rules file for each setting that the steps force.
func (r *Runner) writeScript(trial runner.Trial) (err error) {
	script := benchfile.Script{
		Ranks: trial.Hosts.Ranks(), Spawn: len(r.Plan.Launcher) == 0, Graphs: r.Plan.Graphs,
		StartTimeout: r.Plan.Timeout, StepTimeout: r.stepTimeout(),
		NCCL:       r.BuiltIn.NCCL,
		Candidates: []nccl.Setting{benchfile.GivenRules: nccl.DefaultSetting, benchfile.NoRules: nccl.DefaultSetting},
	}
	if switches(trial) {
		script.Plugin = r.Library
		script.Switcher = r.BuiltIn.Switcher
	}
	script.Groups, err = benchfile.Groups(r.Plan.Split, script.Ranks)
	if err != nil {
		return err
	}
	forced := map[int][]rules.Rule{}
	for _, step := range trial.Steps {
		datatype, err := benchfile.ParseDatatype(cmp.Or(step.Datatype, r.Plan.Datatype))
		if err != nil {
			return err
		}
		candidate := candidateOf(&script, step)
		script.Steps = append(script.Steps, benchfile.Step{
			Collective: step.Collective, Bytes: step.Bytes, Datatype: datatype, Candidate: candidate,
			Calls: step.Calls, InPlace: step.InPlace, Check: step.Check,
		})
		rule := everywhere(step)
		if candidate > benchfile.NoRules && !slices.Contains(forced[candidate], rule) {
			forced[candidate] = append(forced[candidate], rule)
		}
	}
	for candidate, list := range forced {
		if err := writeRules(inFolder(trial, benchfile.CandidateName(candidate)), list); err != nil {
			return err
		}
	}
	return os.WriteFile(inFolder(trial, benchfile.ScriptName), []byte(script.Text()), 0o666)
}

func candidateOf(script *benchfile.Script, step runner.Step) int {
	if step.Setting == nccl.DefaultSetting {
		if step.Baseline {
			return benchfile.NoRules
		}
		return benchfile.GivenRules
	}
	if !slices.Contains(script.Candidates, step.Setting) {
		script.Candidates = append(script.Candidates, step.Setting)
	}
	return slices.Index(script.Candidates, step.Setting)
}

// everywhere is the rule that forces a step's setting on every call of its collective.
func everywhere(step runner.Step) rules.Rule {
	rule := runner.NoOpRules[0]
	rule.Collective = step.Collective
	rule.Bytes = rules.All
	rule.Setting = step.Setting
	return rule
}

// ReadResults reads what the built-in benchmark left in a folder, which may be nothing.
func ReadResults(folder runner.Folder) (benchfile.Results, error) {
	path := filepath.Join(string(folder), benchfile.ResultsName)
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return benchfile.Results{}, err
	}
	return benchfile.ParseResults(path, string(text))
}

// readSteps keeps every measurement that was made before a failure.
func (r *Runner) readSteps(trial runner.Trial, outcome *runner.Outcome) error {
	results, err := ReadResults(trial.Folder)
	if err != nil {
		return err
	}
	hosts := map[string]bool{}
	for _, rank := range results.Ranks {
		hosts[rank.Host] = true
		simulated := strings.HasPrefix(rank.GPU, nccltests.SimulatedGPU)
		outcome.Origin = measure.Origin{Hardware: rank.GPU, NCCLVersion: results.NCCLVersion, Simulated: simulated}
	}
	outcome.Hosts = len(hosts)
	outcome.HostNames = slices.Sorted(maps.Keys(hosts))
	outcome.Shape = results.Shape
	for _, step := range results.Steps {
		outcome.Measured = append(outcome.Measured, runner.Measured{
			Micros: step.Micros, Ran: step.Ran, Applied: step.Applied, Offered: step.Offered,
			TooLarge: step.TooLarge, Wrong: step.Wrong,
		})
	}
	if len(outcome.Measured) == len(trial.Steps) {
		outcome.Fail("", "") // whatever came after the last step cost nothing
		return nil
	}
	outcome.InStep = results.NCCLVersion != ""
	_, notHung := os.Stat(inFolder(trial, benchfile.HungName))
	switch {
	case notHung == nil && outcome.InStep:
		outcome.Fail(runner.Hung, "made no progress for "+r.stepTimeout().String())
	case notHung == nil:
		outcome.Fail(runner.Hung, "did not bring all its ranks together in "+r.Plan.Timeout.String())
	case !outcome.Failed():
		outcome.Fail(runner.NoResults, "ended without all its results")
	}
	return nil
}
