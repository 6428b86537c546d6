package view

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/msccl/judge"
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/msccl"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/lists"
)

var placementWords = map[msccl.Placement]string{msccl.InPlace: "in place", msccl.OutOfPlace: "out of place"}

// summary reads "allreduce on 8 GPUs, Simple, in place".
func summary(v judge.Verdict) string {
	what := string(v.Collective)
	if v.Root != msccl.None {
		what += fmt.Sprintf(" with root %d", v.Root)
	}
	var placements []string
	for _, p := range v.Placements {
		placements = append(placements, placementWords[p])
	}
	gpus := diag.Count(v.Program.Ranks, "GPU")
	return fmt.Sprintf("%s on %s, %s, %s", what, gpus, v.Program.Protocol, strings.Join(placements, " and "))
}

// Outcome reads "2 faults", or says what was proved.
func Outcome(v judge.Verdict) string {
	switch {
	case v.MoreFaults:
		return "more than " + diag.Count(len(v.Faults), "fault")
	case !v.Correct():
		return diag.Count(len(v.Faults), "fault")
	case !v.ResultChecked:
		return "no race or deadlock; the result is not checked, " +
			"as the file cannot state it (for an alltoallv, give --matrix)"
	}
	return "the result is right, with no race or deadlock"
}

func correctOrWrong(v judge.Verdict) string {
	if v.Correct() {
		return "correct"
	}
	return "wrong"
}

// Warnings are the verifier's, and the warning that no runtime would use the file.
func Warnings(v judge.Verdict) []msccl.Warning {
	if !v.Unused {
		return v.Warnings
	}
	unused := msccl.Warning{Message: "no runtime would use the file as it is; --runtime says why"}
	return append(slices.Clone(v.Warnings), unused)
}

// Terminal is the text of `msccl verify`.
func Terminal(v judge.Verdict) string {
	const shownWaits = 16 // of a cycle; the JSON has all of it
	var out strings.Builder
	say := func(indent string, line int, text string) {
		if line > 0 {
			text = diag.Problem{File: v.File, Line: line, Cause: text}.Error()
		}
		fmt.Fprintln(&out, indent+table.Printable(text))
	}
	say("", 0, fmt.Sprintf("%s: %s: %s: %s", v.File, correctOrWrong(v), summary(v), Outcome(v)))
	for _, f := range v.Faults {
		line := 0
		if len(f.At) > 0 {
			line = f.At[0].Line
		}
		say("  ", line, f.Error())
		for _, wait := range lists.First(f.Waits, shownWaits) {
			say("      ", 0, wait)
		}
		if len(f.Waits) > shownWaits {
			say("      ", 0, fmt.Sprintf("and %d more, back to the first", len(f.Waits)-shownWaits))
		}
	}
	if v.Asked == nil {
		return out.String()
	}
	if v.Asked.Usable {
		chunks := diag.Count(v.Program.Chunks, "chunk")
		say("", 0, fmt.Sprintf("%s would use the file, for calls that divide into %s", v.Asked.Runtime, chunks))
	} else {
		say("", 0, fmt.Sprintf("%s would not use the file", v.Asked.Runtime))
	}
	for _, o := range v.Asked.Obstacles {
		say("  ", o.Line, fmt.Sprintf("%s (%s): %s", o.Effect, o.Code, o.Message))
	}
	return out.String()
}

// VerdictJSON is the output of `msccl verify --json`, and with a page that of `msccl show --json`.
// Faults, warnings and obstacles are types of the public library, whose JSON is frozen with it.
type VerdictJSON struct {
	Page          string            `json:"page,omitempty"`
	File          string            `json:"file"`
	Collective    msccl.Collective  `json:"collective"`
	GPUs          int               `json:"gpus"`
	Verdict       string            `json:"verdict"`
	Class         msccl.Class       `json:"class,omitempty"` // of the first fault
	Faults        []msccl.Fault     `json:"faults"`
	MoreFaults    bool              `json:"more_faults"`
	Warnings      []msccl.Warning   `json:"warnings"`
	Placements    []msccl.Placement `json:"placements"`
	ResultChecked bool              `json:"result_checked"`
	Root          int               `json:"root"`
	Runtime       *runtimeJSON      `json:"runtime,omitempty"`
}

type runtimeJSON struct {
	Runtime   msccl.Runtime    `json:"name"`
	Usable    bool             `json:"usable"`
	Obstacles []msccl.Obstacle `json:"obstacles"`
}

// NewVerdictJSON converts a verdict. The page is empty if none was drawn.
func NewVerdictJSON(v judge.Verdict, page string) VerdictJSON {
	var class msccl.Class
	if !v.Correct() {
		class = v.Faults[0].Class
	}
	return VerdictJSON{
		page, v.File, v.Collective, v.Program.Ranks, correctOrWrong(v), class, v.Faults, v.MoreFaults,
		Warnings(v), v.Placements, v.ResultChecked, v.Root, (*runtimeJSON)(v.Asked),
	}
}

// Generated describes the file that `msccl generate` wrote. It is the output of --json.
type Generated struct {
	File         string   `json:"file"`
	Name         string   `json:"name"`
	Channels     int      `json:"channels"`
	ThreadBlocks int      `json:"thread_blocks"`
	Chunks       int      `json:"chunks"`
	Runtimes     []string `json:"runtimes"`
}

// NewGenerated describes a program.
func NewGenerated(file string, p *msccl.Program) Generated {
	blocks := 0
	for _, g := range p.GPUs {
		blocks = max(blocks, len(g.Blocks))
	}
	return Generated{file, p.Name, p.Channels, blocks, p.Chunks, judge.RuntimesUsing(p)}
}

func (g Generated) String() string {
	return fmt.Sprintf("%s: verified; %s, up to %s per GPU; for calls that divide into %s, on %s",
		g.Name, diag.Count(g.Channels, "channel"), diag.Count(g.ThreadBlocks, "thread block"),
		diag.Count(g.Chunks, "chunk"), strings.Join(g.Runtimes, ", "))
}
