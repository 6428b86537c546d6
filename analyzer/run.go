package analyzer

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/nccltune/nccltune/analyzer/internal/job"
	"github.com/nccltune/nccltune/analyzer/internal/job/launch"
	"github.com/nccltune/nccltune/internal/rules"
)

type runCommand struct {
	request launch.Request
	dumps   string
	dryRun  bool
}

func newRunCommand() *cobra.Command {
	var c runCommand
	cmd := &cobra.Command{
		Use:   "run [--config FILE] [--record DIR] [--dumps DIR] -- COMMAND...",
		Short: "Start a job with the plugin set up on every rank",
		Long: `Checks the rules, sets NCCL's variables and has mpirun, srun or torchrun pass them
to every rank. A rank that reads other rules fails at once, and ends the job.
The command then takes this process's place, so its signals and exit status are
its own. Put "nccltune run" right before the launcher, not before a script that
holds one.`,
		Example: `  nccltune run --record recording -- torchrun --nproc-per-node 8 train.py
  nccltune run --config nccl_tuner.conf -- srun -N 4 --ntasks-per-node 8 python train.py`,
		SuggestFor: []string{"record"},
		Args:       needs("a command", 1, -1),
		RunE:       c.run,
	}
	addPluginFlags(cmd, &c.request)
	cmd.Flags().StringVar(&c.dumps, "dumps", "",
		"have PyTorch write dumps for \"nccltune ranks\" into this `folder` when NCCL times out")
	cmd.Flags().BoolVar(&c.dryRun, "dry-run", false, "print the command line, and start nothing")
	return cmd
}

// addPluginFlags adds those that `run` and `doctor` share.
func addPluginFlags(cmd *cobra.Command, r *launch.Request) {
	f := cmd.Flags()
	f.SetInterspersed(false) // the rest are the job's
	f.StringVar(&r.Config, "config", "",
		"the rules `file` (default: NCCL_TUNER_CONFIG_FILE, else "+rules.DefaultPath+" if there is one)")
	f.StringVar(&r.Record, "record", "",
		"record calls and GPU timings into this `folder` (default: NCCL_TUNER_LOG_DIR)")
	f.BoolVar(&r.NoTimings, "no-timings", false, "record calls only, without NCCL's profiler")
	f.StringVar(&r.Library, "library", "", "the plugin's `file` (default: the one that came with nccltune)")
	f.BoolVar(&r.ByPath, "by-path", false, "name the library by its path, and leave LD_LIBRARY_PATH alone")
	addBaselineFlag(cmd, &r.Baseline)
}

func addBaselineFlag(cmd *cobra.Command, choice *string) {
	cmd.Flags().StringVar(choice, "baseline", "",
		"the `tuner` that decides where no rule fires: a library, or none (default: the one that NCCL would load)")
}

func describeSetup(cmd *cobra.Command, s launch.Setup) {
	for _, text := range s.Notes {
		note(cmd, text)
	}
	warn(cmd, s.Warnings...)
}

func (c *runCommand) run(cmd *cobra.Command, argv []string) error {
	j, err := job.PrepareWithDumps(c.request, c.dumps, launch.NewCommand(argv, os.Environ()))
	describeSetup(cmd, j.Setup)
	if err != nil {
		return err
	}
	if c.dryRun {
		return printText(cmd, j.Command.Line(os.Environ())+"\n")
	}
	err = j.Exec()
	if len(argv) > 1 && argv[1] == "--" {
		const hint = "the word before -- was taken for the program; give rules with --config, and a folder with --record"
		return errors.Join(err, errors.New(hint))
	}
	return err
}
