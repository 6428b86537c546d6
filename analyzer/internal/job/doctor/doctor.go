// Package doctor finds what would make a job run untuned without a word, or
// abort: NCCL only mentions a plugin that fails to load at INFO, and carries on.
// It looks at a node as NCCL would, and then really loads the library.
package doctor

import (
	"cmp"
	"fmt"
	"os"

	"github.com/nccltune/nccltune/analyzer/internal/job/launch"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// Level is how a Check came out.
type Level string

// Only a Problem fails the examination.
const (
	OK      Level = "ok"
	Note    Level = "note"
	Problem Level = "problem"
)

// A Check is one thing that was looked at.
type Check struct {
	Level Level  `json:"level"`
	Topic string `json:"topic"`
	Text  string `json:"text"`
	Cure  string `json:"cure,omitempty"`
}

func (c Check) String() string { return diag.Problem{Cause: c.Text, Cure: c.Cure}.Error() }

// A Node is the examination of one process's surroundings. Its JSON is what it
// sends to the doctor that launched it, which may be of another release.
type Node struct {
	Host string `json:"host"`
	// Rank and Ranks are the launcher's; Ranks is 0 if none says.
	Rank          int     `json:"rank"`
	Ranks         int     `json:"ranks"`
	Library       string  `json:"library"`
	LibraryDigest string  `json:"library_digest"`
	ConfigDigest  string  `json:"config_digest"`
	NCCL          string  `json:"nccl"`
	Overrides     string  `json:"overrides"`
	Checks        []Check `json:"checks"`
	// Baseline is the tuner that decides where no rule fires, if there is one.
	Baseline       string `json:"baseline,omitempty"`
	BaselineDigest string `json:"baseline_digest,omitempty"`
	// Variables are NCCL's, its network plugins' and the rules'. They are nil from an older release.
	Variables map[string]string `json:"variables"`
}

// CountProblems counts the checks that failed.
func CountProblems(checks []Check) (n int) {
	for _, c := range checks {
		if c.Level == Problem {
			n++
		}
	}
	return n
}

// A Report is the examination of one process, or of all that a launcher started.
type Report struct {
	Checks []Check
	Nodes  []Node
	// OneOfMany gives the digests of a process that the user launched on every
	// rank, and that cannot see the others.
	OneOfMany *Check
}

// Healthy reports whether no check failed.
func (r Report) Healthy() bool { return CountProblems(r.Checks) == 0 }

type examination struct {
	Node
	env launch.Environment
}

func (e *examination) add(level Level, topic, text string) *Check {
	e.Checks = append(e.Checks, Check{Level: level, Topic: topic, Text: text})
	return &e.Checks[len(e.Checks)-1]
}

func (e *examination) ok(topic, format string, args ...any) {
	e.add(OK, topic, fmt.Sprintf(format, args...))
}

func (e *examination) note(topic, format string, args ...any) *Check {
	return e.add(Note, topic, fmt.Sprintf(format, args...))
}

func (e *examination) problem(topic, format string, args ...any) *Check {
	return e.add(Problem, topic, fmt.Sprintf(format, args...))
}

func (c *Check) cure(text string) { c.Cure = text }

// Examine runs every check on this node. It takes the environment as it is, but
// for what the request names. givenNCCL is the job's libnccl or its version, or
// empty if it is to be searched for.
func Examine(request launch.Request, env launch.Environment, givenNCCL string) Report {
	usersEnv := env
	library, _ := request.FindLibrary() // its absence is a finding
	if request.Library != "" || request.ByPath {
		env = env.With(launch.Plugin{Library: library, ByPath: request.ByPath}.LibraryVariables(env)...)
	}
	if request.Config != "" {
		env = env.With(launch.Variable{Name: launch.ConfigVariable, Value: request.Config})
	}
	if request.Record != "" {
		env = env.With(launch.Variable{Name: launch.RecordVariable, Value: request.Record})
	}

	e := &examination{env: env.WithConfFiles()}
	e.Host, _ = os.Hostname() // only a label
	process, _ := nccl.LaunchedProcess(e.env.Get)
	e.Rank = process.Rank
	e.Ranks = process.Count
	releases := e.checkNCCL(givenNCCL)
	config := e.checkConfig(releases)
	e.checkBaseline(request.Baseline, usersEnv, givenNCCL)
	if config != nil {
		e.checkVariables(config, usersEnv.WithConfFiles().Get(launch.ConfigVariable) != "")
	}
	e.noteVariables(config)
	e.checkOverrides(config)
	e.checkRecording(releases)
	starts := e.checkMemoryLimit()
	e.checkLimits()
	if names := e.checkLibraryFile(library); names != nil && starts {
		e.checkLoading(names, releases, config)
	}
	e.checkLibraryDigest(library)

	report := Report{Checks: e.Checks, Nodes: []Node{e.Node}}
	if e.Ranks > 1 {
		report.OneOfMany = e.note("nodes", "library %s, rules %s", cmp.Or(e.LibraryDigest, "none"),
			rules.JoinDigests(e.ConfigDigest, e.BaselineDigest))
		if env.Get(launch.LibraryDigestVariable) == "" {
			report.OneOfMany.cure("`nccltune doctor -- LAUNCHER` compares these across nodes")
		}
	}
	return report
}

// Name reads "gpu-07 (rank 3)".
func (n Node) Name() string {
	if n.Ranks == 0 && n.Rank == 0 {
		return n.Host
	}
	return fmt.Sprintf("%s (rank %d)", n.Host, n.Rank)
}
