package analyzer

import (
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/nccltune/nccltune/analyzer/internal/health"
	"github.com/nccltune/nccltune/analyzer/internal/health/read"
	"github.com/nccltune/nccltune/analyzer/internal/health/view"
	"github.com/nccltune/nccltune/analyzer/internal/output"
	"github.com/nccltune/nccltune/analyzer/internal/output/progress"
	"github.com/nccltune/nccltune/internal/diag"
)

type diagnoseCommand struct {
	html                 string
	json, failOnFindings bool
	measuring            measureFlags
}

func newDiagnoseCommand() *cobra.Command {
	var c diagnoseCommand
	cmd := &cobra.Command{
		Use:   "diagnose [INPUT...]",
		Short: "Say whether NCCL is as fast as the hardware should be, and if not, why",
		Long: `Reads files or folders of what jobs print under NCCL_DEBUG=INFO, merged or a file
for each rank, and of nccl-tests output; - is standard input. It looks for a
set-up that makes NCCL slow, sets a benchmark's bandwidth against what the hardware
should reach, and compares runs on single nodes and on pairs with each other.

NCCL_DEBUG_SUBSYS=INIT,ENV,GRAPH,NET makes a log show the most.

With no input it measures, with the built-in benchmark: on this node, in a Slurm
allocation or through --launcher. It names slow nodes, slow links and nodes that
hang or fail, and prints a list for --exclude.`,
		Example: `  nccltune diagnose job.log
  nccltune diagnose pairs/ --html health.html      # which nodes and links are slow?
  nccltune diagnose logs/ --json --fail-on-findings
  nccltune diagnose --launcher mpirun --shapes 16x8`,
		RunE: c.run,
	}
	f := cmd.Flags()
	f.BoolVar(&c.json, "json", false, "print JSON")
	f.StringVar(&c.html, "html", "", "also write a page to this `file`")
	f.BoolVar(&c.failOnFindings, "fail-on-findings", false, "exit with 1 for any finding")
	c.measuring.add(cmd)
	return cmd
}

func (c *diagnoseCommand) run(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return c.measure(cmd)
	}
	if err := refuseMeasureFlags(cmd); err != nil {
		return err
	}
	inputs, err := readHealthInputs(cmd, args)
	if err != nil {
		return err
	}
	outputs := output.NewWriter(inputs.Files...)
	if err := outputs.Reserve(c.html); err != nil {
		return err
	}
	const mostWarnings = 10
	warn(cmd, diag.Limit(inputs.Warnings, mostWarnings, "which show if you give fewer files")...)
	return c.show(cmd, outputs, health.Diagnose(inputs))
}

func readHealthInputs(cmd *cobra.Command, paths []string) (*read.Inputs, error) {
	var bar *progress.Bar
	defer func() { bar.Done() }()
	startBar := func(total int64) func(int64) {
		bar = progress.New(cmd.ErrOrStderr(), "reading", total)
		return bar.Add
	}
	return read.Paths(paths, read.Options{Stdin: cmd.InOrStdin(), Progress: startBar})
}

// show prints the report, writes its page, and gives the exit status.
func (c *diagnoseCommand) show(cmd *cobra.Command, outputs *output.Writer, report *health.Report) error {
	v := view.View{Report: report}
	err := printResult(cmd, c.json, v.JSON(), v.Terminal(), false)
	files := newResultFiles(cmd, outputs)
	files.add(c.html, func(w io.Writer) error { return v.Page().Write(w) })
	err = errors.Join(err, files.publish())
	if err == nil && c.failOnFindings && len(report.Findings) > 0 {
		return errFinding
	}
	return err
}
