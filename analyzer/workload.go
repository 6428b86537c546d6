package analyzer

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nccltune/nccltune/analyzer/internal/output"
	"github.com/nccltune/nccltune/analyzer/internal/output/progress"
	"github.com/nccltune/nccltune/analyzer/internal/workload"
	"github.com/nccltune/nccltune/analyzer/internal/workload/analysis"
	"github.com/nccltune/nccltune/analyzer/internal/workload/read"
	workloadview "github.com/nccltune/nccltune/analyzer/internal/workload/view"
	"github.com/nccltune/nccltune/internal/diag"
)

type workloadCommand struct {
	options              analysis.Options
	config, xlsx, html   string
	share                float64
	json, failOnFindings bool
}

func newWorkloadCommand() *cobra.Command {
	var c workloadCommand
	cmd := &cobra.Command{
		Use:   "workload INPUT...",
		Short: "Say which sizes a job spends its communication time on, and which rules fired",
		Long: `Reads files or folders of the plugin's recordings, communication CSVs (comm_*.csv),
logs from NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=INIT,COLL,TUNING, PyTorch traces and NCCL
Inspector output. Content tells them apart, and - is standard input.

A call counts once for its communicator. Sizes are as a tuner and nccl-tests count
them: the whole buffer for all-gather and reduce-scatter. A measured time is the
least over the ranks, since the others were waiting.`,
		Example: `  nccltune workload recording/ --html workload.html
  nccltune workload results/communication --nodes 1 --ranks 8 --xlsx workload.xlsx`,
		Args: needs("files or folders", 1, -1),
		RunE: c.run,
	}
	f := cmd.Flags()
	f.StringVar(&c.config, "config", "", "the rules `file` to account for, if it is not among the recordings")
	f.Var(parsed(&c.options.Nodes, "int", parseCount, ""), "nodes",
		"nodes of the communicator, for inputs that do not say")
	f.Var(parsed(&c.options.Ranks, "int", parseCount, ""), "ranks",
		"ranks of the communicator, for inputs that do not say")
	f.Var(parsed(&c.share, "percent", parseShare, "95%"), "share", "how much of the time the listed sizes make up")
	f.BoolVar(&c.json, "json", false, "print JSON")
	f.StringVar(&c.xlsx, "xlsx", "", "also write a workbook to this `file`")
	f.StringVar(&c.html, "html", "", "also write a page to this `file`")
	f.BoolVar(&c.failOnFindings, "fail-on-findings", false,
		"exit with 1 for ranks that disagree, dropped rows, an idle rule or a straggler")
	return cmd
}

func parseShare(text string) (float64, error) {
	percent, err := strconv.ParseFloat(strings.TrimSuffix(text, "%"), 64)
	if err != nil || !(percent > 1 && percent <= 100) {
		return 0, fmt.Errorf("%s is not a percentage above 1 and up to 100", diag.Quote(text))
	}
	return percent / 100, nil
}

func readWorkload(cmd *cobra.Command, paths []string, options analysis.Options) (*workload.Workload, error) {
	var bar *progress.Bar
	defer func() { bar.Done() }()
	startBar := func(total int64) func(int64) {
		bar = progress.New(cmd.ErrOrStderr(), "reading", total)
		return bar.Add
	}
	return read.Workload(paths, read.Options{Stdin: cmd.InOrStdin(), Progress: startBar}, analysis.New(options))
}

func (c *workloadCommand) run(cmd *cobra.Command, args []string) (err error) {
	if c.options.Ranks > 0 && c.options.Nodes > c.options.Ranks {
		return usageError(cmd, errors.New("--nodes is above --ranks"))
	}
	if c.config != "" {
		if c.options.Config, err = loadRules(cmd, c.config); err != nil {
			return err
		}
		warn(cmd, c.options.Config.Faults...)
	}
	w, err := readWorkload(cmd, args, c.options)
	if err != nil {
		return err
	}
	outputs := output.NewWriter(append(w.Files, c.config)...)
	if err := outputs.Reserve(c.html, c.xlsx); err != nil {
		return err
	}
	warn(cmd, w.Warnings...)
	view := workloadview.View{Workload: w, Share: c.share}
	if c.json {
		err = printJSON(cmd, view.JSON())
	} else {
		err = view.WriteTerminal(cmd.OutOrStdout())
	}
	files := newResultFiles(cmd, outputs)
	files.add(c.html, func(w io.Writer) error { return view.Page().Write(w) })
	files.addWorkbook(c.xlsx, view.Sheets)
	err = errors.Join(err, files.publish())
	if err == nil && c.failOnFindings && w.HasFindings() {
		return errFinding
	}
	return err
}
