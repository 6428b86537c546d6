package view

import (
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/traces/collectives"
	"github.com/nccltune/nccltune/internal/lists"
)

// jsonBreakdown is the mean of the ranks. What the traces cannot tell is null.
type jsonBreakdown struct {
	Duration   float64  `json:"step_us"`
	Compute    *float64 `json:"compute_us"`
	Transfer   *float64 `json:"exposed_transfer_us"`
	Waiting    *float64 `json:"exposed_waiting_us"`
	Unsplit    float64  `json:"exposed_not_split_us"`
	Idle       *float64 `json:"idle_us"`
	Unseen     float64  `json:"compute_or_idle_us"`
	Copies     *float64 `json:"copies_us"`
	LateLaunch *float64 `json:"late_launch_us"`
}

type jsonStep struct {
	Number *int `json:"step"`
	Ranks  int  `json:"ranks"`
	jsonBreakdown
}

type jsonLateness struct {
	Ranks      []int       `json:"ranks"`
	Operations int         `json:"operations"`
	Delay      float64     `json:"delay_us"`
	Causes     []jsonCause `json:"causes"`
}

type jsonCause struct {
	Cause    string        `json:"cause"`
	Delay    float64       `json:"delay_us"`
	Slowdown float64       `json:"slowdown,omitempty"`
	Culprits []jsonCulprit `json:"culprits"`
}

type jsonCulprit struct {
	Name       string  `json:"name"`
	Annotation string  `json:"annotation,omitempty"`
	Delay      float64 `json:"delay_us"`
}

func breakdownInJSON(b breakdown) jsonBreakdown {
	blind := b.Unseen > 0 && b.Compute+b.Transfer+b.Waiting+b.Idle == 0
	seen := func(nanoseconds float64) *float64 { return orNull(nanoseconds/1e3, !blind) }
	return jsonBreakdown{
		Duration: b.Duration / 1e3, Compute: seen(b.Compute), Transfer: seen(b.Transfer), Waiting: seen(b.Waiting),
		Unsplit: b.Unsplit / 1e3, Idle: seen(b.Idle), Unseen: b.Unseen / 1e3, Copies: seen(b.Copies),
		LateLaunch: seen(b.LateLaunch),
	}
}

func stepInJSON(s collectives.StepTime) jsonStep {
	return jsonStep{orNull(int(s.Number), s.Number != collectives.Unknown), len(s.Ranks), breakdownInJSON(s.Breakdown)}
}

func latenessInJSON(l *collectives.Lateness) *jsonLateness {
	const mostCulprits = 20 // the sheet has all
	if l == nil {
		return nil
	}
	culprit := func(c collectives.Culprit) jsonCulprit { return jsonCulprit{c.Name, c.Annotation, c.Time / 1e3} }
	causes := table.Map(l.Causes, func(c cause) jsonCause {
		return jsonCause{string(c.Kind), c.Time / 1e3, c.Slowdown, table.Map(lists.First(c.Culprits, mostCulprits), culprit)}
	})
	return &jsonLateness{append([]int{}, l.Ranks...), l.Operations, l.Delay / 1e3, causes}
}
