package analyzer

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nccltune/nccltune/analyzer/internal/files"
	mscclpage "github.com/nccltune/nccltune/analyzer/internal/msccl/view"
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/rankset"
)

// drawnPage is what --json says of the page.
type drawnPage struct {
	Page string `json:"page"`
	mscclVerdict
}

func newMSCCLShowCommand() *cobra.Command {
	var (
		flags  mscclFlags
		output string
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
			j, err := flags.judge(cmd, args[0])
			if err != nil {
				return err
			}
			for _, gpu := range gpus {
				if gpu >= j.program.Ranks {
					return fmt.Errorf("--gpus names gpu %d; give ranks from 0 to %d", gpu, j.program.Ranks-1)
				}
			}
			name := filepath.Base(j.path)
			if output == "" {
				output = strings.TrimSuffix(strings.TrimSuffix(name, ".gz"), ".xml") + ".html"
			}
			if err := files.Spare(output, j.path, flags.matrix); err != nil {
				return err
			}
			subject := mscclpage.Subject{File: name, Program: j.program, Report: j.report, Summary: j.summary(), Verdict: j.verdict(), GPUs: gpus}
			for _, runtime := range mscclRuntimes {
				if j.runtime == "" || j.runtime == runtime {
					subject.Runtimes = append(subject.Runtimes, mscclpage.RuntimeCheck{Runtime: runtime, Obstacles: obstaclesOn(j.program, runtime)})
				}
			}
			if err := files.Write(output, mscclpage.New(subject).Write); err != nil {
				return err
			}
			if len(j.report.Faults) > 0 {
				note(cmd, fmt.Sprintf("%s is wrong: the page marks %s", j.path, j.verdict()))
			}
			if asJSON {
				return printJSON(cmd, drawnPage{output, newMSCCLVerdict(j)})
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), table.Printable(output))
			return err
		},
	}
	flags.add(cmd)
	cmd.Flags().StringVarP(&output, "output", "o", "", "the page's `file` (default: FILE's name with .html, in the working directory)")
	cmd.Flags().Var(parsed(&gpus, "ranks", rankset.Parse, ""), "gpus", "those to draw, as in 0-3,8 (default: as many as can be read, those with faults first)")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the page's path and the verdict as JSON")
	return cmd
}
