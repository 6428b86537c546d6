package analyzer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/nccltune/nccltune/analyzer/internal/job/launch"
	"github.com/nccltune/nccltune/analyzer/internal/output/progress"
	"github.com/nccltune/nccltune/analyzer/internal/tuning"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/plan"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/search"
	"github.com/nccltune/nccltune/internal/diag"
)

// tuneFlags are those that tune and tune verify share.
type tuneFlags struct {
	values          map[string]*planFlag
	dir, library    string
	baseline        string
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
	if f.kind != "list" && f.kind != "paths" && f.kind != "values" {
		f.values = nil
	}
	f.values = append(f.values, value)
	return nil
}

// addKeys makes a flag of each of the plan's keys that is named, or of all.
func (t *tuneFlags) addKeys(cmd *cobra.Command, names ...string) {
	t.values = map[string]*planFlag{}
	for _, key := range new(plan.Plan).Keys() {
		t.values[key.Name] = &planFlag{kind: key.Kind}
		if len(names) > 0 && !slices.Contains(names, key.Name) {
			continue
		}
		flag := cmd.Flags().VarPF(t.values[key.Name], key.Flag(), "", key.Help)
		if key.Kind == "bool" {
			flag.NoOptDefVal = "true"
		}
	}
}

func (t *tuneFlags) add(cmd *cobra.Command) {
	t.addKeys(cmd)
	f := cmd.Flags()
	f.StringVar(&t.dir, "dir", "nccltune-tuning", "the `folder` for the journal and the results; every node must see it")
	f.StringVar(&t.library, "library", "",
		"the `path` of libnccl-tuner.so (default: the one that came with nccltune)")
	addBaselineFlag(cmd, &t.baseline)
	f.BoolVar(&t.restart, "restart", false, "discard the journal and measure everything afresh")
	f.BoolVar(&t.asJSON, "json", false, "print JSON")
}

// session reads the plan file, if there is one, and then the flags over it.
func (t *tuneFlags) session(cmd *cobra.Command, plans, job []string) (s *tuning.Session, err error) {
	s = &tuning.Session{
		Plan: plan.New(), Env: os.Environ(), Dir: t.dir, Restart: t.restart,
		Warn: func(p diag.Problem) { warn(cmd, p) },
		Note: func(text string) { note(cmd, text) },
	}
	if len(plans) > 1 {
		return nil, usageError(cmd, errors.New("there is more than one plan; a job's command goes after --"))
	}
	if len(plans) == 1 {
		s.PlanPath = plans[0]
		if err := s.Plan.Load(s.PlanPath); err != nil {
			return nil, explainPlanArgument(s.PlanPath, err)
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
	noteGain(cmd, s.Plan.MinGainText)
	s.Library, err = launch.Request{Library: t.library}.FindLibrary()
	if err != nil {
		return nil, err
	}
	return s, s.FindBaseline(t.baseline)
}

// explainPlanArgument adds a hint to the error of an argument that was hardly meant as a plan.
func explainPlanArgument(path string, err error) error {
	if filepath.Ext(path) == ".toml" {
		return err
	}
	const hint = "this argument is read as a plan; give a recording or a log with --workload, and a job after --"
	return errors.Join(err, errors.New(hint))
}

func noteGain(cmd *cobra.Command, text string) {
	if reading := plan.GainNote(text); reading != "" {
		note(cmd, reading)
	}
}

func splitAtDash(cmd *cobra.Command, args []string) (before, after []string) {
	if at := cmd.ArgsLenAtDash(); at >= 0 {
		return args[:at], args[at:]
	}
	return args, nil
}

type tuningWork func(context.Context) (*search.Result, error)

// supervise shows progress, and lets Ctrl-C end the launch that is under way.
func supervise(cmd *cobra.Command, s *tuning.Session, work tuningWork) (*search.Result, error) {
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
	steps.Clear()
	if errors.Is(err, context.Canceled) {
		note(cmd, "interrupted; the same command resumes from here")
		return nil, exitStatus(128 + syscall.SIGINT)
	}
	return result, err
}

// A tuningView is a result of tune or tune verify, whose JSON is a J.
type tuningView[J any] interface {
	JSON() J
	WriteTerminal(io.Writer) error
}

func printTuning[J any](cmd *cobra.Command, result tuningView[J], asJSON bool) error {
	if asJSON {
		return printJSON(cmd, result.JSON())
	}
	return result.WriteTerminal(cmd.OutOrStdout())
}
