package launch

import (
	"regexp"
	"slices"
	"strings"
)

// partStarts are the places at which the parts of "a : b" begin.
func partStarts(argv []string, options int) []int {
	starts := []int{options}
	for i := options; i < len(argv); i++ {
		if argv[i] == ":" {
			starts = append(starts, i+1)
		}
	}
	return starts
}

// parts has a command for each program of "a : b" or of a file of programs, with
// the options of the others that hold for it too.
func (c Command) parts() (parts []Command) {
	l := Identify(c.Argv)
	if l.Kind == Direct || l.Kind == SlurmBatch {
		return []Command{c}
	}
	options := l.Index + 1
	if l.Kind == OpenMPI {
		c.Argv = withTuneFiles(c.Argv, options)
	}
	for _, line := range commandLines(readScript(c.programsFile())) {
		parts = append(parts, Command{slices.Concat(c.Argv, wordsOf(line)), c.Env})
	}
	if len(parts) > 0 {
		return parts
	}
	shared := slices.Clone(c.Argv[:options])
	for i := options; i+2 < len(c.Argv); i++ {
		if hasName(c.Argv[i], "genv") || c.Argv[i+1] == envList {
			shared = append(shared, c.Argv[i:i+3]...)
		}
	}
	var export []string // srun's holds for the parts that follow, until one has its own
	for _, start := range partStarts(c.Argv, options) {
		words := c.Argv[start:]
		if end := slices.Index(words, ":"); end >= 0 {
			words = words[:end]
		}
		for _, o := range srunSyntax.options(words, 0) {
			if l.Kind == Slurm && o.isExport() {
				export = []string{"--export=" + o.value}
			}
		}
		parts = append(parts, Command{slices.Concat(shared, export, words), c.Env})
	}
	return parts
}

// programsFile is the file that has a line for each program of a launch, or empty.
func (c Command) programsFile() string {
	switch l := Identify(c.Argv); l.Kind {
	case OpenMPI:
		return appFile(c.Argv)
	case Hydra:
		return valueAfter(c.Argv, "configfile")
	case Slurm:
		options := srunSyntax.options(c.Argv, l.Index+1)
		end := endOf(options, l.Index+1)
		if end < len(c.Argv) && slices.ContainsFunc(options, option.isMultiProg) {
			return c.Argv[end]
		}
	}
	return ""
}

// listedVariables are the items, each NAME or NAME=value, of the launcher's list for a command
// of one part. The list may be in an option, in the environment or in a file.
func (c Command) listedVariables() []string {
	switch l := Identify(c.Argv); l.Kind {
	case OpenMPI:
		return envListItems(c, l.Index+1)
	case Slurm:
		return exportItems(srunExportList(c, l.Index+1))
	case SlurmBatch:
		return exportItems(sbatchExportList(c, l.Index+1))
	}
	return nil
}

var variableName = regexp.MustCompile(`\b[A-Z][A-Z0-9_]+`)

// RankEnvironments has, for each part of "a : b", the environment with the settings that the
// command and its scripts assign. A value that only the job's shell can work out is left out.
func (c Command) RankEnvironments() (all []Environment) {
	for _, part := range c.parts() {
		env := c.Env
		for _, item := range part.listedVariables() {
			name, value, assigns := strings.Cut(item, "=")
			if assigns && IsSetting(name) && !part.prefersEnvironment(name) {
				env = env.With(Variable{Name: name, Value: value})
			}
		}
		names := variableName.FindAllString(strings.Join(withScripts(part.Argv), " "), -1)
		slices.Sort(names)
		for _, name := range slices.Compact(names) {
			if !IsSetting(name) {
				continue
			}
			value, isSet := valueInScript(name, part)
			if !isSet {
				value, isSet = valueInOptions(name, part)
			}
			if isSet {
				env = env.With(Variable{Name: name, Value: value})
			}
		}
		all = append(all, env)
	}
	return all
}

// prefersEnvironment is for `srun --export=ALL,NAME=value`, whose value holds only if the environment has none.
func (c Command) prefersEnvironment(name string) bool {
	l := Identify(c.Argv)
	if _, isSet := c.Env.lookup(name); !isSet || l.Kind != Slurm {
		return false
	}
	list := srunExportList(c, l.Index+1)
	return exportsAll(list) && strings.Contains(","+list, ","+name+"=")
}
