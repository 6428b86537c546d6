package analyzer

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/nccltune/nccltune/analyzer/internal/job/doctor"
	"github.com/nccltune/nccltune/analyzer/internal/job/launch"
	"github.com/nccltune/nccltune/analyzer/internal/job/view"
	"github.com/nccltune/nccltune/internal/rules"
)

type doctorCommand struct {
	request      launch.Request
	nccl         string
	json, asNode bool
}

func newDoctorCommand() *cobra.Command {
	var c doctorCommand
	cmd := &cobra.Command{
		Use:   "doctor [-- LAUNCHER...]",
		Short: "Load the plugin as NCCL would, and report what would make a job run untuned or abort",
		Long: `Examines the library, the rules, NCCL's release and the variables of this
environment, and exits with 1 for a problem. It needs no GPU.

Given a launcher, it runs itself through that, set up as by "nccltune run", and
checks that every node has the same library and rules. A rank that fails to load
the plugin runs untuned beside those that did, which can hang the job.`,
		Example: `  nccltune doctor --config nccl_tuner.conf
  nccltune doctor --config nccl_tuner.conf -- srun -N 4 --ntasks-per-node 1`,
		Args: cobra.ArbitraryArgs,
		RunE: c.run,
	}
	addPluginFlags(cmd, &c.request)
	f := cmd.Flags()
	f.StringVar(&c.nccl, "nccl", "", "the job's libnccl.so.2, or its `version` (default: search for it)")
	f.BoolVar(&c.json, "json", false, "print JSON")
	f.BoolVar(&c.asNode, "as-node", false, "print one line for the doctor that launched this one")
	cobra.CheckErr(f.MarkHidden("as-node"))
	return cmd
}

func (c *doctorCommand) run(cmd *cobra.Command, argv []string) error {
	report, err := c.examine(cmd, launch.NewCommand(argv, os.Environ()))
	if err != nil {
		return err
	}
	if c.asNode && len(report.Nodes) > 0 { // it succeeds, or the launcher would end the others
		return printText(cmd, report.Nodes[0].Line())
	}
	return printResult(cmd, c.json, view.NewDoctorJSON(report), view.Doctor(report), !report.Healthy())
}

func (c *doctorCommand) examine(cmd *cobra.Command, launcher launch.Command) (doctor.Report, error) {
	if len(launcher.Argv) == 0 {
		return doctor.Examine(c.request, launcher.Env, c.nccl), nil
	}
	if err := launch.CheckStartsRanks(launcher.Argv); err != nil {
		return doctor.Report{}, err
	}
	setup, err := c.request.Resolve(launcher)
	if err != nil {
		return doctor.Report{}, err
	}
	found, err := doctor.FindBaseline(c.request.Baseline, launcher, c.nccl)
	if err != nil {
		return doctor.Report{}, err
	}
	found.AddTo(&setup)
	if config, err := rules.Load(setup.Config); err == nil { // else every node will say why not
		setup.UseRules(config, launcher)
	}
	describeSetup(cmd, setup)
	return doctor.ExamineCluster(setup.Plugin, launcher, c.nccl, cmd.ErrOrStderr())
}
