package launch

import (
	"regexp"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/internal/nccl"
)

var ncclName = regexp.MustCompile(`\bNCCL_\w+`)

// OwnVariables finds the values that a command's ranks would get without nccltune, of NCCL's
// variables and of some others. Those that are fixed are set inside a script, out of a launch's reach.
func OwnVariables(c Command, others ...string) (own nccl.Variables, fixed []string) {
	names := slices.Concat(others, ncclName.FindAllString(strings.Join(c.Argv, " "), -1))
	for _, v := range c.Env.WithConfFiles().list() {
		if strings.HasPrefix(v.Name, "NCCL_") {
			names = append(names, v.Name)
		}
	}
	for _, name := range names {
		value, isFixed := valueInScript(name, c)
		if isFixed {
			fixed = append(fixed, name)
		} else {
			value = ownValueOf(name, c).value
		}
		if value != "" {
			own = own.With(nccl.Variable{Name: name, Value: value})
		}
	}
	return own, fixed
}
