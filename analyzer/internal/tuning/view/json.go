package view

// The types in this file are the commands' JSON. Scripts depend on their names,
// their order, and on which lists are null when empty.

import (
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/rulejson"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/curves"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/search"
	"github.com/nccltune/nccltune/internal/nccl"
)

// OptimizationJSON is what `optimize --json` prints.
type OptimizationJSON struct {
	answerJSON
	Config string `json:"config"`
	changesJSON
	Failures []failureJSON `json:"failures,omitempty"`
}

// VerificationJSON is what `tune verify --json` prints.
type VerificationJSON struct {
	answerJSON
	Checks     []checkJSON   `json:"checks"`
	Job        *jobJSON      `json:"job,omitempty"`
	Launches   int           `json:"launches"`
	Resumed    int           `json:"resumed"`
	Seconds    float64       `json:"seconds"`
	Failures   []failureJSON `json:"failures,omitempty"`
	Unfinished []string      `json:"unfinished,omitempty"`
	NotTuned   []untunedJSON `json:"not_tuned,omitempty"`
	TimedUnder string        `json:"timed_under,omitempty"`
	// SlowerBaseline is only a verification's.
	SlowerBaseline []slowdownJSON `json:"slower_baseline,omitempty"`
	// Without a baseline, gains are against plain NCCL.
	Baseline       string         `json:"baseline,omitempty"`
	BaselineDigest string         `json:"baseline_digest,omitempty"`
	Variables      *variablesJSON `json:"variables,omitempty"`
	// Under are the variables that the rules were measured under.
	Under        string  `json:"rules_under,omitempty"`
	ShareOfSends float64 `json:"share_for_variables_only,omitempty"`
}

// TuningJSON is what `tune --json` prints.
type TuningJSON struct {
	VerificationJSON
	Config string `json:"config"`
	Digest string `json:"digest"`
	changesJSON
	RemovedVariables string `json:"removed_variables,omitempty"`
}

// PreviewJSON is what `tune --dry-run --json` prints.
type PreviewJSON struct {
	Commands     []string `json:"commands"`
	MostLaunches int      `json:"most_launches"`
	Seconds      float64  `json:"estimated_seconds"`
	Assumes      string   `json:"estimate_assumes"`
	JobRuns      int      `json:"job_runs"`
}

type (
	answerJSON struct {
		Metric   string      `json:"metric"`
		Groups   []groupJSON `json:"groups"`
		Workload *savingJSON `json:"workload,omitempty"`
	}
	groupJSON struct {
		shapeJSON
		Origin     originJSON      `json:"origin"`
		HasDefault bool            `json:"has_default"`
		Sizes      []sizeJSON      `json:"sizes"`
		Rules      []rulejson.Rule `json:"rules"`
		Rejected   []rejectionJSON `json:"rejected"`
		TooNoisy   bool            `json:"too_noisy"`
	}
	shapeJSON struct {
		Collective string `json:"collective"`
		Nodes      int    `json:"nodes"`
		Ranks      int    `json:"ranks"`
		PipeOps    int    `json:"pipe_ops"`
		RegBuff    int    `json:"reg_buff"`
	}
	originJSON struct {
		Hardware    string `json:"hardware,omitempty"`
		NCCLVersion string `json:"nccl_version,omitempty"`
		Simulated   bool   `json:"simulated"`
	}
	sizeJSON struct {
		Bytes    uint64       `json:"bytes"`
		Default  *outcomeJSON `json:"default"`
		Best     *outcomeJSON `json:"best"`
		Verdict  string       `json:"verdict"`
		Fallback *outcomeJSON `json:"fallback,omitempty"`
	}
	outcomeJSON struct {
		settingJSON
		Cost float64   `json:"cost"`
		Runs int       `json:"runs"`
		Gain *gainJSON `json:"gain,omitempty"`
	}
	settingJSON struct {
		Algorithm string `json:"algorithm"`
		Protocol  string `json:"protocol"`
		Channels  int    `json:"channels"`
	}
	gainJSON struct {
		Value float64 `json:"value"`
		Low   float64 `json:"low"`
		High  float64 `json:"high"`
	}
	rejectionJSON struct {
		settingJSON
		Why string `json:"why"`
	}
	savingJSON struct {
		TotalMicros        float64 `json:"total_us"`
		SavedMicros        float64 `json:"saved_us"`
		SavedWithoutMicros float64 `json:"saved_without_withheld_us"`
		UnmeasuredCalls    float64 `json:"unmeasured_calls"`
		Calls              float64 `json:"calls"`
	}
	checkJSON struct {
		Rule   rulejson.Rule `json:"rule"`
		Status string        `json:"status"`
		Why    string        `json:"why,omitempty"`
		Gain   *gainJSON     `json:"gain,omitempty"`
		Runs   int           `json:"runs"`
	}
	jobJSON struct {
		Metric  string    `json:"metric"`
		Without []float64 `json:"without"`
		With    []float64 `json:"with"`
		Gain    *gainJSON `json:"gain,omitempty"`
		Failure string    `json:"failure,omitempty"`
	}
	untunedJSON struct {
		shapeJSON
		Sizes []uint64 `json:"sizes"`
		Why   string   `json:"why"`
	}
)

// JSON has everything.
func (o *Optimization) JSON() OptimizationJSON {
	answer := answerJSON{o.Metric.String(), table.Map(o.Groups, newGroupJSON), (*savingJSON)(o.Saving)}
	return OptimizationJSON{answer, o.Config, newChangesJSON(o.Changes), table.Map(o.Failures, newFailureJSON)}
}

// JSON has no groups, and its metric means nothing.
func (v Verification) JSON() VerificationJSON {
	j := VerificationJSON{
		answerJSON: answerJSON{Metric: measure.Cost.String()},
		Checks:     table.Map(v.Checks, newCheckJSON),
		Failures:   table.Map(v.Failures, newFailureJSON),
		Launches:   v.Launches, Resumed: v.Resumed, Seconds: v.Seconds,
		Unfinished: v.Unfinished, TimedUnder: v.TimedUnder,
		Variables: newVariablesJSON(v.Variables), Under: v.Under.String(), ShareOfSends: v.ShareOfSends,
		Baseline: v.Baseline, BaselineDigest: v.BaselineDigest,
		NotTuned: table.Map(slices.Concat(v.Unmeasured, v.Untuned), newUntunedJSON),
	}
	j.SlowerBaseline = table.Map(v.Slowdowns, newSlowdownJSON)
	if job := v.Job; job != nil {
		j.Job = &jobJSON{job.Metric, job.Without, job.With, (*gainJSON)(job.Gain), job.Failure}
	}
	return j
}

// JSON has everything.
func (t *Tuning) JSON() TuningJSON {
	j := TuningJSON{
		VerificationJSON: Verification{t.Result}.JSON(), Config: t.RulesPath, Digest: t.Digest,
		changesJSON: newChangesJSON(t.Changes), RemovedVariables: t.RemovedVariables.String(),
	}
	j.answerJSON = answerJSON{measure.Latency.String(), table.Map(t.Groups, newGroupJSON), (*savingJSON)(t.Saving)}
	return j
}

// JSON has everything.
func (p Preview) JSON() PreviewJSON { return PreviewJSON(p) }

func newGroupJSON(g *optimize.Group) groupJSON {
	j := groupJSON{
		shapeJSON: newShapeJSON(g.Shape), Origin: originJSON(g.Origin), HasDefault: g.Default != nil,
		Sizes: table.Map(g.Rows(), newSizeJSON), Rules: table.Map(g.Rules, rulejson.New), TooNoisy: g.IsTooNoisy(),
	}
	if rejected := g.Rejected(); len(rejected) > 0 {
		j.Rejected = table.Map(rejected, newRejectionJSON)
	}
	return j
}

func newShapeJSON(s measure.Shape) shapeJSON {
	return shapeJSON{s.Collective.String(), s.Nodes, s.Ranks, s.PipeOps, s.RegBuff}
}

func newSizeJSON(r optimize.Row) sizeJSON {
	return sizeJSON{
		r.Bytes, newOutcomeJSON(r.Default), newOutcomeJSON(r.Best), string(r.Verdict), newOutcomeJSON(r.Fallback),
	}
}

func newOutcomeJSON(o *optimize.Outcome) *outcomeJSON {
	if o == nil {
		return nil
	}
	return &outcomeJSON{newSettingJSON(o.Setting), o.Cost, o.Runs, (*gainJSON)(o.Gain)}
}

func newSettingJSON(s nccl.Setting) settingJSON {
	return settingJSON{s.Algorithm.String(), s.Protocol.String(), s.Channels}
}

func newRejectionJSON(r curves.Rejection) rejectionJSON {
	return rejectionJSON{newSettingJSON(r.Setting), r.Why}
}

func newCheckJSON(c *search.Check) checkJSON {
	return checkJSON{rulejson.New(c.Rule), string(c.Status), c.Why, (*gainJSON)(c.Gain), c.Runs}
}

func newUntunedJSON(u runner.Untuned) untunedJSON {
	return untunedJSON{newShapeJSON(u.Shape), u.Sizes, u.Why}
}
