// Package benchfile is what passes between nccltune and its built-in benchmark,
// csrc/bench, through the folder of a launch: a script in, and results out.
// Both are of one build, so neither is a stored format.
package benchfile

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
)

// The files of a launch.
const (
	ScriptName  = "script"
	ResultsName = "results"
	// HungName is left by a rank that waited too long.
	HungName = "hung"
)

// CandidateName is the file that holds the rules of a candidate, after the first two.
func CandidateName(candidate int) string { return fmt.Sprint("candidate-", candidate) }

// The first two candidates of every script.
const (
	// GivenRules are those that the variables name, as for a job.
	GivenRules = iota
	NoRules
)

// A Script is all that a launch is to do.
type Script struct {
	Ranks int
	// Spawn has the benchmark start its own ranks, on one node.
	Spawn  bool
	Graphs bool
	// A rank gives up after so long in starting, or in a step's first call.
	StartTimeout, StepTimeout time.Duration
	// NCCL is the library to load. Plugin and Switcher are empty if the launch switches nothing.
	NCCL, Plugin, Switcher string
	// Groups has a number for each rank, or is empty. Ranks of one number run the steps together.
	Groups []int
	// Candidates has what each one's rules force, so that the benchmark can tell whether that ran.
	Candidates []nccl.Setting
	Steps      []Step
}

// A Step is one measurement.
type Step struct {
	Collective     nccl.Collective
	Bytes          uint64
	Datatype       Datatype
	Candidate      int
	Calls          int
	InPlace, Check bool
}

// Text is the script as csrc/bench/script.c reads it.
func (s *Script) Text() string {
	flag := map[bool]int{true: 1}
	var text strings.Builder
	fmt.Fprintln(&text, "nccltune-bench 1", s.Ranks, flag[s.Spawn], flag[s.Graphs],
		int(s.StartTimeout.Seconds()), int(s.StepTimeout.Seconds()), flag[len(s.Groups) > 0],
		len(s.Candidates), len(s.Steps))
	for _, path := range []string{s.NCCL, s.Plugin, s.Switcher} {
		fmt.Fprintln(&text, len(path), path)
	}
	for _, group := range s.Groups {
		fmt.Fprintln(&text, group)
	}
	for _, c := range s.Candidates {
		fmt.Fprintln(&text, int(c.Algorithm), int(c.Protocol), c.Channels)
	}
	for _, step := range s.Steps {
		fmt.Fprintln(&text, int(step.Collective), step.Bytes, int(step.Datatype), step.Candidate, step.Calls,
			flag[step.InPlace], flag[step.Check])
	}
	return text.String()
}

// A Datatype is NCCL's number for one.
type Datatype int

// datatypes are nccl-tests' names, by NCCL's numbers.
var datatypes = []string{
	"int8", "uint8", "int32", "uint32", "int64", "uint64", "half", "float", "double", "bfloat16", "f8e4m3", "f8e5m2",
}

var otherSpellings = map[string]string{
	"char": "int8", "int": "int32", "float16": "half", "fp16": "half", "float32": "float", "fp32": "float",
	"float64": "double", "bf16": "bfloat16", "fp8e4m3": "f8e4m3", "fp8e5m2": "f8e5m2",
}

func (d Datatype) String() string { return datatypes[d] }

// ParseDatatype takes nccl-tests' names, a recording's and the usual short ones.
func ParseDatatype(name string) (Datatype, error) {
	spelling := strings.ToLower(name)
	if usual, found := otherSpellings[spelling]; found {
		spelling = usual
	}
	if i := slices.Index(datatypes, spelling); i >= 0 {
		return Datatype(i), nil
	}
	return 0, diag.Problem{Cause: "unknown datatype " + diag.Quote(name), Cure: "use one of " + strings.Join(datatypes, ", ")}
}
