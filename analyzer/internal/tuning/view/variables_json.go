package view

import (
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/rulejson"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/search/variables"
)

type (
	variablesJSON struct {
		Verdict     string              `json:"verdict"`
		Kept        []rulejson.Variable `json:"kept"`
		Validations []validationJSON    `json:"validations"`
		Searched    []searchedJSON      `json:"searched"`
		Skipped     []skippedJSON       `json:"skipped"`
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
		string(f.Verdict), table.Map(f.Kept, rulejson.NewVariable), table.Map(f.Validations, newValidationJSON),
		table.Map(f.Searched, newSearchedJSON), table.Map(f.Skipped, newSkippedJSON),
	}
}

func newValidationJSON(v *variables.Validation) validationJSON {
	return validationJSON{
		v.Variables.String(), v.On, v.Metric, v.Launches, string(v.Status), v.Why, (*gainJSON)(v.Gain),
		table.Map(v.Calls, newCallJSON),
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
