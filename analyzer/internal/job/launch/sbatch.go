package launch

import (
	"cmp"
	"slices"
	"strings"
)

// throughSbatch gets the variables to the batch script. Slurm gives the same list to each srun in it.
func throughSbatch(c Command, options int, names []string) Command {
	c = throughInnerSrun(c, names)
	names = append(slices.Clone(names), killVariable)
	given := sbatchSyntax.options(c.Argv, options)
	for _, o := range given {
		if o.isExport() {
			o.setValue(c.Argv, exporting(o.value, names))
		}
	}
	if list := sbatchExportList(c, options); !exportsAll(list) && !slices.ContainsFunc(given, option.isExport) {
		c.Argv = slices.Insert(c.Argv, options, "--export="+exporting(list, names))
	}
	return c
}

// sbatchExportList is from the command line, or else the environment, or else the script.
func sbatchExportList(c Command, options int) string {
	lastExport := func(words []string, start int, list string) string {
		for _, o := range sbatchSyntax.options(words, start) {
			if o.isExport() {
				list = o.value
			}
		}
		return list
	}
	_, script := readSbatch(c.Argv, options)
	inScript := lastExport(directives(readScript(script)), 0, "ALL")
	return lastExport(c.Argv, options, cmp.Or(c.Env.Get(sbatchExportVariable), inScript))
}

// readSbatch gives the options of all parts of "a : b", and the path of the script.
// That is empty with --wrap, or for a script on standard input.
func readSbatch(argv []string, start int) (options []option, script string) {
	for {
		part := sbatchSyntax.options(argv, start)
		options = append(options, part...)
		end := endOf(part, start)
		if end == len(argv) {
			return options, ""
		}
		if argv[end] != ":" && argv[end] != "--" {
			return options, argv[end]
		}
		start = end + 1
	}
}

// directives are the words of the #SBATCH lines for the part of a job that runs
// the script. They end at the first command.
func directives(script string) (words []string) {
	for line := range strings.Lines(script) {
		text, isDirective := strings.CutPrefix(line, "#SBATCH")
		if trimmed := strings.TrimSpace(line); trimmed != "" && trimmed[0] != '#' {
			break
		}
		if !isDirective {
			continue
		}
		more := wordsOf(text)
		comment := slices.IndexFunc(more, func(word string) bool { return strings.HasPrefix(word, "#") })
		if comment >= 0 {
			more = more[:comment]
		}
		if slices.Equal(more, []string{"hetjob"}) {
			break
		}
		words = append(words, more...)
	}
	return words
}

// OnlyQueues reports whether a command is an sbatch that does not wait for its job.
func OnlyQueues(argv []string) bool {
	l := Identify(argv)
	if l.Kind != SlurmBatch {
		return false
	}
	options, script := readSbatch(argv, l.Index+1)
	options = append(options, sbatchSyntax.options(directives(readScript(script)), 0)...)
	waits := func(o option) bool {
		return o.name == "--wait" || strings.Contains(o.letters, "W")
	}
	return !slices.ContainsFunc(options, waits)
}
