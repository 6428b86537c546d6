package workload

import (
	"path/filepath"
	"strconv"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/calllog"
)

// Sources are what a workload was read from.
type Sources struct {
	Inputs []Input
	// Files are all that were opened, which no output may replace.
	Files []string
	// Simulated says that some input is a recording of a simulator, or a generated trace.
	Simulated bool
	// Warnings account for what was skipped, withheld, guessed or approximated.
	Warnings []diag.Problem
}

// An Input is a file that held some of the workload.
type Input struct {
	Path          string
	Kind          string
	Rows, Dropped uint64
}

// Dropped counts the rows that recordings say they lost.
func (s *Sources) Dropped() (rows uint64) {
	for _, in := range s.Inputs {
		rows += in.Dropped
	}
	return rows
}

// RulesCopy is where a folder of recordings keeps the rules with a digest.
func RulesCopy(folder, digest string) string { return filepath.Join(folder, "rules_"+digest+".conf") }

// A Run is the all-reduces of the communication CSVs that have one label.
type Run struct {
	calllog.Label
	// Rows has one for each call on each rank.
	Rows       uint64
	TotalBytes float64
	// UsualBytes is the most frequent size.
	MinBytes, UsualBytes, MaxBytes uint64
}

// Numbers are the batch size and the sequence length, each 0 if it is no number.
func (r Run) Numbers() (batchSize, sequenceLength float64) {
	batch, _ := strconv.ParseUint(r.BatchSize, 10, 64)
	length, _ := strconv.ParseUint(r.SequenceLength, 10, 64)
	return float64(batch), float64(length)
}
