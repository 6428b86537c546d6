package plan

import (
	"encoding/csv"
	"fmt"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/catalogue"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
)

// A search has a few dozen launches, and each value needs some of them.
const mostVaried, mostValues = 32, 8

// VariedNames are those of the variables in Vary.
func (p *Plan) VariedNames() (names []string) {
	for _, states := range p.Vary {
		names = append(names, states[0].Name)
	}
	return names
}

func (p *Plan) setVary(items []string) error {
	p.Vary = nil
	for _, item := range items {
		states, err := parseVary(item)
		if err != nil {
			return err
		}
		if slices.Contains(p.VariedNames(), states[0].Name) {
			return fmt.Errorf("%s is given twice; list all its values at once, as in NAME=a,b", states[0].Name)
		}
		p.Vary = append(p.Vary, states)
	}
	if len(p.Vary) > mostVaried {
		return fmt.Errorf("there are more than the limit of %d variables", mostVaried)
	}
	return nil
}

// parseVary reads NAME=a,b,unset. A value with a comma goes in double quotes.
func parseVary(item string) (states []nccl.Variable, err error) {
	name, list, _ := strings.Cut(item, "=")
	name = strings.TrimSpace(name)
	reader := csv.NewReader(strings.NewReader(list))
	reader.TrimLeadingSpace = true
	records, err := reader.ReadAll()
	if err != nil || len(records) != 1 || slices.Contains(records[0], "") {
		return nil, fmt.Errorf(`%s is not a name and its values, such as NAME=a,b,unset or NAME="a,b",c`, diag.Quote(item))
	}
	for _, value := range records[0] {
		v := nccl.Variable{Name: name, Value: strings.TrimSpace(value)}
		if v.Value == nccl.UnsetWord {
			v = nccl.Variable{Name: name, Unset: true}
		}
		if err := catalogue.Check(v); err != nil {
			return nil, err
		}
		if !slices.Contains(states, v) {
			states = append(states, v)
		}
	}
	if len(states) > mostValues {
		return nil, fmt.Errorf("%s has more than the limit of %d values", name, mostValues)
	}
	return states, nil
}
