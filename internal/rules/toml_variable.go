package rules

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/tomlfile"
	"github.com/nccltune/nccltune/internal/nccl"
)

type tomlVariable struct {
	Name     string  `toml:"name"`
	Value    literal `toml:"value"`
	Unset    bool    `toml:"unset"`
	Replaces literal `toml:"replaces"`
	VariableEvidence
}

const tomlVariableKeys = "a [[variable]] has name, value or unset, and replaces"

// A literal is a variable's value: text, or a whole number without quotes.
type literal struct {
	text string
	set  bool
}

// UnmarshalTOML refuses a float or a boolean, whose spelling the decoder does not keep.
func (l *literal) UnmarshalTOML(value any) error {
	switch value := value.(type) {
	case string:
		*l = literal{value, true}
	case int64:
		*l = literal{strconv.FormatInt(value, 10), true}
	default:
		return errors.New("the value is neither text nor a whole number")
	}
	return nil
}

func (t tomlVariable) variable() (v Variable, wrongKey string, err error) {
	v = Variable{
		Variable: nccl.Variable{Name: t.Name, Value: t.Value.text, Unset: t.Unset},
		Replaces: t.Replaces.text, Evidence: t.VariableEvidence,
	}
	if err := CheckVariable(v.Variable); err != nil {
		return v, "name", err
	}
	if t.Value.set == t.Unset {
		return v, "unset", diag.Problem{Cause: t.Name + " needs either a value or unset = true", Cure: "give it one of them"}
	}
	if !slices.Contains([]string{"", JudgedOnBenchmark, JudgedOnJob}, t.JudgedOn) {
		cause := "judged_on is " + diag.Quote(t.JudgedOn)
		return v, "judged_on", diag.Problem{Cause: cause, Cure: `write "benchmark" or "job"`}
	}
	return v, "", nil
}

// addVariables adds those of one table, which are several if they are inline.
func (c *Config) addVariables(table []tomlVariable, from int, lines []string) error {
	if len(c.Variables)+len(table) > MaxVariables {
		cause := fmt.Sprintf("the file has more than the limit of %d variables", MaxVariables)
		return diag.Problem{Line: from + 1, Cause: cause, Cure: "keep those that were shown to gain"}
	}
	for _, t := range table {
		v, wrongKey, err := t.variable()
		v.Line = from + 1
		if i := slices.IndexFunc(c.Variables, func(w Variable) bool { return w.Name == v.Name }); i >= 0 {
			cause := fmt.Sprintf("%s is already given at line %d", v.Name, c.Variables[i].Line)
			err = diag.Problem{Cause: cause, Cure: "keep one"}
		}
		if err != nil {
			fault := diag.At(c.Path, from+tomlfile.KeyLine(lines, wrongKey), err)
			c.Faults = append(c.Faults, fault)
			c.badVariables = append(c.badVariables, fault.Line)
			continue
		}
		c.Variables = append(c.Variables, v)
		c.variableSpans = append(c.variableSpans, span{from, from + contentLength(lines)})
	}
	return nil
}

func formatVariable(v Variable) []string {
	lines := []string{"[[variable]]", "name = " + quote(v.Name)}
	if v.Unset {
		lines = append(lines, "unset = true")
	} else {
		lines = append(lines, "value = "+quote(v.Value))
	}
	if v.Replaces != "" {
		lines = append(lines, "replaces = "+quote(v.Replaces))
	}
	if v.Evidence.JudgedOn != "" {
		lines = append(lines, "judged_on = "+quote(v.Evidence.JudgedOn))
	}
	if v.Evidence.Calls != "" {
		lines = append(lines, "calls = "+quote(v.Evidence.Calls))
	}
	if v.Evidence.Log != "" {
		lines = append(lines, "log = "+quote(v.Evidence.Log))
	}
	if v.Evidence.Launches != 0 {
		lines = append(lines, "launches = "+strconv.Itoa(v.Evidence.Launches))
	}
	return append(lines, v.Evidence.keys()...)
}

var versionLine = regexp.MustCompile(`(?i)^\s*["']?version["']?\s*=\s*\d+`)

// withVersion makes the lines of a TOML file state a version.
func withVersion(lines []string, version int) []string {
	statement := fmt.Sprintf("version = %d", version)
	if i := slices.IndexFunc(lines, versionLine.MatchString); i >= 0 {
		lines[i] = versionLine.ReplaceAllString(lines[i], statement)
		return lines
	}
	afterHeading := slices.IndexFunc(lines, func(line string) bool { return !isComment(line) })
	if afterHeading < 0 || strings.TrimSpace(lines[afterHeading]) != "" {
		return slices.Insert(lines, 0, statement, "") // the comments are those of the first table
	}
	return slices.Insert(lines, afterHeading, statement)
}
