package launch

import (
	"fmt"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// UseRules takes the digest and the variables of a rules file. A value of the
// user's own wins over the file's, unless it is the one that the tuning replaced.
func (s *Setup) UseRules(config *rules.Config, c Command) {
	s.Digest = config.Digest()
	var applied []string
	for _, tuned := range config.Variables {
		own := ownValueOf(tuned.Name, c)
		if tuned.HoldsWith(own.value) || tuned.Overrules(own.value) && own.canBeChanged(tuned.Variable, c) {
			s.Tuned = append(s.Tuned, Variable(tuned.Variable))
			applied = append(applied, describeChange(tuned, own.value))
			continue
		}
		if own.place != inScript { // every rank must have the same
			s.Tuned = append(s.Tuned, Variable{Name: tuned.Name, Value: own.value})
		}
		s.Warnings = append(s.Warnings, diag.Problem{
			File: config.Path, Line: tuned.Line,
			Cause: fmt.Sprintf("your own %s, from %s, wins over the tuned %s",
				nccl.Variable{Name: tuned.Name, Value: own.value}, own.place, tuned.Variable),
			Cure: "remove yours to have the tuned result",
		})
	}
	if len(applied) > 0 {
		s.Notes = append(s.Notes, "every rank runs under the tuned "+strings.Join(applied, ", "))
	}
}

func describeChange(tuned rules.Variable, own string) string {
	if own == "" || tuned.HoldsWith(own) {
		return tuned.String()
	}
	return fmt.Sprintf("%s (in place of your %s)", tuned.Variable, diag.Quote(own))
}

// A place is where a user can set a variable. An earlier one overrides a later one.
type place string

const (
	inScript      place = "inside the command"
	inOptions     place = "the command's options"
	inEnvironment place = "the environment"
	inConfFile    place = "nccl.conf"
)

// An ownValue is what ranks would get without nccltune. An empty one is not set.
type ownValue struct {
	value string
	place place
}

func ownValueOf(name string, c Command) ownValue {
	rest, values := cutAssignments(c.Argv, name)
	if text, found := Assigned(withScripts(rest), name); found {
		return ownValue{FirstValue(text), inScript}
	}
	if len(values) > 0 {
		return ownValue{values[len(values)-1], inOptions}
	}
	if value := c.Env.Get(name); value != "" {
		return ownValue{value, inEnvironment}
	}
	return ownValue{c.Env.WithConfFiles().Get(name), inConfFile}
}

func (own ownValue) canBeChanged(tuned nccl.Variable, c Command) bool {
	after := c.Env.With(c.Env.MaskConfFiles([]Variable{Variable(tuned)})...).WithConfFiles()
	return own.place != inScript && after.Get(tuned.Name) == tuned.Value
}

// ScriptLines are those that give a shell script some variables, whatever it had before.
func ScriptLines(variables []Variable) string {
	var lines strings.Builder
	for _, v := range variables {
		if v.Unset {
			fmt.Fprintf(&lines, "unset %s\n", v.Name)
		} else {
			fmt.Fprintf(&lines, "export %s=%s\n", v.Name, Quote(v.Value))
		}
	}
	return lines.String()
}
