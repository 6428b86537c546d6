package analyzer

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nccltune/nccltune/analyzer/internal/msccl/view"
	"github.com/nccltune/nccltune/analyzer/internal/output"
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/rankset"
)

func newMSCCLShowCommand() *cobra.Command {
	var (
		flags  mscclFlags
		page   string
		gpus   rankset.Set
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "show FILE",
		Short: "Draw a file's schedule, critical path and links as an HTML page",
		Long: `Draws every thread block's steps, the critical path and the chunks that each
link carries, and marks what verify finds. It prints the path of the page, and
exits with 0 for a wrong file too.`,
		Example: `  nccltune msccl show allreduce.xml
  nccltune msccl show allreduce.xml --gpus 0,1,8 -o schedule.html`,
		Args: needs("one XML file", 1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			v, err := flags.judge(cmd, args[0])
			if err != nil {
				return err
			}
			for _, gpu := range gpus {
				if gpu >= v.Program.Ranks {
					return fmt.Errorf("--gpus names gpu %d; give ranks from 0 to %d", gpu, v.Program.Ranks-1)
				}
			}
			if page == "" {
				page = strings.TrimSuffix(strings.TrimSuffix(filepath.Base(v.File), ".gz"), ".xml") + ".html"
			}
			if err := output.NewWriter(v.File, flags.matrix).Write(page, view.Page(v, gpus).Write); err != nil {
				return err
			}
			if !v.Correct() {
				note(cmd, fmt.Sprintf("%s is wrong: the page marks %s", v.File, view.Outcome(v)))
			}
			return printResult(cmd, asJSON, view.NewVerdictJSON(v, page), table.Printable(page)+"\n", false)
		},
	}
	flags.add(cmd)
	cmd.Flags().StringVarP(&page, "output", "o", "",
		"the page's `file` (default: FILE's name with .html, in the working directory)")
	cmd.Flags().Var(parsed(&gpus, "ranks", rankset.Parse, ""), "gpus",
		"those to draw, as in 0-3,8 (default: as many as can be read, those with faults first)")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the page's path and the verdict as JSON")
	return cmd
}
