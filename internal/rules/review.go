package rules

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
)

// Kind names a sort of Finding, for scripts.
type Kind string

// The first five are errors: a line that never does what it says. The others
// are warnings: it does, and that may not be what was meant.
const (
	BadLine         Kind = "bad-line"
	ImpossiblePair  Kind = "impossible-pair"
	ImpossibleShape Kind = "impossible-shape"
	Shadowed        Kind = "shadowed"
	TooLarge        Kind = "too-large"
	Ceiling         Kind = "4gib-ceiling"
	DependsOnBuffer Kind = "regbuff"
	ChannelsIgnored Kind = "channels-ignored"
	ShapesUnchecked Kind = "shapes-unchecked"
)

// IsError tells errors from warnings.
func (k Kind) IsError() bool {
	return slices.Contains([]Kind{BadLine, ImpossiblePair, ImpossibleShape, Shadowed, TooLarge}, k)
}

// A Finding is something that the author of a config should know.
type Finding struct {
	Kind Kind
	diag.Problem
}

// Errors leaves out the warnings.
func Errors(findings []Finding) []Finding {
	return slices.DeleteFunc(slices.Clone(findings), func(f Finding) bool { return !f.Kind.IsError() })
}

// Review lists the findings by line.
func (c *Config) Review() (findings []Finding) {
	for _, p := range c.Faults {
		findings = append(findings, Finding{BadLine, p})
	}
	for _, p := range c.Impossible() {
		findings = append(findings, Finding{ImpossiblePair, p})
	}
	if err := checkEveryShape(c.Rules, mostRulesLaidOut); errors.Is(err, errTooManyShapes) {
		findings = append(findings, Finding{ShapesUnchecked, diag.At(c.Path, 0, err)})
	} else if err != nil {
		findings = append(findings, Finding{TooLarge, diag.At(c.Path, 0, err)})
	}
	earlier := coverage{}
	isComplete := true
	overlaps := newOverlapIndex(c.Rules)
	for i, r := range c.Rules {
		add := func(kind Kind, cause, cure string) {
			problem := diag.Problem{File: c.Path, Line: r.Line, Cause: cause, Cure: cure}
			findings = append(findings, Finding{kind, problem})
		}
		line, shadowed := earlier.shadows(r, overlaps.shieldsLater(&r, i))
		if shadowed && r.Collective.CanRun(r.Pair) {
			add(Shadowed, fmt.Sprintf("the rule is shadowed: earlier rules, from line %d, take all its calls", line),
				"move it above them, or remove it")
		}
		if !earlier.add(r) && isComplete {
			isComplete = false
			add(ShapesUnchecked, fmt.Sprintf("past %d different ranges of nodes and ranks, "+
				"rules are not checked for shadowing others", mostLayers), "keep one file for each cluster")
		}
		if r.Nodes.Min > r.Ranks.Max {
			add(ImpossibleShape, "the rule is for more nodes than ranks, so it never applies",
				"give the ranks of the whole communicator, not those of one node")
		}
		at4GiB := r.Conditions
		at4GiB.Bytes = Range{1 << 32, 1 << 32}
		if r.Bytes.Max == math.MaxUint32 && !overlaps.sharesCalls(at4GiB, 0) {
			add(Ceiling, "max_bytes 4294967295 is a 4 GiB ceiling, and larger calls miss the rule",
				"write -1 for no limit")
		}
		if r.RegBuff != Any {
			add(DependsOnBuffer, "the rule depends on regBuff, which can differ between ranks, "+
				"and ranks that choose differently hang", "write -1 unless every rank registers the same buffers")
		}
		if r.Channels > 0 && Uncapped(r.Algorithm, r.Nodes.Max > 1) {
			add(ChannelsIgnored, "the channel count is not applied to CollNet, "+
				"or to NVLS across nodes, where NCCL would not check it", "write -1")
		}
	}
	slices.SortStableFunc(findings, func(a, b Finding) int { return cmp.Compare(a.Line, b.Line) })
	return findings
}

// Impossible lists the rules whose pair NCCL never offers for their collective.
func (c *Config) Impossible() (problems []diag.Problem) {
	for _, r := range c.Rules {
		if !r.Collective.CanRun(r.Pair) {
			problems = append(problems, diag.Problem{
				File: c.Path, Line: r.Line,
				Cause: fmt.Sprintf("%s is an impossible pair for %s, so the rule never applies", r.Pair, r.Collective),
				Cure:  fmt.Sprintf("use one of %v", r.Collective.Pairs()),
			})
		}
	}
	return problems
}

// AlwaysOffered reports whether the rule takes every call that it matches.
// That leaves NCCL_ALGO, NCCL_PROTO and fp8 aside.
func (r *Rule) AlwaysOffered() bool {
	return r.Pair == nccl.DefaultPair || !r.MayBeWithheld() && r.Collective.CanRun(r.Pair)
}
