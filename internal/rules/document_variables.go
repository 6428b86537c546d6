package rules

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
)

// Variables are the document's, in order.
func (d *Document) Variables() (variables []Variable) {
	for _, p := range d.parts {
		if p.variable != nil {
			variables = append(variables, *p.variable)
		}
	}
	return variables
}

// CheckHoldsVariables refuses a CSV, which has no place for variables.
func (d *Document) CheckHoldsVariables() error {
	if _, isCSV := d.config.syntax.(csvSyntax); !isCSV {
		return nil
	}
	return diag.Problem{
		File: d.config.Path, Cause: "rules in CSV cannot hold variables", Cure: "name an output that ends in .toml",
	}
}

// SetVariables makes these the document's only variables. Those that it has
// already, evidence and all, stay as they were written. New ones go before the rules.
func (d *Document) SetVariables(variables []Variable) error {
	if err := d.checkVariables(variables); err != nil {
		return err
	}
	fresh := slices.Clone(variables)
	var parts []part
	for _, p := range d.parts {
		if p.variable == nil {
			parts = append(parts, p)
		} else if i := slices.IndexFunc(fresh, p.variable.sameAs); i >= 0 {
			parts = append(parts, p)
			fresh = slices.Delete(fresh, i, i+1)
		} else {
			parts = append(parts, p.cutTo(nil)...)
		}
	}
	slices.SortFunc(fresh, func(a, b Variable) int { return strings.Compare(a.Name, b.Name) })
	var added []part
	for _, v := range fresh {
		added = append(added, part{variable: &v})
	}
	position := len(parts)
	if firstRule := slices.IndexFunc(parts, func(p part) bool { return p.rule != nil }); firstRule >= 0 {
		position = startOfComments(parts[:firstRule])
	}
	d.parts = slices.Insert(parts, position, added...)
	return nil
}

func (d *Document) checkVariables(variables []Variable) error {
	if len(variables) == 0 {
		return nil
	}
	if len(States(variables)) < len(variables) || len(variables) > MaxVariables {
		cause := fmt.Sprintf("a rules file holds each variable once, and at most %d", MaxVariables)
		return diag.Problem{File: d.config.Path, Cause: cause}
	}
	for _, v := range variables {
		if err := CheckVariable(v.Variable); err != nil {
			return diag.At(d.config.Path, 0, err)
		}
	}
	return d.CheckHoldsVariables()
}

func (v Variable) sameAs(w Variable) bool {
	v.Line = w.Line
	return v == w
}
