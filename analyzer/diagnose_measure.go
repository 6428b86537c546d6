package analyzer

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/nccltune/nccltune/analyzer/internal/health"
	"github.com/nccltune/nccltune/analyzer/internal/health/read"
	"github.com/nccltune/nccltune/analyzer/internal/health/survey"
	"github.com/nccltune/nccltune/analyzer/internal/output"
	"github.com/nccltune/nccltune/analyzer/internal/output/progress"
	"github.com/nccltune/nccltune/analyzer/internal/tuning"
	"github.com/nccltune/nccltune/internal/diag"
)

// measureFlags are those of diagnose with no input.
type measureFlags struct {
	tuneFlags
	rounds int
}

var measureKeys = []string{"launcher", "shapes", "sizes", "nccl", "timeout"}

func (m *measureFlags) add(cmd *cobra.Command) {
	m.addKeys(cmd, measureKeys...)
	f := cmd.Flags()
	f.Lookup("shapes").Usage = "the `shape` to measure, such as 16x8 for 16 nodes of 8 GPUs"
	f.Lookup("sizes").Usage = "the sizes for all the sound nodes together (default 1KiB-1GiB)"
	f.Lookup("timeout").Usage = "for the launcher to start (default 10m); a node hangs after 1m, or after this if less"
	f.IntVar(&m.rounds, "rounds", survey.DefaultPairRounds,
		"how many partners each node meets; as many as there are nodes try every link")
	f.StringVar(&m.dir, "dir", "", "keep the logs in this `folder`, which every node must see")
}

// refuseMeasureFlags is for diagnose with input, which would ignore them.
func refuseMeasureFlags(cmd *cobra.Command) error {
	for _, name := range append([]string{"rounds", "dir"}, measureKeys...) {
		if cmd.Flags().Changed(name) {
			return usageError(cmd, fmt.Errorf("--%s is for measuring, which diagnose does only with no input", name))
		}
	}
	return nil
}

// measure is the command with no input.
func (c *diagnoseCommand) measure(cmd *cobra.Command) error {
	outputs := output.NewWriter()
	if err := outputs.Reserve(c.html); err != nil {
		return err
	}
	result, folder, err := c.measuring.survey(cmd)
	if errors.Is(err, context.Canceled) {
		note(cmd, "interrupted")
		return errors.Join(os.RemoveAll(folder), exitStatus(128+syscall.SIGINT))
	}
	if err != nil {
		return err
	}
	final, others := result.LogFolders()
	report := health.DiagnoseSurvey(result, read.OwnLogs(final), read.OwnLogs(others))
	if len(report.Findings) > 0 || len(result.BrokenLaunches) > 0 || c.measuring.dir != "" {
		note(cmd, "the logs are in "+folder)
	} else if err := os.RemoveAll(folder); err != nil {
		warn(cmd, diag.At(folder, 0, err))
	} else {
		report.LogsRemoved = true
		note(cmd, "the logs show no fault and are removed; --dir keeps them")
	}
	return c.show(cmd, outputs, report)
}

func (m *measureFlags) survey(cmd *cobra.Command) (result *survey.Result, folder string, err error) {
	if m.rounds < 1 || m.rounds > 10_000 {
		return nil, "", usageError(cmd, errors.New("--rounds must be from 1 to 10000"))
	}
	s, err := m.session(cmd, nil, nil)
	if err != nil {
		return nil, "", err
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if err := s.Discover(ctx, tuning.Needs{Shape: true, GPUs: true, BadNodes: true}); err != nil {
		return nil, "", err
	}
	if len(s.Plan.Shapes) != 1 || s.Plan.Shapes[0].Ranks() < 2 {
		return nil, "", usageError(cmd, errors.New("--shapes must give one shape, such as 2x8 for two nodes of 8 GPUs"))
	}
	steps := progress.NewSteps(cmd.ErrOrStderr())
	defer steps.Clear()
	show := func(round int, phase string) { steps.Show(phase, fmt.Sprint("round ", round)) }
	return s.Survey(ctx, survey.Request{Shape: s.Plan.Shapes[0], PairRounds: m.rounds, Progress: show})
}
