package analyzer

import (
	"errors"
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nccltune/nccltune/analyzer/internal/msccl/generate"
	"github.com/nccltune/nccltune/analyzer/internal/msccl/judge"
	"github.com/nccltune/nccltune/analyzer/internal/msccl/view"
	"github.com/nccltune/nccltune/analyzer/internal/output"
	"github.com/nccltune/nccltune/analyzer/msccl"
	"github.com/nccltune/nccltune/internal/nccl"
)

type generateFlags struct {
	generate.Spec
	placement      msccl.Placement
	matrix, output string
	asJSON         bool
}

func newMSCCLGenerateCommand() *cobra.Command {
	var f generateFlags
	var algorithms strings.Builder
	for _, offer := range generate.Catalogue() {
		fmt.Fprintf(&algorithms, "\n  %-15s%s", offer.Collective, strings.Join(offer.Algorithms, ", "))
	}
	cmd := &cobra.Command{
		Use:   "generate",
		Short: "Write a verified file for a standard algorithm",
		Long: `Writes an algorithm for a number of GPUs, spread over as many channels as
the runtime's limits demand. The file is verified before it is written.

Collectives and their algorithms, the default first:` + algorithms.String(),
		Example: "  nccltune msccl generate --collective allreduce --algorithm ring" +
			" --nodes 1 --gpus-per-node 8 -o ring.xml\n" +
			"  nccltune msccl generate --collective allgather --algorithm inter-first" +
			" --inter-node tree --nodes 16 --runtime rccl -o gather.xml\n" +
			"  nccltune msccl generate --collective alltoallv --algorithm two-step" +
			" --nodes 2 --matrix counts.csv -o exchange.xml",
		Args: needs("only flags", 0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.Collective, "collective", "", "the `name` of one above (required)")
	flags.StringVar(&f.Algorithm, "algorithm", "", "the `name` of one of the collective's")
	flags.IntVar(&f.Nodes, "nodes", 1, "number of nodes; ranks are numbered node by node")
	flags.IntVar(&f.GPUsPerNode, "gpus-per-node", 8,
		"GPUs in each node; with --matrix, the default follows from its size")
	flags.StringVar(&f.InterNode, "inter-node", "",
		"a hierarchical algorithm's `pattern` across nodes: ring, mesh or tree (default ring)")
	flags.StringVar(&f.IntraNode, "intra-node", "", "its `pattern` inside a node (default mesh)")
	flags.StringVar(&f.matrix, "matrix", "",
		"an alltoallv's CSV `file` of counts: a row per sender, a column per receiver")
	flags.IntVar(&f.Root, "root", 0, "the `rank` that a broadcast starts from")
	flags.IntVar(&f.Instances, "instances", 1, "copies that run side by side, each on its share of the data")
	flags.IntVar(&f.Channels, "channels", 1, "channels among which the transfers of a link take turns, at least")
	flags.Var(choiceFlag(&f.Protocol, msccl.Simple, msccl.Simple, msccl.LL, msccl.LL128),
		"protocol", "Simple, LL or LL128")
	flags.Var(choiceFlag(&f.placement, "", msccl.InPlace, msccl.OutOfPlace, "both"),
		"placement", "inplace, outofplace or both (default: all that the algorithm serves)")
	flags.Var(parsed(&f.MinBytes, "size", parseSignedSize, ""), "min-bytes", "the smallest call that uses the file")
	flags.Var(parsed(&f.MaxBytes, "size", parseSignedSize, nccl.ExactSize(msccl.DefaultMaxBytes)),
		"max-bytes", "the largest; 0 for no limit")
	flags.Var(choiceFlag(&f.Runtime, msccl.Azure, judge.Runtimes...),
		"runtime", "the runtime that must load it: msccl, azure or rccl")
	flags.StringVarP(&f.output, "output", "o", "", "the XML `file` (default: standard output)")
	flags.BoolVar(&f.asJSON, "json", false, "with -o, describe the file as JSON")
	return cmd
}

func (f *generateFlags) run(cmd *cobra.Command) error {
	if err := f.complete(cmd); err != nil {
		return err
	}
	p, err := generate.Generate(f.Spec)
	if err != nil {
		return err
	}
	write := func(w io.Writer) error {
		_, err := p.WriteTo(w)
		return err
	}
	if f.prints() {
		err = write(cmd.OutOrStdout())
	} else {
		err = output.NewWriter(f.matrix).Write(f.output, write)
	}
	if err != nil {
		return err
	}
	generated := view.NewGenerated(f.output, p)
	note(cmd, generated.String())
	for _, o := range judge.OnRuntime(p, f.Runtime).Obstacles {
		note(cmd, fmt.Sprintf("on %s, %s", f.Runtime, o.Message))
	}
	return printResult(cmd, f.asJSON, generated, "", false)
}

func (f *generateFlags) prints() bool { return f.output == "" || f.output == "-" }

func parseSignedSize(text string) (int64, error) {
	size, err := nccl.ParseSize(text)
	return int64(min(size, math.MaxInt64)), err
}

// complete fills in the parts of the Spec that no flag gives directly.
func (f *generateFlags) complete(cmd *cobra.Command) (err error) {
	if f.Collective == "" {
		return usageError(cmd, errors.New("--collective is required"))
	}
	if f.asJSON && f.prints() {
		return usageError(cmd, errors.New("--json needs -o, since the XML would go to standard output too"))
	}
	if f.placement != "" {
		f.InPlace = f.placement != msccl.OutOfPlace
		f.OutOfPlace = f.placement != msccl.InPlace
	}
	f.Counts, err = readMatrix(cmd, f.matrix)
	if f.Counts != nil && f.Nodes > 0 && len(f.Counts)%f.Nodes == 0 && !cmd.Flags().Changed("gpus-per-node") {
		f.GPUsPerNode = len(f.Counts) / f.Nodes
	}
	return err
}
