package analyzer

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/nccltune/nccltune/analyzer/internal/output/progress"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/divergence"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/hang"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/rankdir"
	rankreport "github.com/nccltune/nccltune/analyzer/internal/ranks/view"
	"github.com/nccltune/nccltune/analyzer/internal/rankset"
	"github.com/nccltune/nccltune/internal/diag"
)

type ranksOptions struct {
	output                          string
	sets                            []string
	overwrite, json, failOnFindings bool
}

func newRanksCommand() *cobra.Command {
	var o ranksOptions
	cmd := &cobra.Command{
		Use:   "ranks DIR",
		Short: "Say which rank diverged or hung a job, where and how",
		Long: `DIR holds PyTorch's compile logs (TORCH_TRACE=DIR), Flight Recorder dumps as
pickle or JSON, or both. Logs are compared by compile ids, cache results,
collective schedules, tensor metadata, execution order, collectives parity and
runtime estimates. In dumps, waits are followed across process groups to the
first cause. The majority is taken to be right; a tie names no culprit.

To get dumps when NCCL times out, start the job with TORCH_FR_BUFFER_SIZE=2000
TORCH_NCCL_DUMP_ON_TIMEOUT=1 TORCH_FR_DUMP_TEMP_FILE=dumps/rank_ set.`,
		Example: `  nccltune ranks dumps/                           # why did the job hang?
  nccltune ranks trace/ -o report                 # pages, traces and tlparse's JSON files
  nccltune ranks trace/ --set 0-3 --set 4-7       # two pipeline stages
  nccltune ranks trace/ --json --fail-on-findings`,
		Args: needs("one folder of logs or dumps", 1, 1),
		RunE: func(cmd *cobra.Command, args []string) error { return o.run(cmd, args[0]) },
	}
	flags := cmd.Flags()
	flags.StringVarP(&o.output, "output", "o", "", "also write pages and JSON files to this `folder`")
	flags.BoolVar(&o.overwrite, "overwrite", false, "replace the output folder, if this command wrote it")
	flags.StringArrayVar(&o.sets, "set", nil, "compare the logs of these `ranks` only with each other, as in 0-3,8 or 0-15:4; repeat for each set")
	flags.BoolVar(&o.json, "json", false, "print the findings as JSON")
	flags.BoolVar(&o.failOnFindings, "fail-on-findings", false, "exit with 1 for a divergence or a hang")
	return cmd
}

func (o *ranksOptions) run(cmd *cobra.Command, dir string) error {
	sets, err := rankset.ParseDisjoint(o.sets)
	if err != nil {
		return usageError(cmd, fmt.Errorf("--set: %w", err))
	}
	input, err := rankdir.Open(dir)
	if err != nil {
		warn(cmd, input.Problems...)
		return err
	}
	for _, set := range sets {
		if len(set.Intersect(input.Ranks())) == 0 {
			input.Problems = append(input.Problems, diag.Problem{File: dir, Cause: "--set " + set.Ranges() + " has no rank with a compile log"})
		}
	}
	var output *rankreport.Folder
	var events rankdir.Events
	if o.output != "" {
		if output, err = rankreport.Create(o.output, o.overwrite); err != nil {
			return err
		}
		defer output.Close()
		events = rankdir.Events{To: output.Events(), Scratch: output.Scratch()}
	}

	bar := progress.New(cmd.ErrOrStderr(), "reading logs", int64(len(input.Ranks())))
	logs, err := input.ReadLogs(events, func() { bar.Add(1) })
	bar.Done()
	if err != nil {
		warn(cmd, input.Problems...)
		return err
	}
	report := rankreport.New(
		rankreport.Inputs{Folder: dir, Logs: logs, Dumps: input.Dumps, Problems: input.Problems},
		divergence.Analyze(logs, sets), hang.Analyze(input.Dumps, input.Lost))
	warn(cmd, report.BriefWarnings()...)

	if output != nil {
		if err := output.Write(report); err != nil {
			return err
		}
		defer note(cmd, "wrote "+output.Index())
	}
	if o.json {
		err = printJSON(cmd, report)
	} else {
		err = report.WriteTerminal(cmd.OutOrStdout())
	}
	if err == nil && o.failOnFindings && len(report.Findings) > 0 {
		return errFinding
	}
	return err
}
