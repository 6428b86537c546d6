// Package analyzer is the nccltune command line. Each command is one file of
// flags and wiring; the work is done by the packages under internal.
package analyzer

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/nccltune/nccltune/analyzer/internal/output"
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/version"
)

// An exitStatus ends a command that has already said all it has to say.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

const (
	// errFinding is returned by a command that worked and found a fault.
	errFinding exitStatus = 1
	// statusUnusable is for every other error: bad input or usage.
	statusUnusable = 2
)

// Main runs nccltune with the given arguments, less the program's name, and
// returns its exit status: 0 for success, 1 for a finding, 2 for unusable
// input or usage.
func Main(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := newRoot()
	root.SetArgs(append([]string{}, args...)) // cobra takes nil to mean os.Args
	root.SetIn(stdin)
	results := output.NewStream(stdout)
	root.SetOut(results)
	root.SetErr(stderr)
	err := root.Execute()
	if results.Err() != nil {
		err = withWriteFailure(err, results.Err())
	}
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	for line := range strings.Lines(err.Error()) {
		if text := strings.TrimSpace(line); text != "" {
			fmt.Fprintln(stderr, "nccltune:", table.Printable(text))
		}
	}
	return statusUnusable
}

// withWriteFailure says once that standard output failed, beside whatever else went wrong.
func withWriteFailure(err, failure error) error {
	problem := diag.At("standard output", 0, failure)
	problem.Cure = "the result is incomplete, so send it elsewhere or make room"
	_, isStatus := errors.AsType[exitStatus](err)
	if err == nil || isStatus || err.Error() == failure.Error() {
		return problem
	}
	return errors.Join(err, problem)
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "nccltune",
		Short: "Find where NCCL is slow, prove the gain, and apply it",
		Long: `Find where NCCL is slow, prove the gain, and apply it.

Flags may be spelt with - or _. The exit status is 0 for success, 1 for a
finding, and 2 for unusable input or usage.`,
		Example: `  nccltune diagnose job.log   # is NCCL as fast as it should be?
  nccltune tune               # make all-reduce faster
  nccltune report traces/     # why is my step slow?
  nccltune ranks dumps/       # why did my job hang?`,
		Version:       version.Number,
		SilenceErrors: true,
		SilenceUsage:  true,

		PersistentPreRun: warnOfSwallowedWords,
	}
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	group("Check a cluster:", newDiagnoseCommand())
	group("Make rules:", newTuneCommand(), newBenchCommand(), newImportCommand(), newOptimizeCommand())
	group("Use them:", newRunCommand(), newDoctorCommand(), newCheckCommand(), newExplainCommand())
	group("Understand a job:", newWorkloadCommand(), newReportCommand(), newCompareCommand(), newRanksCommand())
	group("Write a collective:", newMSCCLCommand())
	root.AddCommand(newVersionCommand())
	keepFlagOrder(root)
	root.SetGlobalNormalizationFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(strings.ReplaceAll(name, "_", "-"))
	})
	root.SetFlagErrorFunc(usageError)
	return root
}

// Help lists commands and flags as they are declared, the most used first.
func init() { cobra.EnableCommandSorting = false }

func keepFlagOrder(cmd *cobra.Command) {
	cmd.Flags().SortFlags = false
	for _, child := range cmd.Commands() {
		keepFlagOrder(child)
	}
}
