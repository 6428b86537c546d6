package analyzer

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nccltune/nccltune/analyzer/internal/output"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/curves"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/plan"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/view"
	"github.com/nccltune/nccltune/analyzer/internal/workload/analysis"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

type optimizeCommand struct {
	options                                optimize.Options
	labels                                 measure.Labels
	metric                                 *measure.Metric
	workload, ignored                      []string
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
An existing output keeps its comments and other rules. An older rule goes only
for a new one, or on evidence against it, and every removal is listed.`,
		Example: `  nccltune optimize sweep/ -o nccl_tuner.conf --html rules.html
  nccltune optimize performance.csv -m bandwidth_gbps --dry-run`,
		Args: needs("performance CSVs, logs or sweep folders", 1, -1),
		RunE: c.run,
	}
	f := cmd.Flags()
	f.StringVarP(&c.output, "output", "o", rules.DefaultPath,
		"the rules `file`: NVIDIA's CSV, or TOML if it ends in .toml")
	f.VarP(parsed(&c.metric, "name", optional(measure.ParseMetric), ""), "metric", "m",
		"cost_metric, latency_us or bandwidth_gbps (default: the first of these that is present)")
	f.BoolVar(&c.dryRun, "dry-run", false, "print the new rules alone on standard output, and write no rules file")
	f.BoolVar(&c.noHeader, "no-header", false, "add no comments to the rules")
	f.Var(parsed(&c.options.MinGain, "percent", plan.ParseGain, "2%"), "min-gain",
		"the least share of the default's time that a rule must save")
	f.Var(parsed(&c.options.Extend, "factor", plan.ParseExtend, "1.5"), "extend",
		"how far past the measured sizes a rule may reach; inf for no limit")
	f.Var(parsed(&c.options.Ranges, "ranges", plan.ParseRanges, ""), "size-ranges",
		"one setting for each of these ranges, such as 0-64K,65537-1G")
	f.StringSliceVar(&c.ignored, "ignore", nil,
		"compare runs even if they differ in the variables or benchmark options of these `names`")
	f.BoolVar(&c.noAutoRanges, "no-auto-ranges", false, "use five fixed ranges, cut at 1KiB, 64KiB, 1MiB and 16MiB")
	f.StringArrayVar(&c.workload, "workload", nil,
		"weight the sizes by this recording, log or trace `path`, and predict the saving; may be repeated")
	f.StringVar(&c.html, "html", "", "also write a page with the curves and the chosen ranges to this `file`")
	f.BoolVar(&c.asJSON, "json", false, "print JSON in place of the table, or of the rules with --dry-run")
	addLabelFlags(cmd, &c.labels)
	return cmd
}

func (c *optimizeCommand) run(cmd *cobra.Command, args []string) error {
	noteGain(cmd, cmd.Flag("min-gain").Value.String())
	result, inputs, err := c.optimize(cmd, args)
	if err != nil {
		return err
	}
	outputs := output.NewWriter(append(inputs, c.output)...)
	document := rules.NewDocument(c.output)
	if !c.dryRun {
		outputs = output.NewWriter(inputs...)
		if err := outputs.Reserve(c.output); err != nil {
			return err
		}
		document, err = rules.OpenDocument(c.output)
	}
	if err := errors.Join(err, outputs.Reserve(c.html)); err != nil {
		return err
	}
	document.Bare = c.noHeader
	result.Changes = result.Groups.Update(document, result.Failures...)
	result.Config, err = document.Text()
	if err != nil {
		return err
	}
	if err := c.print(cmd, result); err != nil {
		return err
	}
	warn(cmd, document.Faults()...)
	warn(cmd, view.MixedHardware(c.output, result.Changes)...)
	if c.noHeader && document.NeedsOurPlugin() {
		note(cmd, "warning:"+strings.TrimPrefix(rules.DefaultsNote, "#"))
	}
	var files []output.File
	if c.html != "" {
		files = append(files, output.File{Path: c.html, Fill: result.Page().Write})
	}
	if !c.dryRun {
		files = append(files, output.File{Path: c.output, Fill: output.Text(result.Config)})
	}
	if err := outputs.WriteTogether(files); err != nil || c.dryRun {
		return err
	}
	note(cmd, fmt.Sprintf("wrote %s: %s, %d of them new; %s replaced; digest %s", c.output,
		diag.Count(len(document.Rules()), "rule"), len(result.Groups.Rules()),
		diag.Count(result.Changes.Replaced, "old rule"), document.Digest()))
	return nil
}

// optimize also lists the files that it has read.
func (c *optimizeCommand) optimize(cmd *cobra.Command, paths []string) (*view.Optimization, []string, error) {
	set, err := readMeasurements(cmd, paths, c.labels)
	var metric measure.Metric
	var under map[measure.Shape]nccl.Variables
	tuned := c.outputsVariables()
	if err == nil {
		metric, err = set.Metric(c.metric)
	}
	if err == nil {
		set.DropCopies(metric)
		under, err = set.KeepComparable(measure.Comparison{Ignored: c.ignored, Wanted: tuned})
	}
	warn(cmd, set.Warnings...)
	if err != nil {
		return nil, nil, err
	}
	inputs := set.Files
	if len(c.workload) > 0 {
		w, err := readWorkload(cmd, c.workload, analysis.Options{})
		if err != nil {
			return nil, nil, err
		}
		warn(cmd, w.Warnings...)
		inputs = append(inputs, w.Files...)
		c.options.Workload = optimize.Uses(w)
	}
	if c.noAutoRanges && c.options.Ranges == nil {
		c.options.Ranges = optimize.FiveRanges
	}
	sets, warnings := curves.Estimate(set.Samples, metric, set.Failures...)
	warn(cmd, warnings...)
	if len(sets) == 0 {
		return nil, nil, errors.New("none of the measurements is of a collective that can be tuned")
	}
	groups := optimize.Choose(sets, c.options)
	groups.Screen(set.Failures)
	groups.NoteVariables(under)
	warn(cmd, view.OtherVariables(groups, tuned)...)
	return &view.Optimization{
		Metric: metric, Groups: groups, Saving: groups.Saving(c.options.Workload),
		Failures:   groups.Failures(set.Failures),
		Provenance: view.Provenance{Written: time.Now(), Hosts: set.Hosts, Variables: set.Variables},
	}, inputs, nil
}

// outputsVariables are those of the file that is updated, which the new rules will run under.
func (c *optimizeCommand) outputsVariables() nccl.Variables {
	config, err := rules.Load(c.output)
	if err != nil || c.dryRun { // a fault is reported as the file is edited
		return nil
	}
	return rules.States(config.Variables)
}

func (c *optimizeCommand) print(cmd *cobra.Command, result *view.Optimization) error {
	switch {
	case c.asJSON:
		return printJSON(cmd, result.JSON())
	case c.dryRun:
		_, err := io.WriteString(cmd.OutOrStdout(), result.Config)
		return errors.Join(err, result.WriteTerminal(cmd.ErrOrStderr()))
	}
	return result.WriteTerminal(cmd.OutOrStdout())
}
