package analyzer

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nccltune/nccltune/analyzer/internal/job/doctor"
	"github.com/nccltune/nccltune/analyzer/internal/job/launch"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/host"
	"github.com/nccltune/nccltune/internal/rules"
)

// pluginFlags say how to set the plugin up, for `run` and `doctor` alike.
type pluginFlags struct {
	config, record, library string
	byPath, noTimings       bool
}

func (p *pluginFlags) add(cmd *cobra.Command) {
	f := cmd.Flags()
	f.SetInterspersed(false) // the rest are the job's
	f.StringVar(&p.config, "config", "", "the rules `file` (default: NCCL_TUNER_CONFIG_FILE, else "+rules.DefaultPath+" if there is one)")
	f.StringVar(&p.record, "record", "", "record calls and GPU timings into this `folder` (default: NCCL_TUNER_LOG_DIR)")
	f.BoolVar(&p.noTimings, "no-timings", false, "record calls only, without NCCL's profiler")
	f.StringVar(&p.library, "library", "", "the plugin's `file` (default: the one that came with nccltune)")
	f.BoolVar(&p.byPath, "by-path", false, "name the library by its path, and leave LD_LIBRARY_PATH alone")
}

func absolute(path string) string {
	if abs, err := filepath.Abs(path); err == nil && path != "" {
		return abs
	}
	return path
}

func (p *pluginFlags) findLibrary() (string, error) {
	if p.library != "" {
		return absolute(p.library), nil
	}
	return host.Locate(host.Library)
}

// plugin settles the paths for a command, and reads none of them.
func (p *pluginFlags) plugin(cmd *cobra.Command, argv []string, env launch.Environment) (launch.Plugin, error) {
	library, err := p.findLibrary()
	plugin := launch.Plugin{
		Library: library, ByPath: p.byPath,
		Config: absolute(cmp.Or(p.config, env.Get(launch.ConfigVariable))),
		Record: absolute(cmp.Or(p.record, env.Get(launch.RecordVariable))),
	}
	if _, err := os.Lstat(rules.DefaultPath); err == nil && plugin.Config == "" {
		plugin.Config = absolute(rules.DefaultPath)
	}
	plugin.Profile = plugin.Record != "" && !p.noTimings
	if other := env.Get(launch.ProfilerVariable); plugin.Profile && other != "" && filepath.Base(other) != filepath.Base(library) {
		plugin.Profile = false
		warn(cmd, diag.Problem{Cause: "no timings are recorded, since " + launch.ProfilerVariable + " is " + diag.Quote(other), Cure: "unset it to have them"})
	}
	if other := shadowing(library, env); other != "" && !p.byPath {
		plugin.ByPath = true
		note(cmd, "the library is named by its path, which NCCL 2.27.0 to 2.27.4 cannot load, so that the job does not also pick up "+other)
	}
	if !plugin.ByPath && replacesPath(argv, plugin, env) {
		plugin.ByPath = true
		note(cmd, "the library is named by its path, which NCCL 2.27.0 to 2.27.4 cannot load, since the command replaces "+launch.PathVariable)
	}
	for _, v := range plugin.Variables(env) {
		if value, ok := launch.Assigned(argv, v.Name); ok && value != v.Value && v.Name != launch.PathVariable {
			warn(cmd, diag.Problem{Cause: "the command sets " + v.Name + " itself, which overrides what nccltune sets", Cure: "take it out of the command"})
		}
	}
	return plugin, err
}

// replacesPath reports whether the command would take the library's folder off the ranks' path.
func replacesPath(argv []string, plugin launch.Plugin, env launch.Environment) bool {
	if _, ok := launch.Assigned(argv, launch.PathVariable); !ok {
		return false
	}
	job := launch.Identify(argv).Wrap(launch.Command{Argv: argv, Env: env}, plugin.Variables(env))
	value, _ := launch.Assigned(job.Argv, launch.PathVariable)
	return !strings.Contains(value, "$"+launch.PathVariable) && !strings.Contains(value, "${"+launch.PathVariable) &&
		!slices.Contains(strings.Split(value, ":"), filepath.Dir(plugin.Library))
}

// shadowing names a library that the job would newly find if the plugin's folder went on its path.
func shadowing(library string, env launch.Environment) string {
	folder := filepath.Dir(library)
	entries, _ := os.ReadDir(folder) // a missing library is reported elsewhere
	for _, e := range entries {
		if name := e.Name(); strings.HasPrefix(name, "lib") && strings.Contains(name, ".so") && !strings.HasPrefix(name, "libnccl-tuner") &&
			name != filepath.Base(library) && !strings.HasPrefix(env.Get(launch.PathVariable)+":", folder+":") {
			return filepath.Join(folder, name)
		}
	}
	return ""
}

// jobVariables is all that every rank needs, and what lets `doctor` check it there.
func jobVariables(plugin launch.Plugin, env launch.Environment) []launch.Variable {
	variables := append(plugin.Variables(env), launch.Inherited(env)...)
	if digest, err := doctor.Digest(plugin.Library); err == nil {
		variables = append(variables, launch.Variable{Name: doctor.LibraryDigestVariable, Value: digest})
	}
	return variables
}
