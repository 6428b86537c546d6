package analyzer

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/nccltune/nccltune/analyzer/internal/input"
	"github.com/nccltune/nccltune/analyzer/internal/msccl/judge"
	"github.com/nccltune/nccltune/analyzer/internal/msccl/matrix"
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
	flags.Var(choiceFlag(&f.runtime, "", judge.Runtimes...), "runtime",
		"also say whether this runtime would use the file: msccl, azure or rccl")
	collectives := []msccl.Collective{
		msccl.AllReduce, msccl.AllGather, msccl.ReduceScatter, msccl.AllToAll, msccl.AllToAllV,
		msccl.Broadcast, msccl.ReduceToRoot, msccl.Gather, msccl.Scatter, msccl.Custom,
	}
	flags.Var(choiceFlag(&f.collective, "", collectives...),
		"collective", "judge the file as this collective, whatever it says it is")
	flags.StringVar(&f.matrix, "matrix", "", "judge the file as the alltoallv of this CSV `file` of counts")
	flags.IntVar(&f.root, "root", 0, "the `rank` that must be the root of a rooted collective (default: any)")
}

func (f *mscclFlags) judge(cmd *cobra.Command, path string) (v judge.Verdict, err error) {
	options := msccl.VerifyOptions{Collective: f.collective, Runtime: f.runtime}
	if cmd.Flags().Changed("root") {
		options.Root = &f.root
	}
	if f.matrix != "" {
		options.Collective = cmp.Or(f.collective, msccl.AllToAllV)
		if options.Collective != msccl.AllToAllV {
			return v, usageError(cmd, fmt.Errorf("--matrix describes an alltoallv, not %s", f.collective))
		}
	}
	if options.Counts, err = readMatrix(cmd, f.matrix); err != nil {
		return v, err
	}
	program, err := readProgram(path)
	if err != nil {
		return v, err
	}
	if v, err = judge.Program(path, program, options); err != nil {
		return v, diag.At(path, 0, err)
	}
	return v, nil
}

func readProgram(path string) (*msccl.Program, error) {
	in, err := input.Open(path)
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
	in, err := input.Open(path)
	if err != nil {
		return nil, err
	}
	defer in.Close()
	counts, skipped, err := matrix.Read(path, in)
	warn(cmd, skipped...)
	return counts, err
}
