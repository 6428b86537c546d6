package launch

import (
	"cmp"
	"slices"
	"strings"
)

const envList = "mca_base_env_list"

// throughOpenMPI uses -x, unless the job has a list of variables: Open MPI
// refuses the two together.
func throughOpenMPI(c Command, options int, names []string) Command {
	parameter := func(name string) int {
		for i := options; i+2 < len(c.Argv); i++ {
			if strings.HasPrefix(c.Argv[i], "-") && strings.HasSuffix(c.Argv[i], "mca") && c.Argv[i+1] == name {
				return i + 2
			}
		}
		return -1
	}
	delimiter := cmp.Or(c.Env.Get("OMPI_MCA_"+envList+"_delimiter"), ";")
	if i := parameter(envList + "_delimiter"); i >= 0 {
		delimiter = c.Argv[i]
	}
	extended := func(list string) string { return strings.Join(append([]string{list}, names...), delimiter) }
	if i := parameter(envList); i >= 0 {
		c.Argv[i] = extended(c.Argv[i])
		return c
	}
	if list := c.Env.Get("OMPI_MCA_" + envList); list != "" {
		c.Env = c.Env.With(Variable{Name: "OMPI_MCA_" + envList, Value: extended(list)})
		return c
	}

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
