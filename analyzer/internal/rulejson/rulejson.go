// Package rulejson is how every command writes a rule in its JSON. Scripts depend on the names and their order.
package rulejson

import "github.com/nccltune/nccltune/internal/rules"

// Rule is a rule in any command's JSON.
type Rule struct {
	Collective string   `json:"collective"`
	Bytes      Range    `json:"bytes"`
	Nodes      Range    `json:"nodes"`
	Ranks      Range    `json:"ranks"`
	PipeOps    int      `json:"pipe_ops"`
	RegBuff    int      `json:"reg_buff"`
	Algorithm  string   `json:"algorithm"`
	Protocol   string   `json:"protocol"`
	Channels   int      `json:"channels"`
	Evidence   evidence `json:"evidence,omitzero"`
	Line       int      `json:"line,omitempty"`
}

// A Range includes both its ends.
type Range struct {
	Min uint64 `json:"min"`
	Max uint64 `json:"max"`
}

type evidence struct {
	Gain        float64 `json:"gain,omitempty"`
	GainLow     float64 `json:"gain_low,omitempty"`
	GainHigh    float64 `json:"gain_high,omitempty"`
	Provisional bool    `json:"provisional,omitempty"`
	Simulated   bool    `json:"simulated,omitempty"`
	Hardware    string  `json:"hardware,omitempty"`
	NCCLVersion string  `json:"nccl_version,omitempty"`
	Hosts       int     `json:"hosts,omitempty"`

	BaselineBytes  uint64  `json:"baseline_bytes,omitempty"`
	BaselineMicros float64 `json:"baseline_us,omitempty"`
	BaselineInJob  bool    `json:"baseline_in_job,omitempty"`
	MeasuredUnder  string  `json:"measured_under,omitempty"`
}

func newEvidence(e rules.Evidence) evidence {
	return evidence{
		e.Gain, e.GainLow, e.GainHigh, e.Provisional, e.Simulated, e.Hardware, e.NCCLVersion, e.Hosts,
		e.BaselineBytes, e.BaselineMicros, e.BaselineInJob, e.MeasuredUnder,
	}
}

// Variable is a rules file's variable in any command's JSON.
type Variable struct {
	Name     string           `json:"name"`
	Value    string           `json:"value"`
	Unset    bool             `json:"unset"`
	Replaces string           `json:"replaces,omitempty"`
	Evidence variableEvidence `json:"evidence,omitzero"`
	Line     int              `json:"line,omitempty"`
}

type variableEvidence struct {
	evidence
	Launches int    `json:"launches,omitempty"`
	JudgedOn string `json:"judged_on,omitempty"`
	Calls    string `json:"calls,omitempty"`
	Log      string `json:"log,omitempty"`
}

// NewVariable converts a variable.
func NewVariable(v rules.Variable) Variable {
	e := v.Evidence
	proof := variableEvidence{newEvidence(e.Evidence), e.Launches, e.JudgedOn, e.Calls, e.Log}
	return Variable{v.Name, v.Value, v.Unset, v.Replaces, proof, v.Line}
}

// New converts a rule.
func New(r rules.Rule) Rule {
	return Rule{
		r.Collective.String(), Range(r.Bytes), Range(r.Nodes), Range(r.Ranks), r.PipeOps, r.RegBuff,
		r.Algorithm.String(), r.Protocol.String(), r.Channels, newEvidence(r.Evidence), r.Line,
	}
}
