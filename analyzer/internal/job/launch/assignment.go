package launch

import (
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

func isHydraAssignment(word string) bool { return hasName(word, "genv", "env") }

var endOfValue = regexp.MustCompile(`[\s;]|,\w+=`)

// FirstValue cuts what Assigned found in a script or a list down to the value.
func FirstValue(text string) string {
	if strings.HasPrefix(text, `"`) || strings.HasPrefix(text, "'") {
		value, _, _ := strings.Cut(text[1:], text[:1])
		return value
	}
	return strings.Trim(endOfValue.Split(text, 2)[0], `"'`)
}

// refersTo reports whether a shell would put a variable's earlier value into some text, as in ${A:-1}.
func refersTo(text, name string) bool {
	return strings.Contains(text, "$"+name) || strings.Contains(text, "${"+name)
}
