package plugin

import (
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/rules"
)

// checkVariables gives one warning, if the process lacks some of a file's variables.
// The plugin cannot set them: NCCL has read most of them before it loads a tuner.
func checkVariables(config *rules.Config, getenv func(string) string) (warnings []string) {
	var differences []string
	for _, v := range config.Variables {
		if value := getenv(v.Name); !v.HoldsWith(value) {
			differences = append(differences, v.Against(value))
		}
	}
	if len(differences) == 0 {
		return nil
	}
	const most = 4 // NCCL cuts a long line
	return []string{config.Path + " was tuned under other variables than this rank has: " +
		diag.Some(differences, most) + "; its rules still apply, but may not gain; " +
		"start the job with `nccltune run`, or give every rank the variables that `nccltune check` lists"}
}
