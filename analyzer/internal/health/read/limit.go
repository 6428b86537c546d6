package read

import (
	"fmt"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/nccllog"
)

// The input.Allowance of all the files, in results of a benchmark. Each file has limits of its own besides.
const (
	rowsAllowed = 2_000_000
	bytesPerRow = 8
	// A process of a log, or a run of a benchmark, takes about the memory of so many rows.
	rowsPerProcess = 32
)

var errExpandsTooMuch = diag.Problem{
	Cause: fmt.Sprintf("the files are past the limit of %d results, and one more for each %d bytes on disk, "+
		"where a process or a run counts as %d", rowsAllowed, bytesPerRow, rowsPerProcess),
	Cure: "give fewer runs at a time; if the files are compressed, unpack them",
}

func countRows(logs []*nccllog.Log, benchmarks []Benchmark, results []Result) int {
	rows := len(results)
	for _, log := range logs {
		rows += rowsPerProcess * len(log.Processes)
	}
	for i := range benchmarks {
		rows += rowsPerProcess + len(benchmarks[i].Rows)
	}
	return rows
}
