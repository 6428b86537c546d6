package nccl

import (
	"slices"
	"strings"

	"github.com/nccltune/nccltune/internal/format/textfile"
)

// The variables with which a user limits what NCCL offers.
const (
	AlgorithmVariable = "NCCL_ALGO"
	ProtocolVariable  = "NCCL_PROTO"
)

// A Selection is what NCCL_ALGO or NCCL_PROTO says about one collective. The
// zero value allows everything.
type Selection struct {
	// Names are as the user wrote them.
	Names []string
	// Excludes is set if the names are those that NCCL must not use.
	Excludes bool
}

// ParseSelection reads a collective's part of either variable. The syntax is
// that of NCCL's parseList: "ring,tree" lists what is allowed, "^ll128" what is
// not, and in "ring;allreduce:tree" the last entry that applies holds.
func ParseSelection(value string, c Collective) Selection {
	var selection Selection
	for entry := range strings.SplitSeq(value, ";") {
		if prefix, list, hasPrefix := strings.Cut(entry, ":"); hasPrefix {
			named, err := ParseCollective(prefix)
			if err != nil || named != c {
				continue
			}
			entry = list
		}
		list, excludes := strings.CutPrefix(strings.TrimSpace(entry), "^")
		names := strings.FieldsFunc(list, func(r rune) bool { return r == ',' })
		if len(names) > 0 {
			selection = Selection{Names: names, Excludes: excludes}
		}
	}
	return selection
}

// AllowsAlgorithm reports whether a selection from NCCL_ALGO lets NCCL offer a.
func (s Selection) AllowsAlgorithm(a Algorithm) bool {
	return a == DefaultAlgorithm || s.allows(a.String())
}

// AllowsProtocol reports whether a selection from NCCL_PROTO lets NCCL offer p.
func (s Selection) AllowsProtocol(p Protocol) bool {
	return p == DefaultProtocol || s.allows(p.String())
}

func (s Selection) allows(choice string) bool {
	if len(s.Names) == 0 {
		return true
	}
	listed := slices.ContainsFunc(s.Names, func(name string) bool {
		return textfile.Fold(name) == textfile.Fold(choice)
	})
	return listed != s.Excludes
}

// Forced gives the one name that is allowed, or "default" if all are, for
// ParseAlgorithm or ParseProtocol. It is empty for a list or an exclusion.
func (s Selection) Forced() string {
	switch {
	case len(s.Names) == 0:
		return "default"
	case len(s.Names) == 1 && !s.Excludes:
		return s.Names[0]
	default:
		return ""
	}
}

// UserAllows reports whether NCCL_ALGO and NCCL_PROTO let NCCL offer a pair.
func UserAllows(getenv func(string) string, c Collective, p Pair) bool {
	return ParseSelection(getenv(AlgorithmVariable), c).AllowsAlgorithm(p.Algorithm) &&
		ParseSelection(getenv(ProtocolVariable), c).AllowsProtocol(p.Protocol)
}
