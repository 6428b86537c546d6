package analyzer

import (
	"errors"
	"fmt"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/nccltune/nccltune/analyzer/internal/tuning"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/view"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
)

type benchCommand struct {
	tuneFlags
	collectives []string
	calls       int
	config      string
}

// benchCollectives are those that the built-in benchmark can run.
var benchCollectives = []nccl.Collective{
	nccl.AllReduce, nccl.AllGather, nccl.ReduceScatter, nccl.Broadcast, nccl.Reduce, nccl.AllToAll, nccl.SendRecv,
}

func newBenchCommand() *cobra.Command {
	var c benchCommand
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Time collectives with the built-in benchmark",
		Long: `Times collectives on this node's GPUs, or on a Slurm allocation, with your job's
own NCCL. It prints a table in the layout of nccl-tests, which import reads.
The exit status is 1 if a result is wrong.`,
		Example: `  nccltune bench
  nccltune bench --collectives allreduce,alltoall --sizes 1MiB-1GiB --datatype bfloat16
  nccltune bench --launcher mpirun --shapes 2x8 --config nccltune-tuning/rules.toml`,
		Args: needs("no arguments", 0, 0),
		RunE: c.run,
	}
	f := cmd.Flags()
	f.StringSliceVar(&c.collectives, "collectives", []string{"allreduce"},
		"a `list` of the five collectives, alltoall and sendrecv; or all")
	c.addKeys(cmd, "launcher", "shapes", "sizes", "factor", "datatype", "graphs", "split", "nccl", "timeout")
	f.Lookup("sizes").Usage = "the sizes to time (default 1KiB-1GiB)"
	f.Lookup("datatype").Usage = "the `type` of the elements (default float)"
	f.IntVar(&c.calls, "calls", 20, "how many are timed at each size")
	f.StringVar(&c.config, "config", "", "a rules `file` to run under")
	f.StringVar(&c.dir, "dir", "", "a `folder` that every node sees (default: this one, under a launcher)")
	addBaselineFlag(cmd, &c.baseline)
	f.BoolVar(&c.asJSON, "json", false, "print JSON")
	return cmd
}

func (c *benchCommand) request(cmd *cobra.Command) (tuning.BenchRequest, error) {
	request := tuning.BenchRequest{Calls: c.calls}
	if c.calls < 1 || c.calls > 10_000 {
		return request, usageError(cmd, errors.New("--calls must be from 1 to 10000"))
	}
	for _, name := range c.collectives {
		collective, err := nccl.ParseCollective(name)
		switch {
		case name == "all":
			request.Collectives = append(request.Collectives, benchCollectives...)
		case err == nil && slices.Contains(benchCollectives, collective):
			request.Collectives = append(request.Collectives, collective)
		default:
			return request, fmt.Errorf("--collectives: %s is not one of %v", diag.Quote(name), benchCollectives)
		}
	}
	if c.config == "" {
		return request, nil
	}
	config, err := loadRules(cmd, c.config)
	if err != nil {
		return request, err
	}
	warn(cmd, config.Faults...)
	request.Rules = config.Rules
	return request, nil
}

func (c *benchCommand) run(cmd *cobra.Command, _ []string) error {
	request, err := c.request(cmd)
	if err != nil {
		return err
	}
	s, err := c.session(cmd, nil, nil)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if err := s.Discover(ctx, tuning.Needs{Shape: true, GPUs: true}); err != nil {
		return err
	}
	if len(s.Plan.Shapes) == 0 {
		return usageError(cmd, errors.New("a launcher needs --shapes, such as 2x8 for two nodes of 8 GPUs"))
	}
	tables, benchErr := s.Bench(ctx, request)
	if len(tables) == 0 {
		return benchErr
	}
	var text strings.Builder
	wrong := 0
	for _, t := range tables {
		text.WriteString(t.Text())
		wrong += t.WrongElements()
	}
	result := struct {
		Tables []view.BenchTable `json:"tables"`
	}{tables}
	return errors.Join(printResult(cmd, c.asJSON, result, text.String(), wrong > 0 && benchErr == nil), benchErr)
}
