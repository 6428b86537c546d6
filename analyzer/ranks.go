package analyzer

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/nccltune/nccltune/analyzer/internal/input"
	"github.com/nccltune/nccltune/analyzer/internal/output/progress"
	"github.com/nccltune/nccltune/analyzer/internal/ranks"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/rankdir"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/view"
	"github.com/nccltune/nccltune/analyzer/internal/rankset"
)

type ranksOptions struct {
	output                          string
	sets                            []string
	overwrite, json, failOnFindings bool
}

func newRanksCommand() *cobra.Command {
	var o ranksOptions
	cmd := &cobra.Command{
		Use:   "ranks DIR|FILE...",
		Short: "Say which rank diverged or hung a job, where and how",
		Long: `DIR holds PyTorch's compile logs (TORCH_TRACE=DIR), Flight Recorder dumps as
pickle or JSON, the job's standard error, or any of these together. FILE is
standard error, of one rank or of many; - is standard input.

Compile logs are compared by compile ids, cache results, collective schedules,
tensor metadata, execution order, collectives parity and runtime estimates. In
dumps, waits are followed across process groups to the first cause. In standard
error, the first failure is told from the timeouts that it caused, and the rank
that is silent, behind or different is named. The majority is taken to be right;
a tie names no culprit.

To get dumps when NCCL times out, start the job with "nccltune run --dumps DIR".`,
		Example: `  nccltune ranks dumps/                           # why did the job hang?
  nccltune ranks slurm-4211.out                   # the same, from standard error alone
  nccltune ranks trace/ -o report                 # pages, traces and tlparse's JSON files
  nccltune ranks trace/ --set 0-3 --set 4-7       # two pipeline stages
  nccltune ranks trace/ --json --fail-on-findings`,
		Args: needs("a folder of logs or dumps, or files of standard error", 1, -1),
		RunE: o.run,
	}
	flags := cmd.Flags()
	flags.StringVarP(&o.output, "output", "o", "", "also write pages and JSON files to this `folder`")
	flags.BoolVar(&o.overwrite, "overwrite", false, "replace the output folder, if this command wrote it")
	flags.StringArrayVar(&o.sets, "set", nil,
		"compare the logs of these `ranks` only with each other, as in 0-3,8 or 0-15:4; repeat for each set")
	flags.BoolVar(&o.json, "json", false, "print the findings as JSON")
	flags.BoolVar(&o.failOnFindings, "fail-on-findings", false, "exit with 1 for a divergence or a hang")
	return cmd
}

func (o *ranksOptions) run(cmd *cobra.Command, paths []string) error {
	sets, err := rankset.ParseDisjoint(o.sets)
	if err != nil {
		return usageError(cmd, fmt.Errorf("--set: %w", err))
	}
	folder, err := rankdir.Open(input.Opener{Stdin: cmd.InOrStdin()}, paths...)
	if err != nil {
		warn(cmd, folder.Problems...)
		return err
	}
	var pages *view.Folder
	var events rankdir.Events
	if o.output != "" {
		if pages, err = view.Create(o.output, o.overwrite); err != nil {
			return err
		}
		defer pages.Close()
		events = rankdir.Events{To: pages.Events(), Scratch: pages.Scratch()}
	}

	bar := progress.New(cmd.ErrOrStderr(), "reading logs", int64(len(folder.LogRanks())))
	err = folder.ReadLogs(events, func() { bar.Add(1) })
	bar.Done()
	if err != nil {
		warn(cmd, folder.Problems...)
		return err
	}
	report := view.Report{Result: ranks.Analyze(folder, sets)}
	warn(cmd, report.BriefWarnings()...)
	if pages != nil {
		if err := pages.Write(report); err != nil {
			return err
		}
		defer note(cmd, "wrote "+pages.Index())
	}
	return printResult(cmd, o.json, report.JSON(), report.Terminal(), o.failOnFindings && len(report.Findings) > 0)
}
