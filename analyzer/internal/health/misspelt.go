package health

import (
	"maps"
	"slices"
	"strings"
)

var sortedNames = slices.Sorted(maps.Keys(knownNames))

// intendedName is the variable of NCCL's that a name is a slip for, or empty. Scripts and plugins
// have names of their own that begin with NCCL_, so a short name is given no such reading.
func intendedName(name string) string {
	const shortest = len("NCCL_IB_DISABLE") - 2
	rest, ours := strings.CutPrefix(name, "NCCL_")
	if ours && knownNames[rest] || len(name) < shortest {
		return ""
	}
	for _, known := range sortedNames {
		if oneSlipApart(name, "NCCL_"+known) || ours && lacksOneWord(rest, known) {
			return "NCCL_" + known
		}
	}
	return ""
}

// oneSlipApart allows a letter that is missing, added or changed, or two that are swapped.
// A digit is no slip: scripts number their copies of a variable.
func oneSlipApart(a, b string) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a = a[1:]
		b = b[1:]
	}
	for a != "" && b != "" && a[len(a)-1] == b[len(b)-1] {
		a = a[:len(a)-1]
		b = b[:len(b)-1]
	}
	swapped := len(a) == 2 && len(b) == 2 && a[0] == b[1] && a[1] == b[0]
	return swapped || max(len(a), len(b)) == 1 && !strings.ContainsAny(a, "0123456789")
}

// lacksOneWord allows a name without the word for its part of NCCL, as GDR_LEVEL for NET_GDR_LEVEL.
func lacksOneWord(name, known string) bool {
	part, rest, _ := strings.Cut(known, "_")
	return name == rest && (part == "NET" || part == "IB") && strings.Contains(rest, "_")
}
