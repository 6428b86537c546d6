package doctor

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/job/launch"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/rules"
)

// Preflight is the checks of the variables that a command's ranks will have,
// which take no time. A malformed GOMEMLIMIT is an error.
func Preflight(c launch.Command, config *rules.Config) (warnings []diag.Problem, err error) {
	environments := c.RankEnvironments()
	for _, env := range environments {
		e := &examination{env: env.WithConfFiles()}
		if !e.checkMemoryLimit() {
			return nil, errors.New(e.Checks[0].String())
		}
		e.checkLimits()
		e.checkOverrides(config)
		for _, check := range e.Checks {
			warning := diag.Problem{Cause: check.Text, Cure: check.Cure}
			if check.Level == Problem && !slices.Contains(warnings, warning) {
				warnings = append(warnings, warning)
			}
		}
	}
	firstPart := environments[0].WithConfFiles()
	return slices.Concat(warnings, otherHardware(config), measuredUnderOthers(config, firstPart)), nil
}

func (e *examination) profiles() bool {
	profiler := e.env.Get(launch.ProfilerVariable)
	isTheTuner := profiler != "" && profiler == e.env.Get(launch.TunerVariable)
	return isTheTuner || strings.Contains(profiler, "libnccl-tuner")
}

func (e *examination) checkRecording(releases []release) {
	folder := e.env.Get(launch.RecordVariable)
	if folder == "" {
		if e.profiles() {
			e.problem("recording", "%s names the library, but it has nowhere to record", launch.ProfilerVariable).
				cure("set " + launch.RecordVariable)
		}
		return
	}
	if err := Writable(folder); err != nil {
		e.problem("recording", "nothing would be recorded: %v", err)
	} else {
		e.ok("recording", "%s can be written", folder)
	}
	hasAllGatherV := func(r release) bool { return !r.Before(2, 29, 2) }
	isAffected := releases == nil || slices.ContainsFunc(releases, hasAllGatherV)
	if e.profiles() && isAffected && e.env.Get(launch.AllGatherVVariable) != "0" {
		e.note("recording", "no GPU times would be recorded on NCCL 2.29.2 or later").
			cure("set " + launch.AllGatherVVariable + "=0, as `nccltune run --record` does")
	}
}

// Writable says why a folder could not be made or written in. It leaves nothing behind.
func Writable(folder string) error {
	nearest := filepath.Clean(folder)
	for nearest != filepath.Dir(nearest) {
		if _, err := os.Stat(nearest); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		nearest = filepath.Dir(nearest)
	}
	f, err := os.CreateTemp(nearest, ".nccltune-")
	if err == nil {
		_, err = f.WriteString("\n")
		err = errors.Join(err, f.Close(), os.Remove(f.Name()))
	}
	if err != nil {
		return diag.At(folder, 0, err)
	}
	return nil
}
