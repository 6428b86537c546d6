package launch

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Assigned returns the value that a command itself gives a variable, as in
// `env A=1`, `mpirun -x A=1`, `mpirun -genv A 1` and `srun --export=ALL,A=1`.
// In a list or a script, the value has all that follows it in its word.
func Assigned(argv []string, name string) (value string, ok bool) {
	for i, word := range slices.Backward(argv) {
		before, after, found := strings.Cut(word, name+"=")
		if found && (before == "" || strings.ContainsAny(before[len(before)-1:], " \t\n,;=")) {
			return after, true
		}
		if word == name && i > 0 && i+1 < len(argv) && isHydraAssignment(argv[i-1]) {
			return argv[i+1], true
		}
	}
	return "", false
}

func isHydraAssignment(option string) bool { return option == "-genv" || option == "-env" }

var endOfValue = regexp.MustCompile(`[\s;]|,\w+=`)

// FirstValue cuts what Assigned found in a script or a list down to the value.
func FirstValue(text string) string {
	if strings.HasPrefix(text, `"`) || strings.HasPrefix(text, "'") {
		value, _, _ := strings.Cut(text[1:], text[:1])
		return value
	}
	return strings.Trim(endOfValue.Split(text, 2)[0], `"'`)
}

// Overriding is the command without its own say on some variables, so that
// what Wrap sets holds. It edits the options of env, mpirun and srun, and leaves a script alone.
func (c Command) Overriding(variables []Variable) Command {
	for _, v := range variables {
		c.Argv, _ = cutAssignments(c.Argv, v.Name)
	}
	return c
}

// cutAssignments takes a variable out of the options that set it or pass it
// on, and returns the values that they gave it.
func cutAssignments(argv []string, name string) (rest, values []string) {
	kind := Identify(argv).Kind
	isSlurm := kind == Slurm || kind == SlurmBatch
	isCut := func(item string) bool {
		value, assigns := strings.CutPrefix(item, name+"=")
		if assigns {
			values = append(values, value)
		}
		return assigns || item == name
	}
	withoutItem := func(list, separator string) string {
		return strings.Join(slices.DeleteFunc(strings.Split(list, separator), isCut), separator)
	}
	inEnv := false // among the assignments that follow env
	for i := 0; i < len(argv); i++ {
		word := argv[i]
		after := argv[i+1:]
		exportList, isExport := strings.CutPrefix(word, "--export=")
		switch {
		case inEnv && word != name && isCut(word):
		case kind == OpenMPI && word == "-x" && len(after) > 0 && isCut(after[0]):
			i++
		case kind == OpenMPI && word == envList && len(after) > 0:
			rest = append(rest, word, withoutItem(after[0], ";"))
			i++
		case kind == Hydra && isHydraAssignment(word) && len(after) > 1 && after[0] == name:
			values = append(values, after[1])
			i += 2
		case kind == Hydra && isHydraAssignment(word) && len(after) > 0 && isCut(after[0]):
			i++
		case isSlurm && isExport:
			rest = append(rest, "--export="+cmp.Or(withoutItem(exportList, ","), "NONE"))
		case isSlurm && word == "--export" && len(after) > 0:
			rest = append(rest, word, cmp.Or(withoutItem(after[0], ","), "NONE"))
			i++
		default:
			rest = append(rest, word)
		}
		inEnv = filepath.Base(word) == "env" || inEnv && strings.Contains(word, "=")
	}
	return rest, values
}
