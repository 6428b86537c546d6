package compare

import (
	"cmp"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// A Kind is how a side's times were taken. Times of different kinds do not compare: in a job a
// collective competes with compute, and a profiler's kernel lasts longer than NCCL's own timing of it.
type Kind string

// The kinds.
const (
	Benchmarks Kind = "benchmarks"
	Recordings Kind = "recordings"
	Traces     Kind = "traces"
)

// A Side is all that was measured before a change, or after it.
type Side struct {
	Path      string
	Kind      Kind
	Simulated bool
	Timings   []Timing
	// Steps has one for each run whose step time is known.
	Steps []Step
	Setup Setup
	// Crashed lists the logs of benchmarks that did.
	Crashed []string
}

// A Timing is one run's times at one size.
type Timing struct {
	Series
	Bytes uint64 // 0 if the input does not say
	// Run numbers the launches of a side. Only different runs are independent repeats.
	Run       int
	Placement string
	// Micros has a benchmark's one figure, or the times of a job's calls. All are above zero.
	Micros []float64
	// Rounding is the share of the time that the input's few digits leave open.
	Rounding float64
	// Ran has the default pair, and no channels, for what the input does not say.
	Ran   nccl.Setting
	Wrong bool
}

// A Series is the sizes of one collective on one shape, under one variant.
type Series struct {
	Collective string
	nccl.Shape
	Variant Variant
}

// A Variant has what else keeps times apart, by Trait. Each may be empty.
type Variant [numTraits]string

// A Trait is a part of a Variant.
type Trait int

// The traits. Variables are only those that differ between the runs of one side.
const (
	Setting Trait = iota
	Datatype
	Variables
	Flags
	numTraits
)

func (t Trait) String() string { return [...]string{"setting", "datatype", "variables", "flags"}[t] }

func (v Variant) String() string {
	return strings.Join(slices.DeleteFunc(v[:], func(s string) bool { return s == "" }), ", ")
}

// String reads "allreduce, 2 nodes, 16 ranks, tree/ll".
func (s Series) String() string {
	text := s.Collective + ", " + s.Describe()
	if variant := s.Variant.String(); variant != "" {
		text += ", " + variant
	}
	return text
}

func (s Series) compare(t Series) int {
	return cmp.Or(cmp.Compare(s.Collective, t.Collective), cmp.Compare(s.Ranks, t.Ranks),
		cmp.Compare(s.Nodes, t.Nodes), slices.Compare(s.Variant[:], t.Variant[:]))
}

// Runs is the most repeats that any series has.
func (s *Side) Runs() (most int) {
	runs := map[Series]map[int]bool{}
	for _, t := range s.Timings {
		if runs[t.Series] == nil {
			runs[t.Series] = map[int]bool{}
		}
		runs[t.Series][t.Run] = true
		most = max(most, len(runs[t.Series]))
	}
	return max(most, len(s.Steps))
}

// A Setup is what the inputs say of how they were measured. Each list is sorted, and empty if they do not say.
type Setup struct {
	Releases, Hardware, Hosts, Networks, Tuners []string
	// Variables, and the benchmark's Options, have the values that each had in any run.
	Variables, Options map[string][]string
	// ShowsVariables says that a variable of NCCL's that is absent was not set.
	ShowsVariables bool
	// Digests are those of the rules.
	Digests []string
	// Rules are known only where a copy lies among the inputs.
	Rules []rules.Rule
}

// None stands for the rules, or the tuner, of a run that is known to have had none.
const None = "none"

// Include adds values to a sorted list, which has each once and no empty one.
func Include(list *[]string, values ...string) {
	for _, value := range values {
		if i, found := slices.BinarySearch(*list, value); !found && value != "" {
			*list = slices.Insert(*list, i, value)
		}
	}
}

// SetVariable notes one value of a variable.
func (s *Setup) SetVariable(name, value string) { includeValue(&s.Variables, name, value) }

// SetOption notes one value of an option.
func (s *Setup) SetOption(name, value string) { includeValue(&s.Options, name, value) }

func includeValue(byName *map[string][]string, name, value string) {
	if *byName == nil {
		*byName = map[string][]string{}
	}
	values := (*byName)[name]
	Include(&values, cmp.Or(value, `""`))
	(*byName)[name] = values
}
