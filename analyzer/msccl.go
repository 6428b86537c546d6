package analyzer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/nccltune/nccltune/analyzer/internal/files"
	countmatrix "github.com/nccltune/nccltune/analyzer/internal/msccl/matrix"
	"github.com/nccltune/nccltune/analyzer/msccl"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/textfile"
)

func newMSCCLCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "msccl",
		Short: "Verify, generate and draw custom collectives in MSCCL XML",
		Example: `  nccltune msccl generate --collective allreduce --algorithm ring --gpus-per-node 8 -o ring.xml
  nccltune msccl verify ring.xml --runtime azure
  nccltune msccl show ring.xml`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				return usageError(cmd, fmt.Errorf("%s is not one of verify, generate and show", diag.Quote(args[0])))
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newMSCCLVerifyCommand(), newMSCCLGenerateCommand(), newMSCCLShowCommand())
	return cmd
}

var mscclRuntimes = []msccl.Runtime{msccl.MSCCL, msccl.Azure, msccl.RCCL}

// choiceFlag takes one of some names, in any letter case.
func choiceFlag[T ~string](target *T, byDefault T, choices ...T) pflag.Value {
	return parsed(target, "name", func(text string) (T, error) {
		var names []string
		for _, choice := range choices {
			if textfile.Fold(string(choice)) == textfile.Fold(text) {
				return choice, nil
			}
			names = append(names, string(choice))
		}
		return "", errors.New("use one of " + strings.Join(names, ", "))
	}, string(byDefault))
}

// mscclFlags are what verify and show may be told about a file.
type mscclFlags struct {
	runtime    msccl.Runtime
	collective msccl.Collective
	matrix     string
	root       int
}

func (f *mscclFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.Var(choiceFlag(&f.runtime, "", mscclRuntimes...), "runtime", "also say whether this runtime would use the file: msccl, azure or rccl")
	flags.Var(choiceFlag(&f.collective, "", msccl.AllReduce, msccl.AllGather, msccl.ReduceScatter, msccl.AllToAll, msccl.AllToAllV,
		msccl.Broadcast, msccl.ReduceToRoot, msccl.Gather, msccl.Scatter, msccl.Custom), "collective", "judge the file as this collective, whatever it says it is")
	flags.StringVar(&f.matrix, "matrix", "", "judge the file as the alltoallv of this CSV `file` of counts")
	flags.IntVar(&f.root, "root", 0, "the `rank` that must be the root of a rooted collective (default: any)")
}

// A judgedProgram is a file, and the verdict on it.
type judgedProgram struct {
	path       string
	program    *msccl.Program
	collective msccl.Collective // that it was judged as
	runtime    msccl.Runtime    // that was asked about, if any
	report     *msccl.Report
}

func (f *mscclFlags) judge(cmd *cobra.Command, path string) (j *judgedProgram, err error) {
	j = &judgedProgram{path: path, collective: f.collective, runtime: f.runtime}
	options := msccl.VerifyOptions{Runtime: f.runtime}
	if cmd.Flags().Changed("root") {
		options.Root = &f.root
	}
	if f.matrix != "" {
		if j.collective = cmp.Or(f.collective, msccl.AllToAllV); j.collective != msccl.AllToAllV {
			return nil, usageError(cmd, fmt.Errorf("--matrix describes an alltoallv, not %s", j.collective))
		}
	}
	if options.Counts, err = readMatrix(cmd, f.matrix); err != nil {
		return nil, err
	}
	if j.program, err = readProgram(path); err != nil {
		return nil, err
	}
	j.collective = cmp.Or(j.collective, j.program.Collective)
	options.Collective = j.collective
	if j.report, err = j.program.Verify(options); err != nil {
		return nil, diag.At(path, 0, err)
	}
	return j, nil
}

func readProgram(path string) (*msccl.Program, error) {
	in, err := files.Open(path)
	if err != nil {
		return nil, err
	}
	defer in.Close()
	p, err := msccl.Read(in)
	if syntax, ok := errors.AsType[*msccl.SyntaxError](err); ok {
		err = diag.Problem{Line: syntax.Line, Cause: syntax.Cause, Cure: syntax.Cure}
	}
	if err != nil {
		return nil, diag.At(path, 0, err)
	}
	return p, nil
}

// readMatrix gives nil for no path.
func readMatrix(cmd *cobra.Command, path string) ([][]int, error) {
	if path == "" {
		return nil, nil
	}
	in, err := files.Open(path)
	if err != nil {
		return nil, err
	}
	defer in.Close()
	counts, skipped, err := countmatrix.Read(path, in)
	warn(cmd, skipped...)
	return counts, err
}

func obstaclesOn(p *msccl.Program, runtime msccl.Runtime) []msccl.Obstacle {
	obstacles, _ := p.CheckRuntime(runtime) // fails only for an unknown runtime
	return obstacles
}

func usable(obstacles []msccl.Obstacle) bool {
	return !slices.ContainsFunc(obstacles, func(o msccl.Obstacle) bool { return o.Effect != msccl.Restricted })
}

// runtimesUsing lists those that would run the program.
func runtimesUsing(p *msccl.Program) (names []string) {
	for _, runtime := range mscclRuntimes {
		if usable(obstaclesOn(p, runtime)) {
			names = append(names, string(runtime))
		}
	}
	return names
}

var placementWords = map[msccl.Placement]string{msccl.InPlace: "in place", msccl.OutOfPlace: "out of place"}

// summary reads "allreduce on 8 GPUs, Simple, in place".
func (j *judgedProgram) summary() string {
	what := string(j.collective)
	if j.report.Root != msccl.None {
		what += fmt.Sprintf(" with root %d", j.report.Root)
	}
	var placements []string
	for _, p := range j.report.Placements {
		placements = append(placements, placementWords[p])
	}
	return fmt.Sprintf("%s on %s, %s, %s", what, diag.Count(j.program.Ranks, "GPU"), j.program.Protocol, strings.Join(placements, " and "))
}

func (j *judgedProgram) verdict() string {
	switch r := j.report; {
	case r.MoreFaults:
		return fmt.Sprintf("more than %s", diag.Count(len(r.Faults), "fault"))
	case len(r.Faults) > 0:
		return diag.Count(len(r.Faults), "fault")
	case !r.ResultChecked:
		return "no race or deadlock; the result is not checked, as the file cannot state it (for an alltoallv, give --matrix)"
	}
	return "the result is right, with no race or deadlock"
}
