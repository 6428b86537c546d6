package analyzer

import (
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nccltune/nccltune/analyzer/internal/output"
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
)

func newImportCommand() *cobra.Command {
	var (
		labels measure.Labels
		path   string
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "import INPUT...",
		Short: "Turn nccl-tests output into a performance CSV",
		Long: `Reads the output of nccl-tests or rccl-tests, as text, JSON or CSV, or a folder
of it, and prints the performance CSV that optimize reads. What a run forced is
taken from the flags or a manifest.csv, else from the log, else from the names of
its file and folders, as in tree-ll128.r2.log. INPUT may be - for standard input.`,
		Example: `  nccltune import sweep/ > performance.csv
  nccltune import tree.log --algorithm tree --collective allreduce`,
		Args: needs("logs or sweep folders", 1, -1),
		RunE: func(cmd *cobra.Command, args []string) error {
			set, err := readMeasurements(cmd, args, labels)
			warn(cmd, set.Warnings...)
			if err != nil {
				return err
			}
			write := table.WriteCSV
			if asJSON {
				write = table.WriteJSON
			}
			if path == "" {
				return write(cmd.OutOrStdout(), measure.Table(set.Samples, set.Failures...))
			}
			return output.NewWriter(set.Files...).Write(path, func(w io.Writer) error {
				return write(w, measure.Table(set.Samples, set.Failures...))
			})
		},
	}
	addLabelFlags(cmd, &labels)
	cmd.Flags().StringVarP(&path, "output", "o", "", "write to this `file` instead")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func addLabelFlags(cmd *cobra.Command, labels *measure.Labels) {
	f := cmd.Flags()
	f.Var(parsed(&labels.Collective, "name", optional(nccl.ParseCollective), ""), "collective",
		"the collective, for logs that do not tell")
	f.Var(parsed(&labels.Algorithm, "name", optional(nccl.ParseAlgorithm), ""), "algorithm",
		"the algorithm that was forced in the logs")
	f.Var(parsed(&labels.Protocol, "name", optional(nccl.ParseProtocol), ""), "protocol",
		"the protocol that was forced in the logs")
	f.Var(parsed(&labels.Channels, "int", optional(parseChannels), ""), "channels",
		"the channel count that was forced in the logs")
	f.Var(parsed(&labels.Nodes, "int", parseCount, ""), "nodes", "the number of nodes, for logs that do not tell")
	f.Var(parsed(&labels.Ranks, "int", parseCount, ""), "ranks", "the number of ranks, for logs that do not tell")
}

// readMeasurements returns the set even with an error, for its warnings.
func readMeasurements(cmd *cobra.Command, paths []string, labels measure.Labels) (*measure.Set, error) {
	set := &measure.Set{Stdin: cmd.InOrStdin()}
	if err := set.ReadAll(paths, labels); err != nil {
		return set, err
	}
	for _, line := range set.Inferred() {
		note(cmd, line)
	}
	if len(set.Samples) == 0 {
		return set, diag.Problem{
			File: strings.Join(paths, ", "), Cause: "there are no measurements",
			Cure: "give the output of a finished run, or a manifest that lists some",
		}
	}
	return set, nil
}
