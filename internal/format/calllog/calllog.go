// Package calllog reads what the plugin records: the tuner's calls, the
// profiler's timings, and the communication CSV. csrc/rows.c writes them.
//
// A reader streams like bufio.Scanner. A row that cannot be read is skipped and
// accounted for, since a recording that a crash has cut short is still good.
package calllog

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
)

// Version is the newest format that this release reads and writes.
const Version = 1

// Unknown stands for a rank or another number that the plugin was not told.
const Unknown = -1

// An Origin is one rank of one communicator. The rows of a file that have the
// same share a pointer.
type Origin struct {
	Host string
	// Rank is the process's in the job, as its launcher told it; or Unknown.
	Rank int
	// Comm is the same on all ranks, and new in every run. A tuner is told it
	// from NCCL 2.28.
	Comm         uint64
	HasComm      bool
	Nodes, Ranks int

	// Only calls have the digest of the rules, and a Context that tells apart
	// the communicators of a process.
	Digest  string
	Context int
	// Only timings have the rank within the communicator; otherwise Unknown.
	CommRank int
}

// Files are the recordings in a folder, in the order of their names.
type Files struct {
	Calls, Timings, Communication []string
}

// SimulatedMark is the file that nccl-sim leaves in a folder that it is recorded
// into. The plugin cannot know that its times come from no GPU.
const SimulatedMark = ".simulated"

// IsSimulated reports whether a folder has the mark.
func IsSimulated(folder string) bool {
	_, err := os.Stat(filepath.Join(folder, SimulatedMark))
	return err == nil
}

// Find lists the recordings that lie directly in a folder, compressed or not.
func Find(folder string) (Files, error) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return Files{}, diag.At(folder, 0, err)
	}
	var paths []string
	for _, entry := range entries {
		if !entry.IsDir() {
			paths = append(paths, filepath.Join(folder, entry.Name()))
		}
	}
	return Sort(paths), nil
}

// Sort picks the paths that are named as the plugin names its recordings.
func Sort(paths []string) (found Files) {
	lists := map[string]*[]string{"calls": &found.Calls, "timings": &found.Timings, "comm": &found.Communication}
	for _, path := range paths {
		prefix, _, _ := strings.Cut(filepath.Base(path), "_")
		isCSV := filepath.Ext(strings.TrimSuffix(path, ".gz")) == ".csv"
		if list := lists[prefix]; list != nil && isCSV {
			*list = append(*list, path)
		}
	}
	return found
}
