package launch

import (
	"cmp"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"
)

// throughSbatch gets the variables to the batch script. Slurm gives the same list to each srun in it.
func throughSbatch(c Command, options int, names []string) Command {
	c = throughInnerSrun(c, names)
	names = append(slices.Clone(names), killVariable)
	given := slurmOptions(SlurmBatch, c.Argv, options)
	for _, o := range given {
		if o.isExport() {
			o.setValue(c.Argv, exporting(o.value, names))
		}
	}
	if list := sbatchExportList(c, options); !exportsAll(list) && !slices.ContainsFunc(given, slurmOption.isExport) {
		c.Argv = slices.Insert(c.Argv, options, "--export="+exporting(list, names))
	}
	return c
}

// sbatchExportList is from the command line, or else the environment, or else the script.
func sbatchExportList(c Command, options int) string {
	lastExport := func(words []string, start int, list string) string {
		for _, o := range slurmOptions(SlurmBatch, words, start) {
			if o.isExport() {
				list = o.value
			}
		}
		return list
	}
	inScript := lastExport(directives(readScript(batchScript(c.Argv, options))), 0, "ALL")
	return lastExport(c.Argv, options, cmp.Or(c.Env.Get("SBATCH_EXPORT"), inScript))
}

// batchScript is the path of sbatch's script. It is empty with --wrap, or for one on standard input.
func batchScript(argv []string, options int) string {
	next := options
	for {
		if given := slurmOptions(SlurmBatch, argv, next); len(given) > 0 {
			next = given[len(given)-1].last + 1
		}
		if next == len(argv) {
			return ""
		}
		if argv[next] != ":" && argv[next] != "--" {
			return argv[next]
		}
		next++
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
		more, _ := shellquote.Split(text) // which gives the words before an open quote too
		if comment := slices.IndexFunc(more, func(word string) bool { return strings.HasPrefix(word, "#") }); comment >= 0 {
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
	options := slurmOptions(SlurmBatch, argv, l.Index+1)
	options = append(options, slurmOptions(SlurmBatch, directives(readScript(batchScript(argv, l.Index+1))), 0)...)
	waits := func(o slurmOption) bool {
		return o.name == "--wait" || strings.Contains(o.letters, "W")
	}
	return !slices.ContainsFunc(options, waits)
}
