// Package doctor finds what would make a job run untuned without a word, or
// abort: NCCL only mentions a plugin that fails to load at INFO, and carries on.
// It looks at a node as NCCL would, and then really loads the library.
package doctor

import (
	"fmt"
	"os"
	"slices"
	"strconv"

	"github.com/nccltune/nccltune/analyzer/internal/job/launch"
	"github.com/nccltune/nccltune/internal/diag"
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

// A Node is the examination of one process's surroundings.
type Node struct {
	Host string `json:"host"`
	// Rank and Ranks are the launcher's; Ranks is 0 without one.
	Rank          int     `json:"rank"`
	Ranks         int     `json:"ranks"`
	Library       string  `json:"library"`
	LibraryDigest string  `json:"library_digest"`
	ConfigDigest  string  `json:"config_digest"`
	NCCL          string  `json:"nccl"`
	Overrides     string  `json:"overrides"`
	Checks        []Check `json:"checks"`
}

// HasProblems reports whether any check failed.
func HasProblems(checks []Check) bool {
	return slices.ContainsFunc(checks, func(c Check) bool { return c.Level == Problem })
}

// Options say what to examine.
type Options struct {
	// Env is the job's environment.
	Env launch.Environment
	// Library is examined if Env names none. It may be empty.
	Library string
	// NCCL is the job's libnccl or its version, if it is not to be searched for.
	NCCL string
}

type examination struct {
	Node
	env launch.Environment
}

func (e *examination) add(level Level, topic, cure, text string) {
	e.Checks = append(e.Checks, Check{level, topic, text, cure})
}

// Examine runs every check on this node.
func Examine(o Options) Node {
	e := &examination{env: withConfFiles(o.Env)}
	e.Host, _ = os.Hostname() // only a label
	e.findRank()
	releases := e.checkNCCL(o.NCCL)
	config := e.checkConfig(releases)
	e.checkOverrides(config)
	e.checkRecording()
	fit := e.checkRuntime()
	if names := e.checkLibraryFile(o.Library); names != nil && fit {
		e.checkLoading(names, releases, config)
	}
	e.checkLibraryDigest(o.Library)
	return e.Node
}

func (e *examination) findRank() {
	for _, names := range [][2]string{{"RANK", "WORLD_SIZE"}, {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"}, {"PMI_RANK", "PMI_SIZE"}, {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"}} {
		rank, rankErr := strconv.Atoi(e.env.Get(names[0]))
		ranks, ranksErr := strconv.Atoi(e.env.Get(names[1]))
		if rankErr == nil && ranksErr == nil && (names[0] != "RANK" || e.env.Get("LOCAL_RANK") != "") {
			e.Rank, e.Ranks = rank, ranks
			return
		}
	}
}

// Name reads "gpu-07 (rank 3)".
func (n Node) Name() string {
	if n.Ranks == 0 {
		return n.Host
	}
	return fmt.Sprintf("%s (rank %d)", n.Host, n.Rank)
}
