// Package rules is the tuner config: one model with two spellings, NVIDIA's CSV
// and TOML. The plugin and the analyzer both read through it, so that `check`
// speaks for what a job will do.
//
// The first matching rule whose pair NCCL offers wins, which makes a later
// rule the fallback of an earlier one.
package rules

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
)

const (
	// Any is the PipeOps or RegBuff of a rule that does not care.
	Any = -1
	// NoLimit is the Max of a range with no upper end.
	NoLimit = math.MaxUint64
)

// A Range includes both its ends.
type Range struct {
	Min uint64
	Max uint64
}

// All is the range that holds everything.
var All = Range{0, NoLimit}

// Count is the range of one number of nodes or ranks, or All for Any.
func Count(n int) Range {
	if n == Any {
		return All
	}
	return Range{uint64(n), uint64(n)}
}

// Contains reports whether n lies in r.
func (r Range) Contains(n uint64) bool { return r.Min <= n && n <= r.Max }

// Covers reports whether all of s lies in r.
func (r Range) Covers(s Range) bool { return r.Min <= s.Min && s.Max <= r.Max }

// Overlaps reports whether r and s share a number.
func (r Range) Overlaps(s Range) bool { return r.Min <= s.Max && s.Min <= r.Max }

// Span is the least range that covers both.
func (r Range) Span(s Range) Range { return Range{min(r.Min, s.Min), max(r.Max, s.Max)} }

// Intersect is the part that two overlapping ranges share.
func (r Range) Intersect(s Range) Range { return Range{max(r.Min, s.Min), min(r.Max, s.Max)} }

// Without returns what is left of ranges once the cuts are taken out.
func Without(ranges []Range, cuts ...Range) []Range {
	for _, cut := range cuts {
		ranges = withoutOne(ranges, cut)
	}
	return ranges
}

func withoutOne(ranges []Range, cut Range) (rest []Range) {
	for _, r := range ranges {
		if !r.Overlaps(cut) {
			rest = append(rest, r)
			continue
		}
		if r.Min < cut.Min {
			rest = append(rest, Range{r.Min, cut.Min - 1})
		}
		if r.Max > cut.Max {
			rest = append(rest, Range{cut.Max + 1, r.Max})
		}
	}
	return rest
}

// Sizes reads a range of bytes: "4 MiB to 768 MiB".
func (r Range) Sizes() string {
	switch {
	case r == All:
		return "any size"
	case r.Max == NoLimit:
		return nccl.FormatSize(r.Min) + " and up"
	case r.Min == r.Max:
		return nccl.FormatSize(r.Min)
	}
	return nccl.FormatSize(r.Min) + " to " + nccl.FormatSize(r.Max)
}

// Conditions say which calls a rule is for.
type Conditions struct {
	Collective nccl.Collective
	Bytes      Range
	Nodes      Range
	Ranks      Range
	PipeOps    int
	RegBuff    int
}

// A Rule asks for a setting under some conditions.
type Rule struct {
	Conditions
	nccl.Setting
	Evidence Evidence
	Line     int
}

// Evidence is where a rule came from. It never affects a job.
type Evidence struct {
	// Gain is the fraction of the default's time that the rule saved.
	Gain        float64 `toml:"gain"`
	GainLow     float64 `toml:"gain_low"`
	GainHigh    float64 `toml:"gain_high"`
	Provisional bool    `toml:"provisional"`
	Simulated   bool    `toml:"simulated"`
	Hardware    string  `toml:"hardware"`
	NCCLVersion string  `toml:"nccl_version"`
	// Hosts is how many machines it was measured on, where that is more than its
	// nodes: on multi-node NVLink, NCCL's node is an NVLink domain.
	Hosts int `toml:"hosts"`
	BaselineTime
	// MeasuredUnder is the variables that the measurements name, as nccl.Variables.String gives them.
	MeasuredUnder string `toml:"measured_under"`
}

// String reads "14.2% less time (9.8% to 18.4%), provisional".
func (e Evidence) String() string {
	s := fmt.Sprintf("%.1f%% less time", 100*e.Gain)
	if e.GainLow != e.GainHigh {
		s += fmt.Sprintf(" (%.1f%% to %.1f%%)", 100*e.GainLow, 100*e.GainHigh)
	}
	if e.Provisional {
		s += ", provisional"
	}
	if e.Simulated {
		s += ", simulated"
	}
	return s
}

// Fits reports whether the conditions admit a communicator of this shape.
func (c Conditions) Fits(nodes, ranks uint64) bool {
	return c.Nodes.Contains(nodes) && c.Ranks.Contains(ranks)
}

// CoversShape reports whether c admits every call that d does, sizes aside.
func (c Conditions) CoversShape(d Conditions) bool {
	return c.Collective == d.Collective && c.Nodes.Covers(d.Nodes) && c.Ranks.Covers(d.Ranks) &&
		(c.PipeOps == Any || c.PipeOps == d.PipeOps) && (c.RegBuff == Any || c.RegBuff == d.RegBuff)
}

// OverlapsShape reports whether c and d admit a call in common, sizes aside.
func (c Conditions) OverlapsShape(d Conditions) bool {
	return c.Collective == d.Collective && c.Nodes.Overlaps(d.Nodes) && c.Ranks.Overlaps(d.Ranks) &&
		(c.PipeOps == Any || d.PipeOps == Any || c.PipeOps == d.PipeOps) &&
		(c.RegBuff == Any || d.RegBuff == Any || c.RegBuff == d.RegBuff)
}

// IsForFewerThan reports whether c is for only some of the nodes and ranks that d is for.
func (c Conditions) IsForFewerThan(d Conditions) bool {
	return d.CoversShape(c) && (c.Nodes != d.Nodes || c.Ranks != d.Ranks)
}

// Within is the calls that c shares with an overlapping shape, at some sizes.
func (c Conditions) Within(shape Conditions, sizes Range) Conditions {
	return Conditions{
		Collective: c.Collective, Bytes: sizes,
		Nodes: c.Nodes.Intersect(shape.Nodes), Ranks: c.Ranks.Intersect(shape.Ranks),
		PipeOps: max(c.PipeOps, shape.PipeOps), RegBuff: max(c.RegBuff, shape.RegBuff), // Any is the least
	}
}

// Shape reads the conditions other than collective and size: "1 node, 8 ranks".
func (c Conditions) Shape() string {
	var parts []string
	for i, r := range []Range{c.Nodes, c.Ranks} {
		noun := [...]string{"node", "rank"}[i]
		switch {
		case r == All:
		case r.Min == r.Max:
			parts = append(parts, diag.Count(int(r.Min), noun))
		case r.Max == NoLimit:
			parts = append(parts, fmt.Sprintf("%d or more %ss", r.Min, noun))
		default:
			parts = append(parts, fmt.Sprintf("%d to %d %ss", r.Min, r.Max, noun))
		}
	}
	if c.PipeOps != Any {
		parts = append(parts, fmt.Sprintf("pipeOps %d", c.PipeOps))
	}
	if c.RegBuff != Any {
		parts = append(parts, fmt.Sprintf("regBuff %d", c.RegBuff))
	}
	if len(parts) == 0 {
		return "any shape"
	}
	return strings.Join(parts, ", ")
}

func (r Rule) String() string {
	return fmt.Sprintf("%s, %s, %s: %s", r.Collective, r.Bytes.Sizes(), r.Shape(), r.Setting)
}

// Digest identifies what the rules do: spelling, comments and evidence do not
// count, order does. Job scripts store it, so its recipe must never change.
func Digest(rules []Rule) string {
	h := sha256.New()
	for _, r := range rules {
		fmt.Fprintf(h, "%d %d %d %d %d %d %d %d %d %d %d %d\n", r.Collective, r.Bytes.Min, r.Bytes.Max,
			r.Nodes.Min, r.Nodes.Max, r.Ranks.Min, r.Ranks.Max,
			r.PipeOps, r.RegBuff, r.Algorithm, r.Protocol, r.Channels)
	}
	return hex.EncodeToString(h.Sum(nil)[:8])
}

// DigestsDiffer reports whether a user's NCCL_TUNER_CONFIG_DIGEST is set, and is for other rules.
func DigestsDiffer(given, actual string) bool {
	ofRules, _ := SplitDigest(given)
	return strings.TrimSpace(given) != "" && ofRules != actual
}

// JoinDigests makes a value of NCCL_TUNER_CONFIG_DIGEST. With no baseline tuner it is the rules' digest alone.
func JoinDigests(ofRules, ofBaseline string) string {
	return strings.TrimSuffix(ofRules+"+"+ofBaseline, "+")
}

// SplitDigest undoes JoinDigests, for a value that a user may have typed.
func SplitDigest(given string) (ofRules, ofBaseline string) {
	ofRules, ofBaseline, _ = strings.Cut(strings.ToLower(strings.TrimSpace(given)), "+")
	return ofRules, ofBaseline
}

// validate is the check of values that both spellings share.
func (r Rule) validate() error {
	const countCure = "use a number from 1, or -1 for any"
	switch {
	case !r.Collective.Tunable():
		return diag.Problem{
			Cause: "NCCL never asks a tuner about " + r.Collective.String(),
			Cure:  "only broadcast, reduce, allgather, reducescatter and allreduce can be tuned",
		}
	case r.Bytes.Min > r.Bytes.Max:
		cause := fmt.Sprintf("min_bytes %d is above max_bytes %d", r.Bytes.Min, r.Bytes.Max)
		return diag.Problem{Cause: cause, Cure: "swap them"}
	case r.Channels < 0 || r.Channels > nccl.MaxChannels:
		cure := fmt.Sprintf("use 1 to %d, or -1 for NCCL's own count", nccl.MaxChannels)
		return diag.Problem{Cause: fmt.Sprintf("%d channels is out of range", r.Channels), Cure: cure}
	case !validCount(r.Nodes):
		return diag.Problem{Cause: "the number of nodes is out of range", Cure: countCure}
	case !validCount(r.Ranks):
		return diag.Problem{Cause: "the number of ranks is out of range", Cure: countCure}
	case r.PipeOps < Any || r.PipeOps > math.MaxInt32:
		return diag.Problem{Cause: fmt.Sprintf("numPipeOps %d is out of range", r.PipeOps), Cure: countCure}
	case r.RegBuff < Any || r.RegBuff > 1:
		return diag.Problem{
			Cause: fmt.Sprintf("regBuff %d is out of range", r.RegBuff), Cure: "use 0, 1, or -1 for any",
		}
	}
	return nil
}

func validCount(r Range) bool {
	return r.Max >= 1 && r.Min <= r.Max && r.Min <= math.MaxInt32 && (r.Max <= math.MaxInt32 || r.Max == NoLimit)
}
