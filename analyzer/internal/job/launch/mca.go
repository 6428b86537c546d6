package launch

import (
	"cmp"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// mcaOption is the place of a parameter's value on the command line, or -1.
func mcaOption(argv []string, options int, name string) int {
	for i := options; i+2 < len(argv); i++ {
		if strings.HasPrefix(argv[i], "-") && strings.HasSuffix(argv[i], "mca") && argv[i+1] == name {
			return i + 2
		}
	}
	return -1
}

// mcaParameter is one of Open MPI's settings: from the command line, or else the environment, or else a file.
func mcaParameter(c Command, options int, name string) string {
	value := givenParameter(c, options, name)
	tuned := tuneFileOptions(c.Argv[options:])
	if i := mcaOption(tuned, 0, name); i >= 0 {
		value = cmp.Or(value, tuned[i])
	}
	for _, path := range parameterFiles(c, options) {
		value = cmp.Or(value, parameterInFile(path, name))
	}
	return value
}

func givenParameter(c Command, options int, name string) string {
	if i := mcaOption(c.Argv, options, name); i >= 0 {
		return c.Argv[i]
	}
	return c.launcherEnvironment().Get("OMPI_MCA_" + name)
}

// parameterFiles are those that the command names, or else the user's and the installation's. The first wins.
func parameterFiles(c Command, options int) []string {
	named := cmp.Or(givenParameter(c, options, "mca_base_param_files"), givenParameter(c, options, "mca_param_files"))
	if named != "" {
		return strings.Split(named, ",")
	}
	program, _ := exec.LookPath(c.Argv[options-1])
	program, _ = filepath.EvalSymlinks(program) // without it, there is no installation to read
	prefix := cmp.Or(c.Env.Get("OPAL_PREFIX"), filepath.Dir(filepath.Dir(program)))
	installed := filepath.Join(prefix, "etc", "openmpi-mca-params.conf")
	if prefix == "/usr" { // as Debian has it
		installed = "/etc/openmpi/openmpi-mca-params.conf"
	}
	return []string{filepath.Join(c.Env.Get("HOME"), ".openmpi", "mca-params.conf"), installed}
}

// withTuneFiles puts the options in the files of --tune before those of the command line.
func withTuneFiles(argv []string, options int) []string {
	return slices.Concat(argv[:options], tuneFileOptions(argv[options:]), argv[options:])
}

func tuneFileOptions(argv []string) (words []string) {
	for path := range strings.SplitSeq(valueAfter(argv, "tune"), ",") {
		for _, line := range commandLines(readScript(path)) {
			words = append(words, wordsOf(line)...)
		}
	}
	return words
}

func parameterInFile(path, name string) (value string) {
	for line := range strings.Lines(readScript(path)) {
		if key, text, _ := strings.Cut(line, "="); strings.TrimSpace(key) == name {
			value = strings.TrimSpace(text)
		}
	}
	return value
}
