package analyzer

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/nccltune/nccltune/analyzer/internal/files"
	"github.com/nccltune/nccltune/analyzer/internal/job/doctor"
	"github.com/nccltune/nccltune/analyzer/internal/job/launch"
	"github.com/nccltune/nccltune/analyzer/internal/workload"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/calllog"
	"github.com/nccltune/nccltune/internal/rules"
)

type runCommand struct {
	pluginFlags
	dryRun bool
}

func newRunCommand() *cobra.Command {
	var c runCommand
	cmd := &cobra.Command{
		Use:   "run [--config FILE] [--record DIR] -- COMMAND...",
		Short: "Start a job with the plugin set up on every rank",
		Long: `Checks the rules, sets NCCL's variables and has mpirun, srun or torchrun pass them
to every rank. A rank that reads other rules fails at once, and ends the job.
The command then takes this process's place, so its signals and exit status are
its own. Put "nccltune run" right before the launcher, not before a script that
holds one.`,
		Example: `  nccltune run --record recording -- torchrun --nproc-per-node 8 train.py
  nccltune run --config nccl_tuner.conf -- srun -N 4 --ntasks-per-node 8 python train.py`,
		Args: needs("a command", 1, -1),
		RunE: c.run,
	}
	c.add(cmd)
	cmd.Flags().BoolVar(&c.dryRun, "dry-run", false, "print the command line, and start nothing")
	return cmd
}

func (c *runCommand) run(cmd *cobra.Command, argv []string) error {
	env := launch.Environment(os.Environ())
	plugin, err := c.plugin(cmd, argv, env)
	if err == nil {
		err = doctor.Loadable(plugin.Library)
	}
	if err != nil {
		return err
	}
	config, err := checkRules(cmd, plugin, env)
	if err != nil {
		return err
	}
	plugin.Digest = config.Digest()
	warnings, err := doctor.Preflight(env, config)
	if err != nil {
		return err
	}
	warn(cmd, warnings...)
	job := launch.Identify(argv).Wrap(launch.Command{Argv: argv, Env: env}, jobVariables(plugin, env))
	if c.dryRun {
		_, err := fmt.Fprintln(cmd.OutOrStdout(), job.Line(env))
		return err
	}
	program, err := exec.LookPath(argv[0])
	if err != nil && !errors.Is(err, exec.ErrDot) {
		return diag.At(argv[0], 0, errors.Unwrap(err))
	}
	if err := prepareRecording(cmd, plugin, config); err != nil {
		return err
	}
	err = syscall.Exec(program, job.Argv, job.Env)
	if errors.Is(err, syscall.ENOEXEC) { // a script with no first line, as a shell would run it
		err = syscall.Exec("/bin/sh", slices.Concat([]string{"sh", program}, job.Argv[1:]), job.Env)
	}
	return diag.At(program, 0, err)
}

// checkRules refuses a line that cannot be read. A rule that merely never applies does no harm.
func checkRules(cmd *cobra.Command, plugin launch.Plugin, env launch.Environment) (*rules.Config, error) {
	if plugin.Config == "" {
		if plugin.Record == "" && env.Get("SU_ALGO") == "" {
			warn(cmd, diag.Problem{Cause: "there are no rules and nothing is recorded, so the plugin will do nothing", Cure: "give --config or --record"})
		}
		return &rules.Config{}, nil
	}
	config, err := rules.Load(plugin.Config)
	if err != nil {
		return nil, err
	}
	const most = 10
	var faults []error
	findings := config.Review()
	for i, f := range findings {
		if f.Kind == rules.BadLine && len(faults) < most {
			faults = append(faults, f.Problem)
		} else if i < most {
			warn(cmd, f.Problem)
		}
	}
	if len(findings) > most {
		note(cmd, fmt.Sprintf("`nccltune check` lists all %d findings", len(findings)))
	}
	if want := strings.TrimSpace(env.Get(launch.DigestVariable)); want != "" && !strings.EqualFold(want, config.Digest()) {
		faults = append(faults, diag.Problem{File: plugin.Config, Cause: "its digest is " + config.Digest() + ", but " + launch.DigestVariable + " is " + diag.Quote(want), Cure: "give this node the same rules, or unset that"})
	}
	return config, errors.Join(faults...)
}

// prepareRecording fails now rather than after the job, and leaves a copy of
// the rules for `workload` to account for.
func prepareRecording(cmd *cobra.Command, plugin launch.Plugin, config *rules.Config) error {
	if plugin.Record == "" {
		return nil
	}
	if err := os.MkdirAll(plugin.Record, 0o777); err != nil {
		return diag.At(plugin.Record, 0, err)
	}
	if err := doctor.Writable(plugin.Record); err != nil {
		return err
	}
	if old, _ := calllog.Find(plugin.Record); len(old.Calls) > 0 {
		note(cmd, plugin.Record+" holds earlier recordings, which `nccltune workload` will add to this run's")
	}
	if len(config.Rules) == 0 {
		return nil
	}
	text, err := os.ReadFile(plugin.Config)
	if err != nil {
		return diag.At(plugin.Config, 0, err)
	}
	return files.WriteText(workload.RulesCopy(plugin.Record, plugin.Digest), string(text))
}
