package launch

import (
	"path/filepath"
	"slices"
	"strings"
)

// Overriding is the command without its own say on some variables, so that
// what Wrap sets holds. It edits the options of env, mpirun and srun, and leaves a script alone.
func (c Command) Overriding(variables []Variable) Command {
	for _, v := range variables {
		k := newCutter(v.Name, c)
		c = Command{Argv: k.cutArguments(c.Argv), Env: k.cutEnvironment(c.Env)}
	}
	return c
}

// A cutter takes a variable out of the options that set it or pass it on.
type cutter struct {
	name string
	// delimiter is that of Open MPI's list.
	delimiter string
	// values are those that they gave it. The last one held.
	values []string
}

func newCutter(name string, c Command) *cutter {
	k := &cutter{name: name, delimiter: defaultDelimiter}
	if l := Identify(c.Argv); l.Kind == OpenMPI {
		k.delimiter = envListDelimiter(c, l.Index+1)
	}
	return k
}

// cutEnvironment is for launchers' options that come as variables, as from `sbatch --export=ALL,A=1`.
func (k *cutter) cutEnvironment(env Environment) Environment {
	change := func(name string, cutList func(string) string) {
		list := env.Get(name)
		if rest := cutList(list); rest != list {
			env = env.With(Variable{Name: name, Value: rest})
		}
	}
	for _, name := range exportVariables {
		change(name, k.cutExports)
	}
	change(envListVariable, k.cutEnvList)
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
		option, attached, _ := strings.Cut(word, "=") // as in -genv=A=1
		switch {
		case inEnv && word != k.name && k.takes(word):
		case isSlurm && isExport:
			rest = append(rest, "--export="+k.cutExports(exports))
		case kind == Hydra && isHydraAssignment(option) && k.takes(attached):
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
		case (kind == OpenMPI && hasName(word, "x") || kind == Hydra && isHydraAssignment(word)) && k.takes(after[0]):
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
	return strings.Join(slices.DeleteFunc(strings.Split(list, k.delimiter), k.takes), k.delimiter)
}

func (k *cutter) cutExports(list string) string {
	rest := slices.DeleteFunc(exportItems(list), k.takes)
	if len(rest) == 0 && list != "" {
		return "NONE"
	}
	return strings.Join(rest, ",")
}
