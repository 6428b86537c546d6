package measure

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/workload"
	"github.com/nccltune/nccltune/internal/format/nccltests"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// UnknownVariables is the Variables of a sample whose log does not show them.
const UnknownVariables = "unknown"

// layoutOptions say how ranks were laid out in processes. They have no default: absent, they are not known.
var layoutOptions = []string{nccltests.ThreadsOption, nccltests.GPUsOption}

// channelLimits are the two pairs of variables with which a sweep can force a channel count.
var channelLimits = [][2]string{{"NCCL_MIN_NCHANNELS", "NCCL_MAX_NCHANNELS"}, {"NCCL_MIN_CTAS", "NCCL_MAX_CTAS"}}

// variablesBeside is those of a test, less what only forces its setting.
func (l testLog) variablesBeside(setting nccl.Setting, c nccl.Collective) string {
	if !l.ShowsEnvironment {
		return UnknownVariables
	}
	variables := l.Environment
	for name, isForced := range map[string]bool{
		nccl.AlgorithmVariable: setting.Algorithm != nccl.DefaultAlgorithm,
		nccl.ProtocolVariable:  setting.Protocol != nccl.DefaultProtocol,
	} {
		v, _ := variables.Find(name)
		if isForced || strings.EqualFold(nccl.ParseSelection(v.Value, c).Forced(), "default") {
			variables = variables.Without(name)
		}
	}
	for _, limits := range channelLimits {
		for _, name := range limits {
			if isCount(variables, name, setting.Channels) && !pins(variables, limits, setting.Channels) {
				variables = variables.Without(name) // the user has said that this one limit is the setting
			}
		}
	}
	return variables.String()
}

func isCount(variables nccl.Variables, name string, channels int) bool {
	v, _ := variables.Find(name)
	return channels > 0 && v.Value == strconv.Itoa(channels)
}

func pins(variables nccl.Variables, limits [2]string, channels int) bool {
	return isCount(variables, limits[0], channels) && isCount(variables, limits[1], channels)
}

// recordedVariables are those of the rules that a recording ran under, of which `run` leaves a copy.
func recordedVariables(dir, digest string) string {
	config, err := rules.Load(workload.RulesCopy(dir, digest))
	if err != nil {
		return ""
	}
	return rules.States(config.Variables).String()
}

// A kind is the samples of a shape that have one setting and one set of conditions.
type kind struct {
	kindKey
	variables, options nccl.Variables
	samples            int
	runs               map[string]bool
}

type kindKey struct {
	setting                    nccl.Setting
	variablesText, optionsText string
}

func (s *Sample) kindKey() kindKey { return kindKey{s.Setting, s.Variables, s.Options} }

func newKind(key kindKey) *kind {
	k := &kind{kindKey: key, runs: map[string]bool{}}
	k.variables, _ = nccl.ParseVariables(key.variablesText) // none if they are unknown
	k.options, _ = nccl.ParseVariables(key.optionsText)
	return k
}

// compare puts the default first, and then the kinds with the fewest conditions.
func (k *kind) compare(l *kind) int {
	return cmp.Or(k.rank()-l.rank(), k.setting.Compare(l.setting),
		strings.Compare(k.variablesText, l.variablesText), strings.Compare(k.optionsText, l.optionsText))
}

func (k *kind) rank() int {
	if k.setting == nccl.DefaultSetting {
		return 0
	}
	return 1 + len(k.variables) + len(k.options)
}

// A factor is a variable or an option that runs may differ in.
type factor struct {
	name     string
	isOption bool
}

// mayNeverRead reports whether a run of some setting can do without a variable. NCCL logs one only as it reads it.
func mayNeverRead(name string, s nccl.Setting) bool {
	switch name {
	case "NCCL_NVLSTREE_MAX_CHUNKSIZE":
		return s.Algorithm != nccl.NVLSTree
	case "NCCL_P2P_READ_ENABLE":
		return s.Algorithm == nccl.NVLS || s.Algorithm == nccl.NVLSTree
	case "NCCL_LL128_C2C":
		return s.Protocol != nccl.DefaultProtocol
	}
	return name == "NCCL_PROGRESS_APPENDOP_FREQ"
}

// state is the zero Variable for a factor that was left alone. It is not known
// where the log is silent, or where the factor is how the setting was forced.
func (k *kind) state(f factor) (v nccl.Variable, isKnown bool) {
	if f.isOption {
		v, found := k.options.Find(f.name)
		return v, found || !slices.Contains(layoutOptions, f.name)
	}
	v, _ = k.variables.Find(f.name)
	isPinned := func(limits [2]string) bool { return pins(k.variables, limits, k.setting.Channels) }
	isLimit := func(limits [2]string) bool { return slices.Contains(limits[:], f.name) }
	switch {
	case k.isSilentOn(f):
		return v, false
	case slices.ContainsFunc(channelLimits, isLimit):
		return v, !slices.ContainsFunc(channelLimits, isPinned)
	case f.name == nccl.AlgorithmVariable:
		return v, k.setting.Algorithm == nccl.DefaultAlgorithm
	case f.name == nccl.ProtocolVariable:
		return v, k.setting.Protocol == nccl.DefaultProtocol
	}
	return v, true
}

// isSilentOn reports whether a variable may have been set, though the log does not show it.
func (k *kind) isSilentOn(f factor) bool {
	_, found := k.variables.Find(f.name)
	return !f.isOption && !found && (k.variablesText == UnknownVariables || mayNeverRead(f.name, k.setting))
}

// alike takes any two counts of graph launches for the same, as it does counts of iterations.
func (f factor) alike(a, b nccl.Variable) bool {
	sameValue := strings.EqualFold(a.Value, b.Value) || f == factor{nccltests.GraphOption, true}
	return a.Name == b.Name && a.Unset == b.Unset && sameValue
}

// describe reads "NCCL_P2P_DISABLE=1", "no NCCL_P2P_DISABLE" or "the option graph=20".
func (f factor) describe(v nccl.Variable) string {
	switch {
	case f.isOption && v.Name == "":
		return "no option " + f.name
	case f.isOption:
		return "the option " + v.String()
	case v.Name == "":
		return "no " + f.name
	}
	return v.String()
}
