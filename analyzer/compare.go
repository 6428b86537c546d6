package analyzer

import (
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/nccltune/nccltune/analyzer/internal/compare"
	"github.com/nccltune/nccltune/analyzer/internal/compare/load"
	"github.com/nccltune/nccltune/analyzer/internal/compare/view"
	"github.com/nccltune/nccltune/analyzer/internal/output"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/plan"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
)

type compareCommand struct {
	options                compare.Options
	labels                 measure.Labels
	html, xlsx             string
	asJSON, failOnFindings bool
}

func newCompareCommand() *cobra.Command {
	var c compareCommand
	cmd := &cobra.Command{
		Use:   "compare OLD NEW",
		Short: "Show what changed between two sets of measurements",
		Long: `Shows the old and new time of each collective, shape and size, the change with
its interval, and a verdict; and what else differs, such as the release of NCCL.
For a job, it splits the change in step time into transfer, waiting and the rest.

Each side is a file or a folder: output of nccl-tests or of bench, a performance
CSV, a tuning's folder, recordings, or PyTorch traces. Put repeated runs in one
folder, a job's traces in a subfolder for each run. One side may be - for
standard input.`,
		Example: `  nccltune compare before/ after/ --html changes.html
  nccltune compare last-week.log today.log --fail-on-findings`,
		Args: needs("the old and the new measurements, a file or a folder each", 2, 2),
		RunE: c.run,
	}
	f := cmd.Flags()
	f.BoolVar(&c.asJSON, "json", false, "print everything as JSON")
	f.StringVar(&c.html, "html", "", "also write a page to this `file`")
	f.StringVar(&c.xlsx, "xlsx", "", "also write a workbook to this `file`")
	f.BoolVar(&c.failOnFindings, "fail-on-findings", false,
		"exit with 1 if a size or the step is slower, or the new side crashed or computed wrong results")
	f.Var(parsed(&c.options.MinChange, "percent", plan.ParseGain, "2%"), "min-change",
		"the least share of the old time that counts as a change")
	f.Var(parsed(&c.labels.Collective, "name", optional(nccl.ParseCollective), ""), "collective",
		"the collective, for logs that do not tell")
	return cmd
}

func (c *compareCommand) run(cmd *cobra.Command, args []string) error {
	const mostWarnings = 20
	inputs, err := load.Sides(args[0], args[1], load.Options{Stdin: cmd.InOrStdin(), Labels: c.labels})
	warn(cmd, diag.Limit(inputs.Warnings, mostWarnings, "which --json lists")...)
	if err != nil {
		return err
	}
	outputs := output.NewWriter(inputs.Files...)
	if err := outputs.Reserve(c.html, c.xlsx); err != nil {
		return err
	}
	v := view.View{Result: compare.Compare(inputs.Old, inputs.New, c.options), Warnings: inputs.Warnings}
	err = printResult(cmd, c.asJSON, v.JSON(), v.Text(), false)
	files := newResultFiles(cmd, outputs)
	files.add(c.html, func(w io.Writer) error { return v.Page().Write(w) })
	files.addWorkbook(c.xlsx, v.Sheets)
	err = errors.Join(err, files.publish())
	switch {
	case err != nil:
		return err
	case v.IsEmpty():
		return diag.Problem{Cause: "nothing could be compared", Cure: "measure the same collectives, shapes and sizes"}
	case c.failOnFindings && v.HasRegression():
		return errFinding
	}
	return nil
}
