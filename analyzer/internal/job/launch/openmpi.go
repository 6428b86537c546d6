package launch

import (
	"cmp"
	"slices"
	"strings"
)

const (
	envList          = "mca_base_env_list"
	envListVariable  = "OMPI_MCA_" + envList
	defaultDelimiter = ";"
)

func envListDelimiter(c Command, options int) string {
	return cmp.Or(mcaParameter(c, options, envList+"_delimiter"), defaultDelimiter)
}

func envListItems(c Command, options int) []string {
	items := strings.Split(mcaParameter(c, options, envList), envListDelimiter(c, options))
	return slices.DeleteFunc(items, func(item string) bool { return item == "" })
}

// throughOpenMPI uses -x, unless the job has a list of variables: Open MPI
// refuses the two together. An application file needs the list, since -x does not reach its programs.
func throughOpenMPI(c Command, options int, names []string) Command {
	delimiter := envListDelimiter(c, options)
	items := envListItems(c, options)
	_, hasList := c.Env.lookup(envListVariable)
	at := mcaOption(c.Argv, options, envList)
	hasList = hasList || at >= 0
	isApp := appFile(c.Argv) != "" && !usesX(c.Argv)
	if !hasList && len(items) == 0 && !isApp {
		return withExports(c, options, names)
	}
	items = withNames(items, names)
	// On its way to other nodes, a value in the list is cut at a semicolon.
	wouldBeCut := func(name string) bool { return strings.Contains(c.Env.Get(name), ";") }
	switch {
	case hasList && !isApp && slices.ContainsFunc(names, wouldBeCut):
		if at >= 0 {
			c.Argv = slices.Delete(c.Argv, at-2, at+1)
		}
		c.Env = c.Env.With(Variable{Name: envListVariable, Unset: true})
		return withExports(c, options, items)
	case at >= 0:
		c.Argv[at] = strings.Join(items, delimiter)
	default:
		c.Env = c.Env.With(Variable{Name: envListVariable, Value: strings.Join(items, delimiter)})
	}
	return c
}

func withExports(c Command, options int, names []string) Command {
	var exports []string
	for _, name := range names {
		exports = append(exports, "-x", name)
	}
	// Each program of "a : b" has its own variables.
	argv := slices.Concat(c.Argv[:options], exports)
	for i := options; i < len(c.Argv); i++ {
		word := c.Argv[i]
		own, setsPath := strings.CutPrefix(word, PathVariable+"=")
		if setsPath && hasName(c.Argv[i-1], "x") && slices.Contains(names, PathVariable) {
			// The job's own value would win, and hide the library.
			folder, _, _ := strings.Cut(c.Env.Get(PathVariable), ":")
			word = strings.TrimSuffix(PathVariable+"="+folder+":"+own, ":")
		}
		argv = append(argv, word)
		if word == ":" {
			argv = append(argv, exports...)
		}
	}
	return Command{argv, c.Env}
}

// appFile is the file that lists mpirun's programs, if the command has one in place of a program.
func appFile(argv []string) string {
	for i, word := range argv[:len(argv)-1] {
		isLast := i+2 == len(argv) || strings.HasPrefix(argv[i+2], "-")
		if hasName(word, "app") && isLast && strings.Contains(readScript(argv[i+1]), "-n") {
			return argv[i+1]
		}
	}
	return ""
}

func usesX(argv []string) bool {
	return slices.Contains(argv, "-x") || slices.Contains(strings.Fields(readScript(appFile(argv))), "-x")
}

// choosesBinding reports whether the user says where Open MPI is to bind the ranks.
func choosesBinding(c Command, options int) bool {
	isChoice := func(word string) bool {
		word = strings.ToLower(word)
		named := func(part string) bool { return strings.HasPrefix(strings.TrimLeft(word, "-"), part) }
		isOption := strings.HasPrefix(word, "-") && slices.ContainsFunc(bindingOptions, named)
		return isOption || strings.Contains(word, ":pe=") || strings.Contains(word, ":pe-list=")
	}
	c.Argv = withTuneFiles(c.Argv, options)
	const policy = "hwloc_base_binding_policy"
	return slices.ContainsFunc(c.Argv[options:], isChoice) || mcaParameter(c, options, policy) != "" ||
		isChoice(mcaParameter(c, options, "rmaps_base_mapping_policy")) ||
		c.launcherEnvironment().Get("PRTE_MCA_hwloc_default_binding_policy") != ""
}

var bindingOptions = []string{"bind-to", "cpu-set", "cpu-list", "cpus-per-", "rankfile", "rf"}
