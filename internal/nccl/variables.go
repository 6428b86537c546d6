package nccl

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
)

// A Variable is the state of one environment variable: NCCL's, a network plugin's or a framework's.
type Variable struct {
	Name  string
	Value string
	// Unset removes the variable. Its Value is then empty.
	Unset bool
}

// UnsetWord stands for the value of a variable that is removed.
const UnsetWord = "unset"

var (
	variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	bareValue    = regexp.MustCompile(`^[A-Za-z0-9_.,:;=^+/@%-]+$`)
)

// CheckVariableName refuses a name that a shell could not export.
func CheckVariableName(name string) error {
	if variableName.MatchString(name) {
		return nil
	}
	return diag.Problem{
		Cause: diag.Quote(name) + " is not the name of a variable",
		Cure:  "use letters, digits and underscores, and no digit first",
	}
}

// String reads NAME=value or NAME=unset. Any value that could be misread, the
// word unset among them, is quoted as Go quotes it. This is not a shell's syntax.
func (v Variable) String() string {
	switch {
	case v.Unset:
		return v.Name + "=" + UnsetWord
	case v.Value != UnsetWord && bareValue.MatchString(v.Value):
		return v.Name + "=" + v.Value
	}
	return v.Name + "=" + strconv.Quote(v.Value)
}

// Variables are sorted by name, and have each name once. With keeps them so.
type Variables []Variable

// NewVariables sorts some variables. Of two with one name, the later holds.
func NewVariables(list ...Variable) Variables { return Variables(nil).With(list...) }

// With is a copy in which more variables are added, or replace those of their names.
func (all Variables) With(more ...Variable) Variables {
	all = slices.Clone(all)
	for _, v := range more {
		if i, found := all.search(v.Name); found {
			all[i] = v
		} else {
			all = slices.Insert(all, i, v)
		}
	}
	return all
}

// Without is a copy that says nothing of some names.
func (all Variables) Without(names ...string) Variables {
	var rest Variables
	for _, v := range all {
		if !slices.Contains(names, v.Name) {
			rest = append(rest, v)
		}
	}
	return rest
}

// Find gives the variable of a name.
func (all Variables) Find(name string) (v Variable, found bool) {
	if i, found := all.search(name); found {
		return all[i], true
	}
	return Variable{}, false
}

func (all Variables) search(name string) (int, bool) {
	return slices.BinarySearchFunc(all, name, func(v Variable, name string) int { return strings.Compare(v.Name, name) })
}

// String is the one text of a list, such as `NCCL_BUFFSIZE=8388608 NCCL_NVLS_ENABLE=unset`.
// It is empty for none, and equal lists have equal texts.
func (all Variables) String() string {
	words := make([]string, len(all))
	for i, v := range all {
		words[i] = v.String()
	}
	return strings.Join(words, " ")
}

// MarshalText gives String.
func (all Variables) MarshalText() ([]byte, error) { return []byte(all.String()), nil }

// UnmarshalText is ParseVariables.
func (all *Variables) UnmarshalText(text []byte) (err error) {
	*all, err = ParseVariables(string(text))
	return err
}

// ParseVariables undoes Variables.String. The names may be in any order.
func ParseVariables(text string) (Variables, error) {
	var all Variables
	for rest := strings.TrimSpace(text); rest != ""; rest = strings.TrimSpace(rest) {
		v, after, err := cutVariable(rest)
		if err != nil {
			return nil, err
		}
		all = append(all, v)
		rest = after
	}
	slices.SortFunc(all, func(a, b Variable) int { return strings.Compare(a.Name, b.Name) })
	for i := 1; i < len(all); i++ {
		if all[i].Name == all[i-1].Name {
			return nil, diag.Problem{Cause: "the variable " + diag.Quote(all[i].Name) + " is given twice", Cure: "keep one"}
		}
	}
	return all, nil
}

func cutVariable(text string) (v Variable, rest string, err error) {
	malformed := func() error {
		return diag.Problem{
			Cause: diag.Quote(text) + " is not a list of variables",
			Cure:  `write NAME=value, NAME="any value" or NAME=unset, with spaces between them`,
		}
	}
	name, rest, hasValue := strings.Cut(text, "=")
	if !hasValue || !variableName.MatchString(name) {
		return v, "", malformed()
	}
	v.Name = name
	if !strings.HasPrefix(rest, `"`) {
		v.Value, rest, _ = strings.Cut(rest, " ")
		if v.Value == UnsetWord {
			v = Variable{Name: name, Unset: true}
		}
		return v, rest, nil
	}
	quoted, err := strconv.QuotedPrefix(rest)
	rest = rest[len(quoted):]
	if err != nil || rest != "" && rest[0] != ' ' {
		return v, "", malformed()
	}
	v.Value, err = strconv.Unquote(quoted)
	return v, rest, err
}
