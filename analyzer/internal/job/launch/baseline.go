package launch

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/internal/baseline"
	"github.com/nccltune/nccltune/internal/host"
)

// A Baseline is the tuner that a job has without nccltune, such as a cloud
// vendor's. The plugin asks it where no rule fires. The zero value is no tuner.
type Baseline struct {
	// Path is absolute, or baseline.LinkedIn.
	Path, Digest string
	// Name is the value of NCCL_TUNER_PLUGIN that loads it alone, or empty if none is sure to.
	Name string
	// Off says that no tuner is wanted, whatever the nodes have.
	Off bool
	// Remote says that the user gave the digest, for a file that only the ranks can read.
	Remote bool
}

// Value is that of NCCL_TUNER_BASELINE.
func (b Baseline) Value() string {
	if b.Off {
		return baseline.None
	}
	return b.Path
}

// Choice is the value of --baseline that gives it again.
func (b Baseline) Choice() string {
	if b.Remote {
		return b.Path + "+" + b.Digest
	}
	return b.Value()
}

// Untuned lists what to set for a run with no rules that is as the user's own:
// NCCL loads the baseline alone, or no tuner. The library may still be its profiler.
func (p Plugin) Untuned(env Environment) []Variable {
	variables := Environment(nil).With(p.Variables(env)...)
	name := p.Baseline.Name
	hiddenByProfiler := p.Profile && name == filepath.Base(p.Library)
	switch {
	case p.Baseline.Path == "":
		variables = variables.With(noTuner(append(slices.Clone(env), variables...))...)
	case name == "" || hiddenByProfiler: // the library passes every call on
	case p.Profile:
		variables = variables.With(Variable{Name: TunerVariable, Value: name})
	default:
		variables = variables.With(Variable{Name: TunerVariable, Value: name})
		variables = variables.With(Variable{Name: PathVariable, Value: env.Get(PathVariable)})
	}
	return variables.list()
}

// noTuner works on every release. Before 2.28, NCCL takes "none" for a short
// name, and goes on to the network plugin's tuner unless it finds that library.
func noTuner(env Environment) []Variable {
	variables := []Variable{{Name: TunerVariable, Value: baseline.None}}
	library, err := host.Locate(host.EmptyLibrary)
	folders := filepath.SplitList(env.Get(PathVariable))
	if err != nil || slices.Contains(folders, filepath.Dir(library)) {
		return variables
	}
	folders = append(folders, filepath.Dir(library))
	return append(variables, Variable{Name: PathVariable, Value: strings.Join(folders, ":")})
}
