package analyzer

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/nccltune/nccltune/analyzer/internal/output"
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/traces/traceset"
	"github.com/nccltune/nccltune/internal/nccl"
)

type extractsJSON struct {
	Extracts []string `json:"extracts"`
}

func newExtractCommand() *cobra.Command {
	var inputs traceInputs
	var folder string
	var task nccl.Process
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "extract DIR|FILE... -o DIR",
		Short: "Reduce traces to small extracts, on many machines at once",
		Long: `Reduces each trace to a small file that report reads like the trace
itself, with the same result. Under mpirun or srun, each task takes its share of
the files, which all of them must see. For traces on each node's own disk, run
one task on each node with --tasks 1.`,
		Example: `  mpirun -n 64 nccltune report extract traces/ -o extracts/
  nccltune report extracts/`,
		Args: needs("folders or files of traces", 1, -1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			switch {
			case folder == "":
				return usageError(cmd, errors.New("say where the extracts go, with -o DIR"))
			case !cmd.Flags().Changed("tasks") && !cmd.Flags().Changed("task"):
				if task, err = nccl.LaunchedTask(os.Getenv); err != nil {
					return fmt.Errorf("%w; pass --task and --tasks", err)
				}
			case task.Rank < 0 || task.Rank >= task.Count:
				return usageError(cmd, errors.New("--task counts from 0, and must be below --tasks"))
			}
			set, err := traceset.InPaths(args...)
			if err != nil {
				return err
			}
			outputs := output.NewWriter(set.Paths()...).NewBatch()
			set.Share(task)
			var written []string
			err = inputs.reading(cmd, set, func(o traceset.Options) error {
				written, err = set.Extract(outputs, folder, o)
				return err
			})
			if failure := outputs.Finish(); failure != nil {
				return failure
			}
			if err == nil && len(written) == 0 && task.Count == 1 {
				return errors.New("found no trace to extract; give the folder that the profiler wrote to")
			}
			if asJSON {
				return errors.Join(err, printJSON(cmd, extractsJSON{append([]string{}, written...)}))
			}
			for _, path := range written {
				fmt.Fprintln(cmd.OutOrStdout(), table.Printable(path))
			}
			return err
		},
	}
	cmd.Flags().StringVarP(&folder, "output", "o", "", "write the extracts into this `folder`")
	cmd.Flags().IntVar(&task.Rank, "task", 0, "this task's number, from 0 (default: as mpirun or srun says)")
	cmd.Flags().IntVar(&task.Count, "tasks", 0, "tasks that share the files (default: as mpirun or srun says)")
	cmd.Flags().BoolVar(&asJSON, "json", false, "list the extracts as JSON")
	inputs.addReadFlags(cmd)
	return cmd
}
