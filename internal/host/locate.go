package host

import (
	"os"
	"path/filepath"

	"github.com/nccltune/nccltune/internal/diag"
)

// The files that come with nccltune.
const (
	Library   = "libnccl-tuner.so"
	Program   = "nccltune-host"
	Simulator = "nccl-sim"
	Benchmark = "nccltune-bench"
	Switcher  = "libnccltune-switch.so"
	// EmptyLibrary is what NCCL before 2.28 opens for NCCL_TUNER_PLUGIN=none.
	EmptyLibrary = "libnccl-tuner-none.so"
)

// Locate finds one of them: in the folder that NCCLTUNE_HOME names, or else
// from this executable's, both in a build folder and in an installation.
func Locate(name string) (string, error) {
	home := os.Getenv("NCCLTUNE_HOME")
	if home == "" {
		self, err := os.Executable()
		if err != nil {
			return "", err
		}
		home = filepath.Dir(self)
	}
	for _, dir := range []string{".", "lib", "libexec/nccltune", "../lib", "../libexec/nccltune", "../../lib"} {
		path := filepath.Join(home, dir, name)
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			return filepath.Abs(path)
		}
	}
	return "", diag.Problem{
		File:  name,
		Cause: "not found in or near " + home,
		Cure:  "run `make` or `make install` on Linux, or set NCCLTUNE_HOME to the build folder",
	}
}
