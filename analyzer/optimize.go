package analyzer

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/nccltune/nccltune/analyzer/internal/files"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/analyzer/internal/workload"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/rules"
)

type optimizeCommand struct {
	options                                optimize.Options
	labels                                 measure.Labels
	metric                                 *measure.Metric
	workload                               []string
	output, html                           string
	dryRun, noHeader, noAutoRanges, asJSON bool
}

func newOptimizeCommand() *cobra.Command {
	c := optimizeCommand{options: optimize.Defaults()}
	cmd := &cobra.Command{
		Use:   "optimize INPUT...",
		Short: "Turn measurements into rules",
		Long: `Reads performance CSVs, nccl-tests logs, sweep folders or recordings with timings
(a folder for each run of the job), and writes a rule
wherever a setting beats NCCL's default by more than --min-gain and the noise.
An existing output keeps its comments and other rules, and loses those for the
shapes and sizes that were measured again.`,
		Example: `  nccltune optimize sweep/ -o nccl_tuner.conf --html rules.html
  nccltune optimize performance.csv -m bandwidth_gbps --dry-run`,
		Args: needs("performance CSVs, logs or sweep folders", 1, -1),
		RunE: c.run,
	}
	f := cmd.Flags()
	f.StringVarP(&c.output, "output", "o", rules.DefaultPath, "the rules `file`: NVIDIA's CSV, or TOML if it ends in .toml")
	f.VarP(parsed(&c.metric, "name", optional(measure.ParseMetric), ""), "metric", "m", "cost_metric, latency_us or bandwidth_gbps (default: the first of these that is present)")
	f.BoolVar(&c.dryRun, "dry-run", false, "print the new rules alone on standard output, and write no rules file")
	f.BoolVar(&c.noHeader, "no-header", false, "add no comments to the rules")
	f.Var(parsed(&c.options.MinGain, "percent", optimize.ParseGain, "2%"), "min-gain", "the least share of the default's time that a rule must save")
	f.Var(parsed(&c.options.Extend, "factor", optimize.ParseExtend, "1.5"), "extend", "how far past the measured sizes a rule may reach; inf for no limit")
	f.Var(parsed(&c.options.Ranges, "ranges", optimize.ParseRanges, ""), "size-ranges", "one setting for each of these ranges, such as 0-64K,65537-1G")
	f.BoolVar(&c.noAutoRanges, "no-auto-ranges", false, "use five fixed ranges, cut at 1KiB, 64KiB, 1MiB and 16MiB")
	f.StringArrayVar(&c.workload, "workload", nil, "weight the sizes by this recording, log or trace `path`, and predict the saving; may be repeated")
	f.StringVar(&c.html, "html", "", "also write a page with the curves and the chosen ranges to this `file`")
	f.BoolVar(&c.asJSON, "json", false, "print JSON in place of the table, or of the rules with --dry-run")
	addLabelFlags(cmd, &c.labels)
	return cmd
}

func (c *optimizeCommand) run(cmd *cobra.Command, args []string) error {
	if err := files.Spare(c.html, append([]string{c.output}, args...)...); err != nil {
		return err
	}
	set, err := readMeasurements(cmd, args, c.labels)
	if err == nil {
		c.options.Metric, err = set.Metric(c.metric)
	}
	if warn(cmd, set.Warnings...); err != nil {
		return err
	}
	if len(c.workload) > 0 {
		w, err := workload.Read(c.workload, workload.Options{Stdin: cmd.InOrStdin(), Progress: cmd.ErrOrStderr()})
		if err != nil {
			return err
		}
		warn(cmd, w.Warnings...)
		c.options.Workload = optimize.Uses(w)
	}
	if c.noAutoRanges && c.options.Ranges == nil {
		c.options.Ranges = optimize.FiveRanges
	}
	result := optimize.Optimize(set.Samples, c.options)
	if warn(cmd, result.Warnings...); len(result.Groups) == 0 {
		return errors.New("none of the measurements is of a collective that can be tuned")
	}

	document := rules.NewDocument(c.output)
	if !c.dryRun {
		if document, err = rules.OpenDocument(c.output); err != nil {
			return err
		}
	}
	document.Bare = c.noHeader
	replaced := result.Update(document)
	text, err := document.Text()
	if err != nil {
		return err
	}
	if err := c.print(cmd, result, text); err != nil {
		return err
	}
	if warn(cmd, document.Faults()...); c.noHeader && document.NeedsOurPlugin() {
		note(cmd, "warning:"+rules.DefaultsNote[1:])
	}
	if c.html != "" {
		if err := files.Write(c.html, result.Page(text).Write); err != nil {
			return err
		}
	}
	if c.dryRun {
		return nil
	}
	return writeRules(cmd, c.output, text, fmt.Sprintf("%s, %d of them new; %s replaced; digest %s",
		diag.Count(len(document.Rules()), "rule"), len(result.Rules()), diag.Count(replaced, "old rule"), rules.Digest(document.Rules())))
}

func (c *optimizeCommand) print(cmd *cobra.Command, result optimize.Result, config string) error {
	switch {
	case c.asJSON:
		return printJSON(cmd, struct {
			optimize.Result
			Config string `json:"config"`
		}{result, config})
	case c.dryRun:
		_, err := io.WriteString(cmd.OutOrStdout(), config)
		return errors.Join(err, result.WriteSummary(cmd.ErrOrStderr()))
	}
	return result.WriteSummary(cmd.OutOrStdout())
}

func writeRules(cmd *cobra.Command, path, text, what string) error {
	err := files.WriteText(path, text)
	if err == nil {
		note(cmd, "wrote "+path+": "+what)
	}
	return err
}
