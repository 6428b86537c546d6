package launch

import (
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
		k := cutter{name: v.Name}
		c = Command{Argv: k.cutArguments(c.Argv), Env: k.cutEnvironment(c.Env)}
	}
	return c
}

// A cutter takes a variable out of the options that set it or pass it on.
type cutter struct {
	name string
	// values are those that they gave it. The last one held.
	values []string
}

// cutEnvironment is for launchers' options that come as variables, as from `sbatch --export=ALL,A=1`.
func (k *cutter) cutEnvironment(env Environment) Environment {
	change := func(name string, cutList func(string) string) {
		list := env.Get(name)
		if rest := cutList(list); rest != list {
			env = env.With(Variable{Name: name, Value: rest})
		}
	}
	for _, name := range []string{SrunExportVariable, batchExportVariable, "SBATCH_EXPORT"} {
		change(name, k.cutExports)
	}
	change("OMPI_MCA_"+envList, k.cutEnvList)
	return env
}

func (k *cutter) cutArguments(argv []string) (rest []string) {
	kind := Identify(argv).Kind
	isSlurm := kind == Slurm || kind == SlurmBatch
	inEnv := false // among the assignments that follow env
	for i := 0; i < len(argv); i++ {
		word := argv[i]
		after := argv[i+1:]
		exports, isExport := strings.CutPrefix(word, "--export=")
		switch {
		case inEnv && word != k.name && k.takes(word):
		case isSlurm && isExport:
			rest = append(rest, "--export="+k.cutExports(exports))
		case len(after) == 0:
			rest = append(rest, word)
		case isSlurm && word == "--export":
			rest = append(rest, word, k.cutExports(after[0]))
			i++
		case kind == OpenMPI && word == envList:
			rest = append(rest, word, k.cutEnvList(after[0]))
			i++
		case kind == Hydra && isHydraAssignment(word) && len(after) > 1 && after[0] == k.name:
			k.values = append(k.values, after[1])
			i += 2
		case (kind == OpenMPI && word == "-x" || kind == Hydra && isHydraAssignment(word)) && k.takes(after[0]):
			i++
		default:
			rest = append(rest, word)
		}
		inEnv = filepath.Base(word) == "env" || inEnv && strings.Contains(word, "=")
	}
	return rest
}

// takes reports whether an item is NAME or NAME=value, and keeps the value.
func (k *cutter) takes(item string) bool {
	value, assigns := strings.CutPrefix(item, k.name+"=")
	if assigns {
		k.values = append(k.values, value)
	}
	return assigns || item == k.name
}

func (k *cutter) cutEnvList(list string) string {
	return strings.Join(slices.DeleteFunc(strings.Split(list, ";"), k.takes), ";")
}

func (k *cutter) cutExports(list string) string {
	rest := slices.DeleteFunc(strings.Split(list, ","), k.takes)
	if len(rest) == 0 {
		return "NONE"
	}
	return strings.Join(rest, ",")
}

// refersTo reports whether a shell would put a variable's earlier value into some text, as in ${A:-1}.
func refersTo(text, name string) bool {
	return strings.Contains(text, "$"+name) || strings.Contains(text, "${"+name)
}
