package doctor

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/job/launch"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/rules"
)

// withConfFiles adds what NCCL reads from its files, which the environment overrides.
func withConfFiles(env launch.Environment) launch.Environment {
	for _, path := range []string{cmp.Or(env.Get("NCCL_CONF_FILE"), filepath.Join(env.Get("HOME"), ".nccl.conf")), "/etc/nccl.conf"} {
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > 1<<20 {
			continue
		}
		text, _ := os.ReadFile(path) // NCCL too passes over a file that it cannot read
		for line := range strings.SplitSeq(string(text), "\n") {
			name, value, ok := strings.Cut(line, "=")
			if ok && strings.HasPrefix(name, "NCCL_") && env.Get(name) == "" {
				env = env.With(launch.Variable{Name: name, Value: value})
			}
		}
	}
	return env
}

// Preflight is the checks of a job's variables, which take no time. What would
// surely abort the job is an error.
func Preflight(env launch.Environment, config *rules.Config) (warnings []diag.Problem, err error) {
	e := &examination{env: withConfFiles(env)}
	if !e.checkMemoryLimit() {
		return nil, errors.New(e.Checks[0].String())
	}
	e.checkAddressSpace()
	e.checkOverrides(config)
	for _, c := range e.Checks {
		if c.Level == Problem {
			warnings = append(warnings, diag.Problem{Cause: c.Text, Cure: c.Cure})
		}
	}
	return warnings, nil
}

func (e *examination) profiles() bool {
	profiler := e.env.Get(launch.ProfilerVariable)
	return profiler != "" && (profiler == e.env.Get(launch.TunerVariable) || strings.Contains(profiler, "libnccl-tuner"))
}

func (e *examination) checkRecording() {
	folder := e.env.Get(launch.RecordVariable)
	if folder == "" {
		if e.profiles() {
			e.add(Problem, "recording", "set "+launch.RecordVariable, launch.ProfilerVariable+" names the library, but it has nowhere to record")
		}
		return
	}
	if err := Writable(folder); err != nil {
		e.add(Problem, "recording", "", "nothing would be recorded: "+err.Error())
	} else {
		e.add(OK, "recording", "", folder+" can be written")
	}
}

// Writable says why a folder could not be made or written in. It leaves nothing behind.
func Writable(folder string) error {
	nearest := filepath.Clean(folder)
	for _, err := os.Stat(nearest); errors.Is(err, fs.ErrNotExist) && nearest != filepath.Dir(nearest); _, err = os.Stat(nearest) {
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
