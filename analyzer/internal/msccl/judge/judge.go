// Package judge gives the verdict on an MSCCL program: whether it is correct,
// and which runtimes would use it.
package judge

import (
	"cmp"
	"slices"

	"github.com/nccltune/nccltune/analyzer/msccl"
)

// Runtimes are those that are known.
var Runtimes = []msccl.Runtime{msccl.MSCCL, msccl.Azure, msccl.RCCL}

// A RuntimeCheck is what stands between a program and one runtime.
type RuntimeCheck struct {
	Runtime   msccl.Runtime
	Usable    bool
	Obstacles []msccl.Obstacle
}

// OnRuntime takes one of Runtimes.
func OnRuntime(p *msccl.Program, runtime msccl.Runtime) RuntimeCheck {
	obstacles, _ := p.CheckRuntime(runtime) // fails only for an unknown runtime
	blocked := slices.ContainsFunc(obstacles, func(o msccl.Obstacle) bool { return o.Effect != msccl.Restricted })
	return RuntimeCheck{runtime, !blocked, obstacles}
}

// RuntimesUsing names those that would run the program.
func RuntimesUsing(p *msccl.Program) (names []string) {
	for _, runtime := range Runtimes {
		if OnRuntime(p, runtime).Usable {
			names = append(names, string(runtime))
		}
	}
	return names
}

// A Verdict is a file, and all that was found of it.
type Verdict struct {
	*msccl.Report
	File       string
	Program    *msccl.Program
	Collective msccl.Collective // that it was judged as
	Asked      *RuntimeCheck    // of the runtime that was named, if one was
	Unused     bool             // none was named, and it is correct, but none would use it
}

// Program judges the program of a file.
func Program(file string, p *msccl.Program, options msccl.VerifyOptions) (v Verdict, err error) {
	options.Collective = cmp.Or(options.Collective, p.Collective)
	v = Verdict{File: file, Program: p, Collective: options.Collective}
	if v.Report, err = p.Verify(options); err != nil {
		return v, err
	}
	if options.Runtime != "" {
		v.Asked = new(OnRuntime(p, options.Runtime))
	}
	v.Unused = v.Asked == nil && v.Correct() && RuntimesUsing(p) == nil
	return v, nil
}

// Correct reports whether the program has no fault.
func (v Verdict) Correct() bool { return len(v.Faults) == 0 }

// Passes reports whether it is correct, and usable on the runtime that was named.
func (v Verdict) Passes() bool { return v.Correct() && (v.Asked == nil || v.Asked.Usable) }

// RuntimeChecks are those of the runtime that was named, or else of all.
func (v Verdict) RuntimeChecks() (checks []RuntimeCheck) {
	if v.Asked != nil {
		return []RuntimeCheck{*v.Asked}
	}
	for _, runtime := range Runtimes {
		checks = append(checks, OnRuntime(v.Program, runtime))
	}
	return checks
}
