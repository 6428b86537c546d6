package analyzer

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/msccl"
	"github.com/nccltune/nccltune/internal/diag"
)

func newMSCCLVerifyCommand() *cobra.Command {
	var (
		flags  mscclFlags
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "verify FILE",
		Short: "Prove that a file computes its collective, with no race or deadlock",
		Long: `Runs an MSCCL XML file on symbols, in each placement that it declares. It
finds wrong results, races, accesses out of bounds, unmatched transfers and
deadlocks, those that need large messages included.

The exit status is 0 for a correct file, 1 for a wrong one or one that the
runtime named by --runtime would not use, and 2 for one that cannot be read.`,
		Example: `  nccltune msccl verify allreduce.xml
  nccltune msccl verify allreduce.xml --runtime rccl
  nccltune msccl verify exchange.xml --matrix counts.csv --json`,
		Args: needs("one XML file", 1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			j, err := flags.judge(cmd, args[0])
			if err != nil {
				return err
			}
			v := newMSCCLVerdict(j)
			if asJSON {
				err = printJSON(cmd, v)
			} else {
				v.print(cmd, j)
			}
			if err == nil && (len(v.Faults) > 0 || v.Runtime != nil && !v.Runtime.Usable) {
				return errFinding
			}
			return err
		},
	}
	flags.add(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the verdict as JSON")
	return cmd
}

type mscclVerdict struct {
	File       string           `json:"file"`
	Collective msccl.Collective `json:"collective"`
	GPUs       int              `json:"gpus"`
	Verdict    string           `json:"verdict"`
	Class      msccl.Class      `json:"class,omitempty"` // of the first fault
	*msccl.Report
	Runtime *runtimeVerdict `json:"runtime,omitempty"`
}

type runtimeVerdict struct {
	Name      msccl.Runtime    `json:"name"`
	Usable    bool             `json:"usable"`
	Obstacles []msccl.Obstacle `json:"obstacles"`
}

func newMSCCLVerdict(j *judgedProgram) mscclVerdict {
	v := mscclVerdict{File: j.path, Collective: j.collective, GPUs: j.program.Ranks, Verdict: "correct", Report: j.report}
	if len(v.Faults) > 0 {
		v.Verdict, v.Class = "wrong", v.Faults[0].Class
	}
	if j.runtime != "" {
		obstacles := obstaclesOn(j.program, j.runtime)
		v.Runtime = &runtimeVerdict{j.runtime, usable(obstacles), obstacles}
	} else if len(v.Faults) == 0 && runtimesUsing(j.program) == nil {
		v.Warnings = append(v.Warnings, msccl.Warning{Message: "no runtime would use the file as it is; --runtime says why"})
	}
	return v
}

// shownWaits is how much of a cycle is printed; the JSON has all of it.
const shownWaits = 16

func (v mscclVerdict) print(cmd *cobra.Command, j *judgedProgram) {
	say := func(indent string, line int, text string) {
		if line > 0 {
			text = diag.Problem{File: v.File, Line: line, Cause: text}.Error()
		}
		fmt.Fprintln(cmd.OutOrStdout(), indent+table.Printable(text))
	}
	for _, w := range v.Warnings {
		warn(cmd, diag.Problem{File: v.File, Line: w.Line, Cause: w.Message})
	}
	say("", 0, fmt.Sprintf("%s: %s: %s: %s", v.File, v.Verdict, j.summary(), j.verdict()))
	for _, f := range v.Faults {
		line := 0
		if len(f.At) > 0 {
			line = f.At[0].Line
		}
		say("  ", line, f.Error())
		for _, wait := range f.Waits[:min(len(f.Waits), shownWaits)] {
			say("      ", 0, wait)
		}
		if len(f.Waits) > shownWaits {
			say("      ", 0, fmt.Sprintf("and %d more, back to the first", len(f.Waits)-shownWaits))
		}
	}
	if v.Runtime == nil {
		return
	}
	if v.Runtime.Usable {
		say("", 0, fmt.Sprintf("%s would use the file, for calls that divide into %s", v.Runtime.Name, diag.Count(j.program.Chunks, "chunk")))
	} else {
		say("", 0, fmt.Sprintf("%s would not use the file", v.Runtime.Name))
	}
	for _, o := range v.Runtime.Obstacles {
		say("  ", o.Line, fmt.Sprintf("%s (%s): %s", o.Effect, o.Code, o.Message))
	}
}
