package health

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/internal/format/nccllog"
)

const noEffect = "Whatever the variable was meant to gain."

// checkValues finds the values that NCCL says it refused.
func checkValues(j *job) {
	for _, e := range nccllog.Pool(j.processes, events).Distinct() {
		if e.Kind != nccllog.InvalidValue {
			continue
		}
		f := Finding{
			Kind:    InvalidVariable,
			Summary: "NCCL ignores the value of " + e.Subject + ".",
			Cost:    noEffect,
			Cure:    "Give a whole number, with no unit.",
		}
		if e.Subject == "" {
			f.Summary = "NCCL does not know a name in NCCL_ALGO or NCCL_PROTO."
			f.Cost = "NCCL refuses to start."
			f.Cure = "Correct the name, or unset the variable."
		}
		j.report(f, sight(j.processes, events, equals(e)))
	}
}

// checkAssignments looks at the variables that a script printed. NCCL says nothing of
// a name that it does not know, nor of a level that it does not know.
func checkAssignments(j *job) {
	reported := map[string]bool{}
	for _, log := range j.logs {
		for _, seen := range log.Assignments {
			f, faulty := judgeAssignment(seen.Value)
			if !faulty || reported[f.Summary] || j.variable(seen.Value.Name) != "" {
				continue
			}
			reported[f.Summary] = true
			f.Runs = 1
			f.Evidence = []Evidence{{File: log.File, Line: seen.Line, Text: seen.Text}}
			j.findings = append(j.findings, f)
		}
	}
}

var (
	word  = regexp.MustCompile(`^[A-Za-z]{3}$`)
	level = regexp.MustCompile(`^(?:LOC|NVL|NVB|PIX|PXB|PXN|PHB|SYS)$`)
)

func judgeAssignment(v nccllog.Variable) (f Finding, faulty bool) {
	if meant := intendedName(v.Name); meant != "" {
		return Finding{
			Kind:    MisspeltName,
			Summary: fmt.Sprintf("NCCL has no variable %s.", v.Name),
			Cost:    noEffect,
			Cure:    fmt.Sprintf("Write %s, if that was meant.", meant),
		}, true
	}
	isLevel := v.Name == "NCCL_NET_GDR_LEVEL" || v.Name == "NCCL_P2P_LEVEL"
	return Finding{
		Kind:    InvalidVariable,
		Summary: fmt.Sprintf("NCCL ignores the value %s of %s.", v.Value, v.Name),
		Cost:    noEffect,
		Cure:    "Give LOC, NVL, PIX, PXB, PHB or SYS, in capitals.",
	}, isLevel && word.MatchString(v.Value) && !level.MatchString(v.Value)
}

// intendedName is the variable of NCCL's that a name is a slip for, or empty. Scripts and plugins
// have names of their own that begin with NCCL_, so a short name is given no such reading.
func intendedName(name string) string {
	const shortest = len("NCCL_IB_DISABLE") - 2
	rest, ours := strings.CutPrefix(name, "NCCL_")
	if ours && knownNames[rest] || strings.HasPrefix(name, "RCCL_") || len(name) < shortest {
		return ""
	}
	for _, known := range slices.Sorted(maps.Keys(knownNames)) {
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
