package health

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/internal/format/nccllog"
	"github.com/nccltune/nccltune/internal/nccl"
)

const noEffect = "Whatever the variable was meant to gain."

// checkValues finds the values that NCCL refused, and those that it cannot have been meant to read.
func checkValues(j *job) {
	checkRefused(j)
	for _, name := range slices.Sorted(maps.Keys(j.setup.Variables)) {
		value := j.variable(name)
		f := Finding{Kind: InvalidVariable, Cost: noEffect}
		switch {
		case isTinySize(name, value):
			f.Summary = fmt.Sprintf("NCCL reads %s as %s bytes.", name, value)
			f.Cure = "Give the bytes as a whole number: NCCL reads 4M as 4."
			j.report(f, j.setTo(name, value))
		case namesUnknownChoice(name, value) && j.setTo(name, value).lines() >= enoughLines && !j.has(InvalidVariable):
			f.Summary = fmt.Sprintf("NCCL does not know a name in %s=%s.", name, value)
			f.Cure = "Correct the name, or unset the variable."
			j.report(f, j.setTo(name, value))
		}
	}
}

// isTinySize is what a size with a unit becomes. Before release 2.32, NCCL reads a number as far as its digits go.
func isTinySize(name, value string) bool {
	const least = 1024
	bytes, err := strconv.Atoi(value)
	isSize := strings.HasSuffix(name, "BUFFSIZE") || strings.HasSuffix(name, "CHUNKSIZE")
	return isSize && err == nil && bytes < least && (bytes > 0 || bytes == 0 && name == "NCCL_BUFFSIZE")
}

// namesUnknownChoice is for the releases before 2.24, which pass over such a name.
func namesUnknownChoice(name, value string) bool {
	return slices.ContainsFunc(nccl.ParseSelection(value, nccl.AllReduce).Names, func(choice string) bool {
		_, algorithmErr := nccl.ParseAlgorithm(choice)
		_, protocolErr := nccl.ParseProtocol(choice)
		return name == nccl.AlgorithmVariable && algorithmErr != nil && !strings.EqualFold(choice, "CollNet") ||
			name == nccl.ProtocolVariable && protocolErr != nil
	})
}

func checkRefused(j *job) {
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
		j.report(f, findSightings(j.processes, events, equals(e)))
	}
}

// checkAssignments looks at the variables that a script printed. NCCL says nothing of
// a name that it does not know, nor of a level that it does not know.
func checkAssignments(j *job) {
	reported := map[string]bool{}
	for _, log := range j.logs {
		for _, seen := range log.Assignments {
			f, faulty := judgeAssignment(seen.Value, j.variable(seen.Value.Name))
			if !faulty || reported[f.Summary] {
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
	threeLetters = regexp.MustCompile(`^[A-Za-z]{3}$`)
	level        = regexp.MustCompile(`^(?:LOC|NVL|NVB|PIX|PXB|PXN|PHB|SYS)$`)
	meansOn      = regexp.MustCompile(`^(?i:true|yes|on)$`)
)

// judgeAssignment is told the value that NCCL says it read, if any.
func judgeAssignment(v nccllog.Variable, read string) (f Finding, faulty bool) {
	f = Finding{Kind: InvalidVariable, Cost: noEffect}
	isLevel := v.Name == "NCCL_NET_GDR_LEVEL" || v.Name == "NCCL_P2P_LEVEL"
	switch {
	case read == "0" && meansOn.MatchString(v.Value):
		f.Summary = fmt.Sprintf("NCCL reads %s=%s as 0.", v.Name, v.Value)
		f.Cure = "Write 1."
	case read != "":
	case isLevel && threeLetters.MatchString(v.Value) && !level.MatchString(v.Value):
		f.Summary = fmt.Sprintf("NCCL ignores the value %s of %s.", v.Value, v.Name)
		f.Cure = "Give LOC, NVL, PIX, PXB, PHB or SYS, in capitals."
	case intendedName(v.Name) != "":
		f.Kind = MisspeltName
		f.Summary = fmt.Sprintf("NCCL has no variable %s.", v.Name)
		f.Cure = fmt.Sprintf("Write %s, if that was meant.", intendedName(v.Name))
	}
	return f, f.Summary != ""
}
