package analyzer

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/nccltune/nccltune/analyzer/internal/output"
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/traces/collectives"
	report "github.com/nccltune/nccltune/analyzer/internal/traces/view"
	"github.com/nccltune/nccltune/internal/diag"
)

type reportCommand struct {
	inputs                     traceInputs
	metrics                    metricsFlag
	options                    report.Options
	gpusPerNode                int
	xlsx, csvs, html, perfetto string
	json, failOnFindings       bool
}

const defaultWorkbook = "nccl_analysis_report.xlsx"

func newReportCommand() *cobra.Command {
	var c reportCommand
	cmd := &cobra.Command{
		Use:   "report [DIR|FILE...]",
		Short: "Show where a step's time goes and why a rank is late, from PyTorch profiler traces",
		Long: `Matches the communication kernels in the traces of a job's ranks. It says how much
of a step is compute, exposed transfer, exposed waiting and idle, who is late and
why, and which sizes are worth tuning.

It takes TraceLens' flags and writes TraceLens' sheets, with more after them. With
neither --output_xlsx_path nor --output_csvs_dir, it writes ` + defaultWorkbook + `
beside the traces.`,
		Example: `  nccltune report traces/ --html report.html
  nccltune report --trace_pattern 'job/rank*/trace.json' --world_size 8 --detailed_analysis --output_csvs_dir csv`,
		Args: cobra.ArbitraryArgs,
		RunE: c.run,
	}
	f := cmd.Flags()
	c.inputs.addSearchFlags(cmd)
	f.Var(rankCount(&c.gpusPerNode), "gpus_per_node",
		"ranks on each node (default: by host name, else the GPUs that a trace lists)")
	f.StringVar(&c.xlsx, "output_xlsx_path", "", "write the workbook to this `file`")
	f.StringVar(&c.csvs, "output_csvs_dir", "", "write each sheet as a CSV file into this `folder`")
	f.StringVar(&c.html, "html", "", "also write a page to this `file`")
	f.StringVar(&c.perfetto, "perfetto", "",
		"also write all ranks' communication, on one corrected clock, to this `file` for Perfetto")
	f.BoolVar(&c.json, "json", false, "print the summary as JSON")
	f.BoolVar(&c.options.Detailed, "detailed_analysis", false,
		"add the sheets with a row for each kernel and operation")
	f.BoolVar(&c.options.Heatmap, "all2allv_heatmap", false, "add the sheet of bytes sent from rank to rank")
	c.metrics.flags = f
	f.Var(&c.metrics, "agg_metrics",
		"aggregations for the summaries, separated by spaces or commas (default: mean median min max)")
	f.BoolVar(&c.options.Binary, "binary_bandwidth", false, "make GB/s 2^30 bytes a second, as in TraceLens, not 10^9")
	f.BoolVar(&c.failOnFindings, "fail_on_findings", false,
		"exit with 1 for a straggler, a flagged operation or a damaged trace")
	c.inputs.addReadFlags(cmd)
	f.Bool("use_multiprocessing", false, "no effect: files are always read in parallel")
	cmd.AddCommand(newExtractCommand())
	return cmd
}

func (c *reportCommand) run(cmd *cobra.Command, args []string) (err error) {
	if c.options.Metrics, args, err = c.metrics.take(args); err != nil {
		return usageError(cmd, err)
	}
	set, err := c.inputs.find(cmd, args)
	if err != nil {
		return err
	}
	if c.xlsx == "" && c.csvs == "" {
		c.xlsx = filepath.Join(set.Dir, defaultWorkbook)
	}
	outputs := output.NewWriter(set.Paths()...)
	if err := outputs.Reserve(c.html, c.xlsx, c.perfetto); err != nil {
		return err
	}
	traces, err := c.inputs.load(cmd, set)
	if err != nil {
		return err
	}
	job := collectives.Analyze(traces, collectives.Options{WorldSize: c.inputs.worldSize, GPUsPerNode: c.gpusPerNode})
	summary := job.Summarize()
	r := report.New(job, summary, set.Problems, c.options)
	if c.json {
		err = printJSON(cmd, r.JSON())
	} else {
		err = r.WriteSummary(cmd.OutOrStdout())
	}
	err = errors.Join(err, c.write(cmd, outputs, r))
	if err == nil && c.failOnFindings && job.HasFindings(summary) {
		return errFinding
	}
	return err
}

func (c *reportCommand) write(cmd *cobra.Command, outputs *output.Writer, r *report.Report) error {
	sheets, absent := r.Sheets()
	files := newResultFiles(cmd, outputs)
	files.add(c.html, func(w io.Writer) error { return r.Page().Write(w) })
	files.add(c.perfetto, r.WritePerfetto)
	if c.csvs != "" {
		files.addAll(fmt.Sprintf("wrote %d sheets into %s", len(sheets), c.csvs), csvFiles(c.csvs, sheets))
	}
	isDefault := !cmd.Flags().Changed("output_xlsx_path")
	if isDefault && c.xlsx != "" && unix.Access(filepath.Dir(c.xlsx), unix.W_OK) != nil {
		// Traces are often read-only, and a workbook that nobody asked for must not cost the page.
		if err := files.publish(); err != nil {
			return err
		}
		files = newResultFiles(cmd, outputs)
	}
	files.addWorkbook(c.xlsx, func() []table.Sheet { return sheets })
	err := files.publish()
	if p, ok := errors.AsType[diag.Problem](err); ok && isDefault && p.File == c.xlsx {
		p.Cure = "choose another place with --output_xlsx_path"
		return p
	}
	if err == nil && c.csvs != "" {
		warnOfStaleSheets(cmd, c.csvs, absent)
	}
	return err
}

func csvPath(dir, sheet string) string { return filepath.Join(dir, sheet+".csv") }

func csvFiles(dir string, sheets []table.Sheet) []output.File {
	return table.Map(sheets, func(s table.Sheet) output.File {
		fill := func(w io.Writer) error { return table.WriteCSV(w, s.Table) }
		return output.File{Path: csvPath(dir, s.Name), Fill: fill}
	})
}

// warnOfStaleSheets names the sheets that this report lacks and the folder has from before.
func warnOfStaleSheets(cmd *cobra.Command, dir string, absent []string) {
	stale := slices.DeleteFunc(absent, func(name string) bool {
		_, err := os.Stat(csvPath(dir, name))
		return err != nil
	})
	if len(stale) > 0 {
		cause := "these sheets are left from an earlier report: " + strings.Join(stale, ", ")
		warn(cmd, diag.Problem{File: dir, Cause: cause})
	}
}
