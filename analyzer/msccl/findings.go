package msccl

import (
	"cmp"
	"slices"
)

// maxListed is how many findings of a kind are worth reading.
const maxListed = 10

// findings gathers a Report.
type findings struct {
	Report
	placement Placement // being checked
	counts    map[findingKind]int
}

type findingKind struct {
	class     Class
	placement Placement
}

func newFindings(p *Program) *findings {
	f := &findings{counts: map[findingKind]int{}}
	f.Report = Report{Faults: []Fault{}, Warnings: []Warning{}, Placements: p.placements(), Root: None}
	if p.file != nil {
		for _, w := range p.file.warnings {
			f.Warnings = append(f.Warnings, Warning{w.line, w.text})
		}
	}
	return f
}

// has reports a fault of one of the classes, or with none given, of any.
func (f *findings) has(of ...Class) bool {
	return slices.ContainsFunc(f.Faults, func(fault Fault) bool { return len(of) == 0 || slices.Contains(of, fault.Class) })
}

// admit counts a fault, and reports whether it should be described and added.
func (f *findings) admit(class Class) bool {
	kind := findingKind{class, f.placement}
	f.counts[kind]++
	f.MoreFaults = f.MoreFaults || f.counts[kind] > maxListed
	return f.counts[kind] <= maxListed
}

func (f *findings) add(fault Fault) {
	same := slices.IndexFunc(f.Faults, func(old Fault) bool { return old.Message == fault.Message })
	switch {
	case same < 0:
		fault.Placement = f.placement
		f.Faults = append(f.Faults, fault)
	case f.Faults[same].Placement != f.placement:
		f.Faults[same].Placement = ""
	}
}

// at adds a fault whose message starts with its place.
func (f *findings) at(class Class, at Position, text string) {
	if f.admit(class) {
		f.add(Fault{Class: class, Message: at.String() + " " + text, At: []Position{at}})
	}
}

func (f *findings) warn(line int, text string) {
	if w := (Warning{line, text}); len(f.Warnings) < 3*maxListed && !slices.Contains(f.Warnings, w) {
		f.Warnings = append(f.Warnings, w)
	}
}

func (f *findings) report() *Report {
	slices.SortStableFunc(f.Faults, func(a, b Fault) int {
		return cmp.Compare(slices.Index(classes, a.Class), slices.Index(classes, b.Class))
	})
	return &f.Report
}
