// Package finding is what the analyses of ranks conclude, and the vote that
// decides whom a difference is blamed on.
package finding

import (
	"cmp"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/rankset"
)

// Kind names a sort of finding. Scripts depend on the values.
type Kind string

// The kinds found in compile logs.
const (
	CompileID          Kind = "compile_id"
	Cache              Kind = "cache"
	CollectiveSchedule Kind = "collective_schedule"
	TensorMetadata     Kind = "tensor_metadata"
	ExecutionOrder     Kind = "execution_order"
	CollectivesParity  Kind = "collectives_parity"
)

// The kinds found in Flight Recorder dumps. All but DtypeMismatch are found in standard error too.
const (
	MissingRank   Kind = "missing_rank"
	MissingDump   Kind = "missing_dump"
	Stalled       Kind = "stalled"
	Deadlock      Kind = "deadlock"
	OpMismatch    Kind = "op_mismatch"
	SizeMismatch  Kind = "size_mismatch"
	DtypeMismatch Kind = "dtype_mismatch"
)

// Failure is an error in standard error that came before any timeout.
const Failure Kind = "failure"

// Advice that holds whatever the evidence is.
const (
	RootAdvice = "The ranks may have passed different arguments, such as the root (src or dst), " +
		"which is not recorded: check that every member passes the same."
	OrderAdvice = "Ranks must issue collectives in one order across all the groups that they share: " +
		"look for a branch that only some of them take."
)

// A Finding is one divergence, at the first place where it shows.
type Finding struct {
	Kind    Kind
	Ranks   rankset.Set // the culprits; none if the evidence singles nobody out
	Summary string
	Details []string
	Sides   []Side

	// In compile logs.
	Graph     string      // tlparse's name, such as -_0_1_0
	CompileID string      // such as [0/1]
	Index     *int        // of the first differing operation or call, from 0
	Set       rankset.Set // the ranks compared, if not all

	// In dumps and in standard error.
	Group     string
	Sequence  int64
	Operation string
	Victims   rankset.Set // who waits because of this, directly or not

	Frame  string // the compiled function, the caller of the collective, or where an exception was raised
	Source string // the file and line of standard error that it rests on
}

// A Side is what some ranks did where others did something else.
type Side struct {
	Ranks    rankset.Set
	Majority bool
	Value    string
	Context  []string // the operations around it, or its stack
}

// A Vote groups ranks by a value. The zero Vote is ready for use.
type Vote struct {
	ranks map[string][]int
}

// Cast counts a rank, once, for a value.
func (v *Vote) Cast(rank int, value string) {
	if v.ranks == nil {
		v.ranks = map[string][]int{}
	}
	v.ranks[value] = append(v.ranks[value], rank)
}

// Split reports whether the ranks disagree.
func (v *Vote) Split() bool { return len(v.ranks) > 1 }

// Sides lists the values, most common first. The first is the majority
// unless another is as common.
func (v *Vote) Sides() []Side {
	sides := make([]Side, 0, len(v.ranks))
	for value, ranks := range v.ranks {
		sides = append(sides, Side{Ranks: rankset.Of(ranks...), Value: value})
	}
	slices.SortFunc(sides, func(a, b Side) int {
		return cmp.Or(len(b.Ranks)-len(a.Ranks), a.Ranks[0]-b.Ranks[0])
	})
	if len(sides) == 1 || len(sides) > 1 && len(sides[0].Ranks) > len(sides[1].Ranks) {
		sides[0].Majority = true
	}
	return sides
}

// Minority is the ranks that the result of a vote blames: none on a tie.
func Minority(sides []Side) rankset.Set {
	if len(sides) == 0 || !sides[0].Majority {
		return nil
	}
	return Parties(sides[1:])
}

// Parties is the ranks of all the sides.
func Parties(sides []Side) rankset.Set {
	var ranks []int
	for _, side := range sides {
		ranks = append(ranks, side.Ranks...)
	}
	return rankset.Of(ranks...)
}

// Outcome is how a check ended. Scripts depend on the values.
type Outcome string

// The outcomes. NoData is not agreement, and Vary is no finding.
const (
	Agree  Outcome = "agree"
	Differ Outcome = "differ"
	Vary   Outcome = "vary"
	NoData Outcome = "no data"
)

// A Check accounts for one analysis, whether or not it found anything.
type Check struct {
	Name    string
	Outcome Outcome
	Detail  string
	Set     rankset.Set // the ranks compared, if not all
}
