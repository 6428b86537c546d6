package launch

import (
	"cmp"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

const envList = "mca_base_env_list"

// throughOpenMPI uses -x, unless the job has a list of variables: Open MPI
// refuses the two together. An application file needs the list, since -x does not reach its programs.
func throughOpenMPI(c Command, options int, names []string) Command {
	delimiter := cmp.Or(mcaParameter(c, options, envList+"_delimiter"), ";")
	list := mcaParameter(c, options, envList)
	_, hasList := c.Env.lookup("OMPI_MCA_" + envList)
	at := mcaOption(c.Argv, options, envList)
	hasList = hasList || at >= 0
	isApp := appFile(c.Argv) != "" && !usesX(c.Argv)
	if !hasList && list == "" && !isApp {
		return withExports(c, options, names)
	}
	items := slices.DeleteFunc(strings.Split(list, delimiter), func(item string) bool { return item == "" })
	items = withNames(items, names)
	// On its way to other nodes, a value in the list is cut at a semicolon.
	wouldBeCut := func(name string) bool { return strings.Contains(c.Env.Get(name), ";") }
	switch {
	case hasList && !isApp && slices.ContainsFunc(names, wouldBeCut):
		if at >= 0 {
			c.Argv = slices.Delete(c.Argv, at-2, at+1)
		}
		c.Env = c.Env.With(Variable{Name: "OMPI_MCA_" + envList, Unset: true})
		return withExports(c, options, items)
	case at >= 0:
		c.Argv[at] = strings.Join(items, delimiter)
	default:
		c.Env = c.Env.With(Variable{Name: "OMPI_MCA_" + envList, Value: strings.Join(items, delimiter)})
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
		if setsPath && c.Argv[i-1] == "-x" && slices.Contains(names, PathVariable) {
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

// mcaOption is the place of a parameter's value on the command line, or -1.
func mcaOption(argv []string, options int, name string) int {
	for i := options; i+2 < len(argv); i++ {
		if strings.HasPrefix(argv[i], "-") && strings.HasSuffix(argv[i], "mca") && argv[i+1] == name {
			return i + 2
		}
	}
	return -1
}

// mcaParameter is from the command line, or else the environment, the user's file or the installation's.
func mcaParameter(c Command, options int, name string) string {
	if i := mcaOption(c.Argv, options, name); i >= 0 {
		return c.Argv[i]
	}
	program, _ := exec.LookPath(c.Argv[options-1])
	prefix := filepath.Dir(filepath.Dir(program))
	installed := filepath.Join(prefix, "etc", "openmpi-mca-params.conf")
	if prefix == "/usr" { // as Debian has it
		installed = "/etc/openmpi/openmpi-mca-params.conf"
	}
	users := filepath.Join(c.Env.Get("HOME"), ".openmpi", "mca-params.conf")
	return cmp.Or(c.Env.Get("OMPI_MCA_"+name), parameterInFile(users, name), parameterInFile(installed, name))
}

func parameterInFile(path, name string) (value string) {
	for line := range strings.Lines(readScript(path)) {
		if key, text, _ := strings.Cut(line, "="); strings.TrimSpace(key) == name {
			value = strings.TrimSpace(text)
		}
	}
	return value
}

// appFile is the file that lists mpirun's programs, if the command has one in place of a program.
func appFile(argv []string) string {
	for i, word := range argv[:len(argv)-1] {
		isLast := i+2 == len(argv) || strings.HasPrefix(argv[i+2], "-")
		if (word == "--app" || word == "-app") && isLast && strings.Contains(readScript(argv[i+1]), "-n") {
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
	const policy = "hwloc_base_binding_policy"
	return slices.ContainsFunc(c.Argv[options:], isChoice) || mcaParameter(c, options, policy) != "" ||
		isChoice(mcaParameter(c, options, "rmaps_base_mapping_policy")) ||
		c.Env.Get("PRTE_MCA_hwloc_default_binding_policy") != ""
}

var bindingOptions = []string{"bind-to", "cpu-set", "cpu-list", "cpus-per-", "rankfile", "rf"}
