package analyzer

import (
	"github.com/spf13/cobra"

	"github.com/nccltune/nccltune/analyzer/internal/job/view"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

func newExplainCommand() *cobra.Command {
	var (
		call               rules.Call
		withheld           []nccl.Pair
		registered, asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "explain CONFIG --collective C --bytes N --nodes N --ranks N",
		Short: "Say which rule decides a call, and why",
		Long: `Names the rule that decides a call, the rules that came close, and the
fallbacks. It supposes that NCCL offers every pair it can; name those that your
machine lacks with --withheld. For all-gather and reduce-scatter, --bytes is the
whole buffer, as in nccl-tests.`,
		Example: "  nccltune explain nccl_tuner.conf --collective allreduce --bytes 64MiB --nodes 1 --ranks 8",
		Args:    needs("one rules file", 1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			config, err := loadRules(cmd, args[0])
			if err != nil {
				return err
			}
			warn(cmd, config.Faults...)
			warnIfRefused(cmd, config, call)
			if registered {
				call.RegBuff = 1
			}
			withheld = append(withheld, config.Excluded(call.Collective)...)
			e := rules.Explain(config.Rules, call, withheld)
			return printResult(cmd, asJSON, view.NewExplainJSON(config, e), view.Explain(config, call, e), false)
		},
	}
	f := cmd.Flags()
	f.Var(parsed(&call.Collective, "name", nccl.ParseCollective, ""),
		"collective", "allreduce, allgather, reducescatter, broadcast or reduce")
	f.Var(parsed(&call.Bytes, "size", nccl.ParseSize, ""), "bytes", "size of the call, such as 4096 or 4MiB")
	f.Var(parsed(&call.Nodes, "int", parseCount, ""), "nodes", "nodes of the communicator")
	f.Var(parsed(&call.Ranks, "int", parseCount, ""), "ranks", "ranks of the communicator")
	f.Var(parsed(&call.PipeOps, "int", parseCount, "1"), "pipe-ops", "NCCL's numPipeOps")
	f.BoolVar(&registered, "reg-buff", false, "the buffers are registered, or a CUDA graph is being captured")
	f.Var(parsed(&withheld, "pairs", commaList(nccl.ParsePair), ""),
		"withheld", "what NCCL does not offer, such as ll128,nvls or tree/ll")
	f.BoolVar(&asJSON, "json", false, "print JSON")
	for _, name := range []string{"collective", "bytes", "nodes", "ranks"} {
		cobra.CheckErr(cmd.MarkFlagRequired(name))
	}
	return cmd
}

// warnIfRefused tells of rules that are too many for the plugin's table on the call's communicator.
func warnIfRefused(cmd *cobra.Command, config *rules.Config, call rules.Call) {
	fits := func(r *rules.Rule) bool { return r.Fits(uint64(call.Nodes), uint64(call.Ranks)) }
	layout := rules.LayOut(config.Rules, fits)
	if err := layout.CheckSize(); err != nil {
		refusal := diag.At(config.Path, 0, err)
		refusal.Cause += ", so the plugin would load none for this communicator, whatever is said below"
		warn(cmd, refusal)
	}
}
