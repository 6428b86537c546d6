package launch

import (
	"maps"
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

// pluginVariables are those that nccltune sets, to load the library and tell it what to do.
var pluginVariables = []string{TunerVariable, ConfigVariable, DigestVariable, BaselineVariable, RecordVariable}

// Inherited lists, in order of name, the user's variables that bear on NCCL or on the plugin. Ranks on
// this node would get them anyway, so the others must too. An empty setting counts, since it overrides nccl.conf.
func Inherited(env Environment) (variables []Variable) {
	values := map[string]string{}
	for _, v := range env.list() {
		values[v.Name] = v.Value
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		isLabel := slices.Contains(recorderVariables, name) && values[name] != ""
		if isLabel || IsSetting(name) && !slices.Contains(pluginVariables, name) {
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
