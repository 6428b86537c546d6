package analyzer

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nccltune/nccltune/analyzer/internal/job/doctor"
	"github.com/nccltune/nccltune/analyzer/internal/job/launch"
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/rules"
)

type doctorCommand struct {
	pluginFlags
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
	c.add(cmd)
	f := cmd.Flags()
	f.StringVar(&c.nccl, "nccl", "", "the job's libnccl.so.2, or its `version` (default: search for it)")
	f.BoolVar(&c.json, "json", false, "print JSON")
	f.BoolVar(&c.asNode, "as-node", false, "print one line for the doctor that launched this one")
	cobra.CheckErr(f.MarkHidden("as-node"))
	return cmd
}

func (c *doctorCommand) run(cmd *cobra.Command, launcher []string) (err error) {
	var (
		nodes  []doctor.Node
		checks []doctor.Check
	)
	if len(launcher) > 0 {
		if nodes, checks, err = c.everywhere(cmd, launcher); err != nil {
			return err
		}
	} else {
		nodes = []doctor.Node{c.here()}
		checks = nodes[0].Checks
	}
	switch {
	case c.asNode: // it succeeds, or the launcher would end the others
		_, err = io.WriteString(cmd.OutOrStdout(), nodes[0].Line())
		return err
	case c.json:
		err = printJSON(cmd, struct {
			Healthy bool           `json:"healthy"`
			Checks  []doctor.Check `json:"checks"`
			Nodes   []doctor.Node  `json:"nodes"`
		}{!doctor.HasProblems(checks), checks, append([]doctor.Node{}, nodes...)})
	case len(launcher) == 0 && nodes[0].Ranks > 1:
		err = printChecks(cmd, nodes[0].Name()+": ", append(checks, amongOthers(nodes[0])))
	default:
		err = printChecks(cmd, "", checks)
	}
	if err == nil && doctor.HasProblems(checks) {
		return errFinding
	}
	return err
}

// amongOthers is for a doctor that the user launched on every rank, which cannot see the rest.
func amongOthers(n doctor.Node) doctor.Check {
	c := doctor.Check{Level: doctor.Note, Topic: "nodes", Text: fmt.Sprintf("library %s, rules %s", cmp.Or(n.LibraryDigest, "none"), n.ConfigDigest)}
	if os.Getenv(doctor.LibraryDigestVariable) == "" {
		c.Cure = "`nccltune doctor -- LAUNCHER` compares these across nodes"
	}
	return c
}

// here takes the environment as it is, but for the flags.
func (c *doctorCommand) here() doctor.Node {
	env := launch.Environment(os.Environ())
	library, _ := c.findLibrary() // its absence is a finding
	if c.library != "" || c.byPath {
		plugin := launch.Plugin{Library: library, ByPath: c.byPath}
		env = env.With(slices.DeleteFunc(plugin.Variables(env), func(v launch.Variable) bool {
			return v.Name != launch.TunerVariable && v.Name != launch.PathVariable
		})...)
	}
	for _, v := range []launch.Variable{{Name: launch.ConfigVariable, Value: c.config}, {Name: launch.RecordVariable, Value: c.record}} {
		if v.Value != "" {
			env = env.With(v)
		}
	}
	return doctor.Examine(doctor.Options{Env: env, Library: library, NCCL: c.nccl})
}

func (c *doctorCommand) everywhere(cmd *cobra.Command, launcher []string) ([]doctor.Node, []doctor.Check, error) {
	env := launch.Environment(os.Environ())
	plugin, err := c.plugin(cmd, launcher, env)
	self, selfErr := os.Executable()
	if err := errors.Join(err, selfErr); err != nil {
		return nil, nil, err
	}
	if config, err := rules.Load(plugin.Config); err == nil { // else every node will say why not
		plugin.Digest = config.Digest()
	}
	argv := append(slices.Clone(launcher), self, "doctor", "--as-node", "--nccl="+c.nccl)
	job := launch.Identify(argv).Wrap(launch.Command{Argv: argv, Env: env}, jobVariables(plugin, env))
	process := exec.Command(job.Argv[0], job.Argv[1:]...)
	process.Env, process.Stderr = job.Env, cmd.ErrOrStderr()
	output, err := process.Output()
	if _, ran := errors.AsType[*exec.ExitError](err); err != nil && !ran {
		return nil, nil, diag.At(launcher[0], 0, cmp.Or(errors.Unwrap(err), err))
	}
	nodes := doctor.Collect(string(output))
	checks := doctor.Compare(nodes)
	if err != nil {
		checks = append(checks, doctor.Check{Level: doctor.Problem, Topic: "nodes", Text: launcher[0] + " ended with " + err.Error()})
	}
	return nodes, checks, nil
}

// printChecks writes once, so that the lines of several ranks do not mix.
func printChecks(cmd *cobra.Command, prefix string, checks []doctor.Check) error {
	var out strings.Builder
	problems := 0
	for _, c := range checks {
		fmt.Fprintf(&out, "%s%-8s %-10s %s\n", table.Printable(prefix), table.Printable(string(c.Level)), table.Printable(c.Topic), table.Printable(c.String()))
		if c.Level == doctor.Problem {
			problems++
		}
	}
	fmt.Fprintf(&out, "%s%s\n", table.Printable(prefix), diag.Count(problems, "problem"))
	_, err := io.WriteString(cmd.OutOrStdout(), out.String())
	return err
}
