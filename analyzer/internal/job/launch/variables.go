// Package launch turns a job's command into one that runs with the plugin: the
// variables to set, and the arguments that get them through a launcher to every
// rank. It starts nothing.
package launch

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/internal/rules"
)

// The variables that NCCL and the plugin read.
const (
	TunerVariable    = "NCCL_TUNER_PLUGIN"
	ProfilerVariable = "NCCL_PROFILER_PLUGIN"
	NetworkVariable  = "NCCL_NET_PLUGIN"
	BaselineVariable = "NCCL_TUNER_BASELINE"
	ConfigVariable   = "NCCL_TUNER_CONFIG_FILE"
	DigestVariable   = "NCCL_TUNER_CONFIG_DIGEST"
	RecordVariable   = "NCCL_TUNER_LOG_DIR"
	PathVariable     = "LD_LIBRARY_PATH"

	AllGatherVVariable = "NCCL_ALLGATHERV_ENABLE"
	// BaselineConfigVariable is the configuration of Google's tuner.
	BaselineConfigVariable = "NCCL_TUNER_CONFIG_PATH"
	// LibraryDigestVariable tells `doctor` on another node which build to expect.
	LibraryDigestVariable = "NCCLTUNE_LIBRARY_DIGEST"
)

// AllGatherVNote is what to tell the user where Plugin.DisablesAllGatherV.
const AllGatherVNote = AllGatherVVariable + "=0 is set for this recording, " +
	"since NCCL 2.29.2 and later cannot be timed safely without it"

// A Plugin is how the library is to be set up. Paths must be absolute, since
// ranks may start in other folders.
type Plugin struct {
	Library string
	// ByPath names the library by its path, which NCCL 2.27.0 to 2.27.4 cannot
	// load. Otherwise its folder goes first in LD_LIBRARY_PATH.
	ByPath bool
	// Config is empty for no rules. With a Digest, a rank that reads other
	// rules fails at once, where it might hang the job later.
	Config, Digest string
	// Record is the folder for recordings, or empty.
	Record string
	// Profile records GPU timings there too.
	Profile bool
	// Baseline decides where no rule fires. Its digest is added to that of the rules.
	Baseline Baseline
	// Tuned are the variables that go with the rules. Apply sets them.
	Tuned []Variable

	commandSetsAllGatherV bool
}

// DisablesAllGatherV reports whether Variables sets NCCL_ALLGATHERV_ENABLE=0, without
// which a broadcast gets no profiler events from NCCL 2.29.2 on. A value
// of the user's own, in the environment or in nccl.conf, is left alone.
func (p Plugin) DisablesAllGatherV(env Environment) bool {
	return p.Profile && !p.commandSetsAllGatherV && env.WithConfFiles().Get(AllGatherVVariable) == ""
}

// LibraryVariables make NCCL load the library as its tuner.
func (p Plugin) LibraryVariables(env Environment) []Variable {
	folder := filepath.Dir(p.Library)
	name := filepath.Base(p.Library)
	searchable := strings.HasPrefix(name, "lib") && strings.HasSuffix(name, ".so")
	if p.ByPath || !searchable || strings.ContainsAny(folder, ":;$") {
		return []Variable{{Name: TunerVariable, Value: p.Library}}
	}
	path := []string{folder}
	if old := env.Get(PathVariable); old != "" {
		path = append(path, slices.DeleteFunc(strings.Split(old, ":"), func(f string) bool { return f == folder })...)
	}
	return []Variable{{Name: TunerVariable, Value: name}, {Name: PathVariable, Value: strings.Join(path, ":")}}
}

// Variables lists what to set. Whatever env says of the config, the digest, the
// baseline and the folder is overridden, if need be by an empty value.
func (p Plugin) Variables(env Environment) []Variable {
	variables := p.LibraryVariables(env)
	if p.Profile {
		variables = append(variables, Variable{Name: ProfilerVariable, Value: variables[0].Value})
	}
	if p.DisablesAllGatherV(env) {
		variables = append(variables, Variable{Name: AllGatherVVariable, Value: "0"})
	}
	if p.Config == "" {
		p.Config = "/dev/null" // or a config in some rank's working directory would be read
	}
	if p.Baseline.Path != "" {
		p.Digest = rules.JoinDigests(cmp.Or(p.Digest, rules.Digest(nil)), p.Baseline.Digest)
	}
	for _, v := range []Variable{
		{Name: ConfigVariable, Value: p.Config}, {Name: DigestVariable, Value: p.Digest},
		{Name: BaselineVariable, Value: p.Baseline.Value()}, {Name: RecordVariable, Value: p.Record},
	} {
		if v.Value != "" || env.Get(v.Name) != "" {
			variables = append(variables, v)
		}
	}
	return variables
}
