package read

import (
	"os"
	"path/filepath"

	"github.com/nccltune/nccltune/analyzer/internal/input"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/internal/diag"
)

// OwnLogs reads the logs that the built-in benchmark left in some folders. There may be none, and they
// may hold nothing of NCCL's: a rank can fail before it opens the library.
func OwnLogs(folders []string) *Inputs {
	in := newReader(input.Opener{}, measure.NewLogLimit(nil))
	for _, folder := range folders {
		entries, err := os.ReadDir(folder)
		if err != nil {
			in.Warnings = append(in.Warnings, diag.At(folder, 0, err))
		}
		for _, entry := range entries {
			if filepath.Ext(entry.Name()) == ".log" {
				_ = in.readFile(filepath.Join(folder, entry.Name())) // it keeps what there is
			}
		}
	}
	return in.Inputs
}
