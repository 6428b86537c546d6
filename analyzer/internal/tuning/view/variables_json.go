package view

import (
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/rulejson"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/search/variables"
)

type (
	variablesJSON struct {
		Verdict       string              `json:"verdict"`
		Kept          []rulejson.Variable `json:"kept"`
		Validations   []validationJSON    `json:"validations"`
		Searched      []searchedJSON      `json:"searched"`
		Skipped       []skippedJSON       `json:"skipped"`
		UnjudgedSends bool                `json:"unjudged_sends,omitempty"`
	}
	validationJSON struct {
		Variables string     `json:"variables"`
		On        string     `json:"judged_on"`
		Metric    string     `json:"metric,omitempty"`
		Launches  int        `json:"launches"`
		Status    string     `json:"status"`
		Why       string     `json:"why,omitempty"`
		Gain      *gainJSON  `json:"gain,omitempty"`
		Calls     []callJSON `json:"calls"`
	}
	callJSON struct {
		shapeJSON
		Bytes   uint64    `json:"bytes"`
		Share   float64   `json:"share"`
		Without float64   `json:"without_us"`
		With    float64   `json:"with_us"`
		Gain    *gainJSON `json:"gain"`
		Slower  bool      `json:"slower"`
	}
	searchedJSON struct {
		Name  string  `json:"name"`
		Value string  `json:"value"`
		Unset bool    `json:"unset,omitempty"`
		Runs  int     `json:"runs"`
		Gain  float64 `json:"estimated_gain"`
		Loss  string  `json:"loss,omitempty"`
	}
	skippedJSON struct {
		Variables string `json:"variables"`
		Why       string `json:"why"`
		Failed    bool   `json:"failed"`
	}
)

func newVariablesJSON(f *variables.Findings) *variablesJSON {
	if f == nil {
		return nil
	}
	return &variablesJSON{
		Verdict:       string(f.Verdict),
		Kept:          table.Map(f.Kept, rulejson.NewVariable),
		Validations:   table.Map(f.Validations, newValidationJSON),
		Searched:      table.Map(f.Searched, newSearchedJSON),
		Skipped:       table.Map(f.Skipped, newSkippedJSON),
		UnjudgedSends: f.HasUnjudgedSends,
	}
}

func newValidationJSON(v *variables.Validation) validationJSON {
	return validationJSON{
		Variables: v.Variables.String(),
		On:        v.On,
		Metric:    v.Metric,
		Launches:  v.Launches,
		Status:    string(v.Status),
		Why:       v.Why,
		Gain:      (*gainJSON)(v.Gain),
		Calls:     table.Map(v.Calls, newCallJSON),
	}
}

func newCallJSON(c variables.CallChange) callJSON {
	return callJSON{newShapeJSON(c.Shape), c.Bytes, c.Share, c.BeforeMicros, c.AfterMicros, (*gainJSON)(c.Gain), c.Slower}
}

func newSearchedJSON(s variables.Searched) searchedJSON {
	return searchedJSON{s.Name, s.Value, s.Unset, s.Rounds, s.Gain, s.Loss}
}

func newSkippedJSON(s variables.Skipped) skippedJSON {
	return skippedJSON{s.Variables.String(), s.Why, s.Failed}
}
