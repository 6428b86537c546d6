package analyzer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/nccltune/nccltune/analyzer/internal/files"
	"github.com/nccltune/nccltune/analyzer/internal/job/launch"
	"github.com/nccltune/nccltune/analyzer/internal/output/progress"
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/tuning"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/rules"
)

// tuneFlags are those that tune and tune verify share.
type tuneFlags struct {
	values          map[string]*planFlag
	dir, library    string
	restart, asJSON bool
}

// A planFlag keeps its values until the plan file has been read.
type planFlag struct {
	kind   string
	values []string
}

func (f *planFlag) String() string { return "" }
func (f *planFlag) Type() string   { return f.kind }

func (f *planFlag) Set(value string) error {
	if f.kind != "list" && f.kind != "paths" {
		f.values = nil
	}
	f.values = append(f.values, value)
	return nil
}

func (t *tuneFlags) add(cmd *cobra.Command) {
	f := cmd.Flags()
	t.values = map[string]*planFlag{}
	for _, key := range new(tuning.Plan).Keys() {
		t.values[key.Name] = &planFlag{kind: key.Kind}
		if flag := f.VarPF(t.values[key.Name], key.Flag(), "", key.Help); key.Kind == "bool" {
			flag.NoOptDefVal = "true"
		}
	}
	f.StringVar(&t.dir, "dir", "nccltune-tuning", "the `folder` for the journal and the results; every node must see it")
	f.StringVar(&t.library, "library", "", "the `path` of libnccl-tuner.so (default: the one that came with nccltune)")
	f.BoolVar(&t.restart, "restart", false, "discard the journal and measure everything afresh")
	f.BoolVar(&t.asJSON, "json", false, "print JSON")
}

// session reads the plan file, if args has one, and then the flags over it.
func (t *tuneFlags) session(cmd *cobra.Command, args, job []string) (_ *tuning.Session, err error) {
	s := &tuning.Session{Plan: tuning.NewPlan(), Env: os.Environ(), Restart: t.restart}
	if len(args) > 1 {
		return nil, usageError(cmd, errors.New("there is more than one plan; a job's command goes after --"))
	} else if len(args) == 1 {
		if err := s.Plan.Load(args[0]); err != nil {
			return nil, err
		}
	}
	for _, key := range s.Plan.Keys() {
		if values := t.values[key.Name].values; values != nil {
			if err := key.Set(values); err != nil {
				return nil, usageError(cmd, fmt.Errorf("--%s: %w", key.Flag(), err))
			}
		}
	}
	if len(job) > 0 {
		s.Plan.Job.Command = job
	}
	if s.Dir, err = filepath.Abs(t.dir); err != nil {
		return nil, err
	}
	s.Warn = func(p diag.Problem) { warn(cmd, p) }
	s.Library, err = (&pluginFlags{library: t.library}).findLibrary()
	return s, err
}

func splitAtDash(cmd *cobra.Command, args []string) (before, after []string) {
	if at := cmd.ArgsLenAtDash(); at >= 0 {
		return args[:at], args[at:]
	}
	return args, nil
}

// supervise shows progress, and lets Ctrl-C end the launch that is under way.
func supervise(cmd *cobra.Command, s *tuning.Session, work func(context.Context) (*tuning.Result, error)) (*tuning.Result, error) {
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	steps := progress.NewSteps(cmd.ErrOrStderr())
	s.Progress = func(p tuning.Progress) {
		detail := fmt.Sprintf("launch %d of at most %d", p.Launches+1, p.Most)
		if p.Left > 0 {
			detail += fmt.Sprintf(", up to %s left", max(p.Left.Round(time.Second), time.Second))
		}
		steps.Show(p.What, detail)
	}
	s.Warn = func(p diag.Problem) {
		steps.Clear()
		warn(cmd, p)
	}
	result, err := work(ctx)
	if steps.Clear(); errors.Is(err, context.Canceled) {
		note(cmd, "interrupted; the same command resumes from here")
		return nil, exitStatus(128 + syscall.SIGINT)
	}
	return result, err
}

func newTuneCommand() *cobra.Command {
	var (
		flags  tuneFlags
		output string
		dryRun bool
	)
	cmd := &cobra.Command{
		Use:   "tune [PLAN.toml] [-- JOB...]",
		Short: "Sweep, optimize and validate: from an untuned cluster to rules",
		Long: `Learns which sizes matter, tries what NCCL offers through the plugin itself,
and keeps the rules that hold up on fresh runs against no plugin at all. It
writes the rules, every measurement and a page into --dir. Each launch is
journalled, so the same command resumes after an interruption.

Flags override the plan, and are enough without one.`,
		Example: `  nccltune tune --benchmark /opt/nccl-tests/build --shapes 1x8
  nccltune tune plan.toml --budget 45m
  nccltune tune --job-sweep -- torchrun --nproc-per-node 8 train.py --steps 30`,
		Args: cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			args, job := splitAtDash(cmd, args)
			s, err := flags.session(cmd, args, job)
			if err != nil {
				return err
			}
			if err := s.Plan.Check(false); err != nil {
				return err
			}
			if dryRun {
				return previewTuning(cmd, s, flags.asJSON)
			}
			output = cmp.Or(output, filepath.Join(flags.dir, "rules.toml"))
			if _, err := rules.OpenDocument(output); err != nil { // before the hours are spent
				return err
			}
			result, err := supervise(cmd, s, s.Tune)
			if err != nil {
				return err
			}
			return deliver(cmd, s, result, output, flags)
		},
	}
	flags.add(cmd)
	cmd.Flags().StringVarP(&output, "output", "o", "", "the rules `file` (default: rules.toml in --dir)")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "print the commands and their number, and run none")
	cmd.AddCommand(newTuneInitCommand(), newTuneVerifyCommand())
	return cmd
}

func previewTuning(cmd *cobra.Command, s *tuning.Session, asJSON bool) error {
	commands, most, err := s.Preview()
	if err != nil {
		return err
	}
	if asJSON {
		return printJSON(cmd, struct {
			Commands []string `json:"commands"`
			Most     int      `json:"most_launches"`
		}{commands, most})
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s\n\n# At most %s of these; the search stops once it has its answer.\n", strings.Join(commands, "\n\n"), diag.Count(most, "launch"))
	return err
}

// deliver writes the files, and ends with the lines for the job script.
func deliver(cmd *cobra.Command, s *tuning.Session, result *tuning.Result, output string, flags tuneFlags) error {
	document, err := rules.OpenDocument(output)
	if err != nil {
		return err
	}
	result.Update(document)
	config, err := document.Text()
	if err != nil {
		return err
	}
	usage, err := jobScriptLines(s.Library, output, document.Rules())
	if err != nil {
		return err
	}
	measurements, report := filepath.Join(flags.dir, "measurements.csv"), filepath.Join(flags.dir, "report.html")
	if err := errors.Join(
		files.WriteText(output, config),
		files.Write(measurements, func(w io.Writer) error { return table.WriteCSV(w, measure.Table(result.Samples)) }),
		files.Write(report, result.Page(config, usage).Write),
	); err != nil {
		return err
	}
	note(cmd, fmt.Sprintf("wrote %s, %s and %s", output, measurements, report))
	if flags.asJSON {
		return printJSON(cmd, struct {
			*tuning.Result
			Config string `json:"config"`
			Digest string `json:"digest"`
		}{result, output, rules.Digest(document.Rules())})
	}
	if err := result.WriteSummary(cmd.OutOrStdout()); err != nil {
		return err
	}
	if usage != "" {
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "\nPut this in the job script:\n\n%s", usage)
	} else if len(result.Unfinished) == 0 {
		_, err = fmt.Fprintln(cmd.OutOrStdout(), "\nThere are no rules, so the job needs no plugin.")
	}
	return err
}

func jobScriptLines(library, config string, all []rules.Rule) (string, error) {
	config, err := filepath.Abs(config)
	if err != nil || len(all) == 0 {
		return "", err
	}
	var lines strings.Builder
	variables := launch.Plugin{Library: library, Config: config, Digest: rules.Digest(all)}.Variables(nil)
	for _, v := range slices.Backward(variables) {
		if lines.WriteString("export " + v.Name + "=" + launch.Quote(v.Value)); v.Name == launch.PathVariable {
			lines.WriteString("${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}")
		}
		lines.WriteString("\n")
	}
	fmt.Fprintf(&lines, "# mpirun needs -x for each. Or: nccltune run --config %s -- COMMAND\n", table.Printable(launch.Quote(config)))
	return lines.String(), nil
}
