package launch

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

// settingPrefixes are those of NCCL, of PyTorch's use of it, and of what its network
// plugins stand on: aws-ofi-nccl and libfabric, UCX, SHARP and the verbs library.
var settingPrefixes = []string{
	"NCCL_", "TORCH_NCCL_", "OFI_NCCL_", "FI_", "CXI_", "UCX_", "SHARP_", "RDMAV_", "IBV_", "MLX5_",
}

// recorderVariables label a recording, or turn one on.
var recorderVariables = []string{"BATCH_SIZE", "SEQUENCE_LENGTH", "SU_ALGO"}

// IsSetting reports whether a variable steers NCCL or its network.
// NCCL_HOSTID is none: it names a node, and NCCL would take all that share it for one.
func IsSetting(name string) bool {
	hasPrefix := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
	return slices.ContainsFunc(settingPrefixes, hasPrefix) && name != "NCCL_HOSTID"
}

// isOwn reports whether a variable is one that nccltune sets, to load the library and tell it what to do.
func isOwn(name string) bool {
	return slices.Contains([]string{TunerVariable, ConfigVariable, DigestVariable, BaselineVariable, RecordVariable}, name)
}

// Inherited lists, in order of name, the user's variables that bear on NCCL or on the plugin. Ranks on
// this node would get them anyway, so the others must too. An empty setting counts, since it overrides nccl.conf.
func Inherited(env Environment) (variables []Variable) {
	values := map[string]string{}
	for _, v := range env.list() {
		values[v.Name] = v.Value
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		isLabel := slices.Contains(recorderVariables, name) && values[name] != ""
		if isLabel || IsSetting(name) && !isOwn(name) {
			variables = append(variables, Variable{Name: name, Value: values[name]})
		}
	}
	return variables
}

// WithInherited adds the user's variables to those that nccltune sets or removes.
func (c Command) WithInherited(variables []Variable) []Variable {
	all := slices.Clone(variables)
	for _, inherited := range Inherited(c.launcherEnvironment()) {
		if !slices.ContainsFunc(variables, func(v Variable) bool { return v.Name == inherited.Name }) {
			all = append(all, inherited)
		}
	}
	return all
}

// launcherEnvironment has the changes of an env that stands before the launcher.
func (c Command) launcherEnvironment() Environment {
	env := c.Env
	before := c.Argv[:Identify(c.Argv).Index]
	for i, word := range before {
		name, value, isAssignment := strings.Cut(word, "=")
		switch {
		case name == "--unset" && isAssignment:
			env = env.With(Variable{Name: value, Unset: true})
		case isAssignment:
			env = env.With(Variable{Name: name, Value: value})
		case i > 0 && (before[i-1] == "-u" || before[i-1] == "--unset"):
			env = env.With(Variable{Name: word, Unset: true})
		}
	}
	return env
}

// partStarts are the places at which the parts of "a : b" begin.
func partStarts(argv []string, options int) []int {
	starts := []int{options}
	for i := options; i < len(argv); i++ {
		if argv[i] == ":" {
			starts = append(starts, i+1)
		}
	}
	return starts
}

// parts has a command for each program of "a : b", with the options of the others that hold for it too.
func (c Command) parts() (parts []Command) {
	l := Identify(c.Argv)
	if l.Kind == Direct || l.Kind == SlurmBatch {
		return []Command{c}
	}
	options := l.Index + 1
	shared := slices.Clone(c.Argv[:options])
	for i := options; i+2 < len(c.Argv); i++ {
		if c.Argv[i] == "-genv" || c.Argv[i+1] == envList {
			shared = append(shared, c.Argv[i:i+3]...)
		}
	}
	var export []string // srun's holds for the parts that follow, until one has its own
	for _, start := range partStarts(c.Argv, options) {
		words := c.Argv[start:]
		if end := slices.Index(words, ":"); end >= 0 {
			words = words[:end]
		}
		for _, o := range slurmOptions(Slurm, words, 0) {
			if l.Kind == Slurm && o.isExport() {
				export = []string{"--export=" + o.value}
			}
		}
		parts = append(parts, Command{slices.Concat(shared, export, words), c.Env})
	}
	return parts
}

var variableName = regexp.MustCompile(`\b[A-Z][A-Z0-9_]+`)

// RankEnvironments has, for each part of "a : b", the environment with the settings that the
// command and its scripts assign. A value that only the job's shell can work out is left out.
func (c Command) RankEnvironments() (all []Environment) {
	for _, part := range c.parts() {
		env := c.Env
		names := variableName.FindAllString(strings.Join(withScripts(part.Argv), " "), -1)
		slices.Sort(names)
		for _, name := range slices.Compact(names) {
			if !IsSetting(name) {
				continue
			}
			value, isSet := valueInScript(name, part)
			if !isSet {
				value, isSet = valueInOptions(name, part)
			}
			if isSet {
				env = env.With(Variable{Name: name, Value: value})
			}
		}
		all = append(all, env)
	}
	return all
}

// prefersEnvironment is for `srun --export=ALL,NAME=value`, whose value holds only if the environment has none.
func (c Command) prefersEnvironment(name string) bool {
	l := Identify(c.Argv)
	if _, isSet := c.Env.lookup(name); !isSet || l.Kind != Slurm {
		return false
	}
	list := srunExportList(c, l.Index+1)
	return exportsAll(list) && strings.Contains(","+list, ","+name+"=")
}
