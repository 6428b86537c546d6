package view

// The types in this file are the command's JSON. Scripts depend on their names.

import (
	"math"

	"github.com/nccltune/nccltune/analyzer/internal/compare"
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/internal/diag"
)

// JSON is what `compare --json` prints. Times are microseconds, and a number that is not known is 0.
type JSON struct {
	Old         sideJSON         `json:"old"`
	New         sideJSON         `json:"new"`
	Regression  bool             `json:"regression"`
	Rows        []rowJSON        `json:"rows"`
	OnlyOld     []unpairedJSON   `json:"only_old"`
	OnlyNew     []unpairedJSON   `json:"only_new"`
	Step        *stepJSON        `json:"step,omitempty"`
	Differences []differenceJSON `json:"differences"`
	Warnings    []diag.Problem   `json:"warnings"`
}

type (
	sideJSON struct {
		Path      string   `json:"path"`
		Kind      string   `json:"kind"`
		Runs      int      `json:"runs"`
		Simulated bool     `json:"simulated"`
		Crashed   []string `json:"crashed,omitempty"`
	}
	sizeJSON struct {
		Collective string `json:"collective"`
		Nodes      int    `json:"nodes"`
		Ranks      int    `json:"ranks"`
		Bytes      uint64 `json:"bytes"`
		SizeClass  bool   `json:"size_class,omitempty"`
		Setting    string `json:"setting,omitempty"`
		Datatype   string `json:"dtype,omitempty"`
		Variables  string `json:"variables,omitempty"`
		Options    string `json:"options,omitempty"`
	}
	changeJSON struct {
		OldMicros float64 `json:"old_us"`
		NewMicros float64 `json:"new_us"`
		Change    float64 `json:"change"`
		Low       float64 `json:"change_low"`
		High      float64 `json:"change_high"`
		Verdict   string  `json:"verdict"`
		SingleRun bool    `json:"single_run"`
	}
	rowJSON struct {
		sizeJSON
		changeJSON
		OldRuns  int    `json:"old_runs"`
		NewRuns  int    `json:"new_runs"`
		OldRan   string `json:"old_ran,omitempty"`
		NewRan   string `json:"new_ran,omitempty"`
		OldWrong bool   `json:"old_wrong,omitempty"`
		NewWrong bool   `json:"new_wrong,omitempty"`
	}
	unpairedJSON struct {
		sizeJSON
		Micros float64 `json:"time_us"`
		Runs   int     `json:"runs"`
		Wrong  bool    `json:"wrong,omitempty"`
	}
	stepJSON struct {
		changeJSON
		Doubt    string    `json:"doubt,omitempty"`
		OldBasis string    `json:"old_basis"`
		NewBasis string    `json:"new_basis"`
		OldSteps int       `json:"old_steps"`
		NewSteps int       `json:"new_steps"`
		Transfer partJSON  `json:"transfer"`
		Waiting  partJSON  `json:"waiting"`
		Unsplit  partJSON  `json:"unsplit"`
		Rest     partJSON  `json:"rest"`
		Compute  *partJSON `json:"compute,omitempty"`
		Idle     *partJSON `json:"idle,omitempty"`
	}
	partJSON struct {
		OldMicros    float64 `json:"old_us"`
		NewMicros    float64 `json:"new_us"`
		ChangeMicros float64 `json:"change_us"`
	}
	differenceJSON struct {
		What string `json:"what"`
		Name string `json:"name,omitempty"`
		Old  string `json:"old"`
		New  string `json:"new"`
	}
)

// JSON has everything.
func (v View) JSON() JSON {
	return JSON{
		Old: newSideJSON(v.Old), New: newSideJSON(v.New), Regression: v.HasRegression(),
		Rows:        table.Map(v.Rows, newRowJSON),
		OnlyOld:     table.Map(v.OnlyOld, newUnpairedJSON),
		OnlyNew:     table.Map(v.OnlyNew, newUnpairedJSON),
		Step:        newStepJSON(v.Step),
		Differences: table.Map(v.Differences, func(d compare.Difference) differenceJSON { return differenceJSON(d) }),
		Warnings:    append([]diag.Problem{}, v.Warnings...),
	}
}

// roundDigits rounds away the last digits, which logarithms disturb.
func roundDigits(x float64) float64 { return math.Round(x*1e6)/1e6 + 0 } // adding 0 turns -0 into 0

func newSideJSON(s *compare.Side) sideJSON {
	return sideJSON{s.Path, string(s.Kind), s.Runs(), s.Simulated, s.Crashed}
}

func newSizeJSON(s compare.Size) sizeJSON {
	return sizeJSON{
		Collective: s.Collective, Nodes: s.Nodes, Ranks: s.Ranks, Bytes: s.Bytes, SizeClass: s.Class,
		Setting: s.Variant[compare.Setting], Datatype: s.Variant[compare.Datatype],
		Variables: s.Variant[compare.Variables], Options: s.Variant[compare.Flags],
	}
}

func newChangeJSON(old, now float64, c compare.Change) changeJSON {
	return changeJSON{
		OldMicros: roundDigits(old), NewMicros: roundDigits(now),
		Change: roundDigits(c.Value), Low: roundDigits(c.Low), High: roundDigits(c.High),
		Verdict: string(c.Verdict), SingleRun: c.SingleRun,
	}
}

func newRowJSON(r compare.Row) rowJSON {
	return rowJSON{
		sizeJSON: newSizeJSON(r.Size), changeJSON: newChangeJSON(r.Old.Micros, r.New.Micros, r.Change),
		OldRuns: r.Old.Runs, NewRuns: r.New.Runs, OldRan: r.Old.DescribeRan(), NewRan: r.New.DescribeRan(),
		OldWrong: r.Old.Wrong, NewWrong: r.New.Wrong,
	}
}

func newUnpairedJSON(u compare.Unpaired) unpairedJSON {
	return unpairedJSON{newSizeJSON(u.Size), roundDigits(u.Micros), u.Runs, u.Wrong}
}

func newStepJSON(s *compare.StepChange) *stepJSON {
	if s == nil {
		return nil
	}
	part := func(old, now float64) partJSON {
		return partJSON{roundDigits(old), roundDigits(now), roundDigits(now - old)}
	}
	j := &stepJSON{
		changeJSON: newChangeJSON(s.Old.Micros, s.New.Micros, s.Change), Doubt: s.Doubt,
		OldBasis: string(s.Old.Basis), NewBasis: string(s.New.Basis), OldSteps: s.Old.Count, NewSteps: s.New.Count,
		Transfer: part(s.Old.Transfer, s.New.Transfer),
		Waiting:  part(s.Old.Waiting, s.New.Waiting),
		Unsplit:  part(s.Old.Unsplit, s.New.Unsplit),
		Rest:     part(s.Old.Rest(), s.New.Rest()),
	}
	if s.Old.HasDetail() && s.New.HasDetail() {
		j.Compute = new(part(s.Old.Compute, s.New.Compute))
		j.Idle = new(part(s.Old.Idle, s.New.Idle))
	}
	return j
}
