package launch

import (
	"fmt"
	"slices"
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
	var changed []Variable
	for _, tuned := range config.Variables {
		given := Variable(tuned.Variable)
		if own, wins := prevailingOutsideScripts(tuned, c); wins { // every rank must have the same
			given = Variable{Name: tuned.Name, Value: own.value}
		}
		s.Tuned = append(s.Tuned, given)
		own, wins := prevailing(tuned, c)
		if !wins {
			applied = append(applied, describeChange(tuned, own.value))
			changed = append(changed, Variable{Name: tuned.Name, Unset: true})
			continue
		}
		s.Warnings = append(s.Warnings, diag.Problem{
			File: config.Path, Line: tuned.Line,
			Cause: fmt.Sprintf("your own %s, from %s, wins over the tuned %s",
				nccl.Variable{Name: tuned.Name, Value: own.value}, own.place, tuned.Variable),
			Cure: "remove yours to have the tuned result",
		})
	}
	s.renewPassingNote(c, changed)
	if len(applied) > 0 {
		s.Notes = append(s.Notes, "the job runs under the tuned "+strings.Join(applied, ", "))
	}
}

// InEffect leaves out the tuned variables that a value of the user's own wins over.
func (c Command) InEffect(tuned []rules.Variable) nccl.Variables {
	loses := func(v rules.Variable) bool {
		_, ownWins := prevailing(v, c)
		return ownWins
	}
	return rules.States(slices.DeleteFunc(slices.Clone(tuned), loses))
}

// renewPassingNote keeps the note of what is passed on from naming what is no longer the user's.
func (s *Setup) renewPassingNote(c Command, gone []Variable) {
	if i := slices.Index(s.Notes, passingNote(c)); i >= 0 {
		rest := c.Overriding(gone)
		rest.Env = rest.Env.With(gone...)
		s.Notes[i] = passingNote(rest)
		s.Notes = slices.DeleteFunc(s.Notes, func(note string) bool { return note == "" })
	}
}

func describeChange(tuned rules.Variable, own string) string {
	if own == "" || tuned.HoldsWith(own) {
		return tuned.String()
	}
	return fmt.Sprintf("%s (in place of your %s)", tuned.Variable, diag.Quote(own))
}

// An ownValue is what ranks would get without nccltune. An empty one is not set.
type ownValue struct{ value, place string }

// prevailing gives the user's value of a variable, and whether it stands against the tuned one.
func prevailing(tuned rules.Variable, c Command) (own ownValue, wins bool) {
	if value, isSet := valueInScript(tuned.Name, c); isSet && !tuned.HoldsWith(value) {
		return ownValue{value, "inside the command"}, true
	}
	return prevailingOutsideScripts(tuned, c)
}

func prevailingOutsideScripts(tuned rules.Variable, c Command) (own ownValue, wins bool) {
	own = ownValueOf(tuned.Name, c)
	if !tuned.HoldsWith(own.value) && !tuned.Overrules(own.value) {
		return own, true
	}
	given := c.Env.With(c.Env.MaskConfFiles([]Variable{Variable(tuned.Variable)})...)
	if left := given.WithConfFiles().Get(tuned.Name); !tuned.HoldsWith(left) { // the file undoes a removal
		return ownValue{left, "nccl.conf"}, true
	}
	return own, false
}

// ownValueOf looks in each place where a user can set a variable, the strongest first.
func ownValueOf(name string, c Command) ownValue {
	inOptions, isInOptions := valueInOptions(name, c)
	inLists := newCutter(name, c)
	inLists.cutEnvironment(c.Env)
	switch {
	case isInOptions:
		return ownValue{inOptions, "the command's options"}
	case c.Env.Get(name) != "":
		return ownValue{c.Env.Get(name), "the environment"}
	case len(inLists.values) > 0:
		return ownValue{inLists.values[len(inLists.values)-1], "the launcher's list of variables"}
	}
	return ownValue{c.Env.WithConfFiles().Get(name), "nccl.conf"}
}

// valueInOptions finds what the options of a launcher or of env give the ranks.
func valueInOptions(name string, c Command) (value string, isSet bool) {
	k := newCutter(name, c)
	k.cutArguments(c.Argv)
	if len(k.values) == 0 || c.prefersEnvironment(name) {
		return "", false
	}
	return k.values[len(k.values)-1], true
}

// valueInScript finds what `sh -c 'A=1 train'` or the like assigns, which nothing
// can override. It does not guess at a value that only the job's shell knows.
func valueInScript(name string, c Command) (value string, isSet bool) {
	text, found := Assigned(withScripts(c.Overriding([]Variable{{Name: name}}).Argv), name)
	value = FirstValue(text)
	return value, found && !strings.ContainsAny(value, "$`")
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
