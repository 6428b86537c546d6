package launch

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// A Variable is one that every rank must get or, if it is Unset, must lack.
type Variable nccl.Variable

// String is the entry of an Environment, for a variable that is not Unset.
func (v Variable) String() string { return v.Name + "=" + v.Value }

// An Environment is a list of NAME=value, as os.Environ gives it.
type Environment []string

// Get is empty for a variable that is not set.
func (e Environment) Get(name string) string {
	value, _ := e.lookup(name)
	return value
}

func (e Environment) lookup(name string) (value string, isSet bool) {
	for _, entry := range slices.Backward(e) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value, true
		}
	}
	return "", false
}

// With is a copy in which the variables are set, or removed.
func (e Environment) With(variables ...Variable) Environment {
	e = slices.Clone(e)
	for _, v := range variables {
		e = slices.DeleteFunc(e, func(entry string) bool { return strings.HasPrefix(entry, v.Name+"=") })
		if !v.Unset {
			e = append(e, v.String())
		}
	}
	return e
}

// WithConfFiles adds what NCCL reads from its files. The environment overrides them, even with an empty value.
func (e Environment) WithConfFiles() Environment {
	users := cmp.Or(e.Get("NCCL_CONF_FILE"), filepath.Join(e.Get("HOME"), ".nccl.conf"))
	for _, path := range []string{users, "/etc/nccl.conf"} {
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > 1<<20 {
			continue
		}
		text, _ := os.ReadFile(path) // NCCL too passes over a file that it cannot read
		for line := range strings.SplitSeq(string(text), "\n") {
			name, value, isAssignment := strings.Cut(strings.TrimSuffix(line, "\r"), "=")
			_, isSet := e.lookup(name)
			if isAssignment && !isSet && takesEffectFromFile(name) {
				e = e.With(Variable{Name: name, Value: value})
			}
		}
	}
	return e
}

// takesEffectFromFile leaves out the likes of LD_LIBRARY_PATH, which NCCL sets too late.
func takesEffectFromFile(name string) bool {
	return strings.HasPrefix(name, "NCCL_") || rules.CheckVariable(nccl.Variable{Name: name}) == nil
}

// MaskConfFiles replaces each removal that nccl.conf would undo by an empty
// value, which NCCL takes for its default. That holds only for its numbers: an
// empty NCCL_ALGO, for one, allows no algorithm. Other removals stay as they are.
func (e Environment) MaskConfFiles(variables []Variable) []Variable {
	if !slices.ContainsFunc(variables, func(v Variable) bool { return v.Unset }) {
		return variables
	}
	after := e.With(variables...).WithConfFiles()
	variables = slices.Clone(variables)
	for i, v := range variables {
		_, err := strconv.ParseInt(strings.TrimSpace(after.Get(v.Name)), 0, 64)
		if v.Unset && err == nil && strings.HasPrefix(v.Name, "NCCL_") {
			variables[i] = Variable{Name: v.Name}
		}
	}
	return variables
}

func (e Environment) list() (variables []Variable) {
	for _, entry := range e {
		name, value, _ := strings.Cut(entry, "=")
		variables = append(variables, Variable{Name: name, Value: value})
	}
	return variables
}
