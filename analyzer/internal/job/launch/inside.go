package launch

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
)

var (
	mpirunInText = regexp.MustCompile(`(?:^|[\s;&|(='"])((?:[\w./-]*/)?(?:mpirun|mpiexec|orterun|prterun))(?:\s|$)`)
	slurmInText  = regexp.MustCompile(`\b(srun|sbatch)\s([^;&|]*)`)
	runInText    = regexp.MustCompile(`nccltune["']?\s+run\s`)
	emptyEnv     = regexp.MustCompile(`(?:^|[\s;&|(/])(env\s+(?:` + strings.Join(emptyingOptions, "|") + `))\s`)
	removal      = regexp.MustCompile(`(?:\bunset\s[\w\s-]*|\s-u\s*|\s--unset[= ])` +
		"(" + TunerVariable + `|` + ConfigVariable + `)\b`)
)

// droppedInside finds what keeps variables from the ranks where Wrap cannot mend it: in a script,
// in a container, or in a second launcher that the first one starts.
func droppedInside(c Command) []diag.Problem {
	inner := c.Argv
	if l := Identify(c.Argv); l.Kind != Direct {
		inner = c.Argv[l.Index+1:]
	}
	whole := strings.Join(c.Argv, " ")
	script := scriptLines(inner)
	if cause := removedBy(whole, script); cause != "" {
		return []diag.Problem{{Cause: cause, Cure: "take that out, or put `nccltune run` after it"}}
	}
	for _, line := range append(script, strings.Join(inner, " ")) {
		if setsPluginUp(line) {
			continue
		}
		if cause := cmp.Or(droppedByOpenMPI(line), droppedBySlurm(line)); cause != "" {
			const cure = "give nccltune the launcher itself, after `run --` or as --launcher"
			return []diag.Problem{{Cause: cause, Cure: cure}}
		}
	}
	return nil
}

func setsPluginUp(line string) bool {
	return runInText.MatchString(line) || strings.Contains(line, TunerVariable) || strings.Contains(line, "{env}")
}

// removedBy passes over an `env -i` in a script, where it may be for any of its commands.
func removedBy(command string, script []string) (cause string) {
	if match := emptyEnv.FindStringSubmatch(command); match != nil && !setsPluginUp(command) {
		return "the `" + match[1] + "` in the command drops nccltune's variables"
	}
	for _, line := range append(script, command) {
		if match := removal.FindStringSubmatch(line); match != nil {
			return "the command unsets " + match[1] + ", which nccltune sets"
		}
	}
	return ""
}

func droppedByOpenMPI(line string) (cause string) {
	if match := mpirunInText.FindStringSubmatch(line); match != nil && whichMPI(match[1]) == OpenMPI {
		return "the " + match[1] + " inside the command may not pass nccltune's variables to other nodes"
	}
	return ""
}

func droppedBySlurm(line string) (cause string) {
	const drops = ", which drops nccltune's variables"
	for _, name := range exportVariables {
		text, isAssigned := Assigned([]string{line}, name)
		if list := FirstValue(text); isAssigned && !exportsAll(list) && !refersTo(list, name) {
			return "the command sets " + name + "=" + diag.Quote(list) + drops
		}
	}
	for _, match := range slurmInText.FindAllStringSubmatch(line, -1) {
		program := match[1]
		options := optionsInText(program, wordsOf(match[2]))
		if i := slices.IndexFunc(options, func(o option) bool { return o.isExport() && !exportsAll(o.value) }); i >= 0 {
			return "the " + program + " inside the command has --export=" + diag.Quote(options[i].value) + drops
		}
	}
	return ""
}

// optionsInText passes over a shell's variables, which may hold further options.
func optionsInText(program string, words []string) (options []option) {
	for _, start := range partStarts(words, 0) {
		for start < len(words) {
			part := slurmSyntaxes[program].options(words, start)
			options = append(options, part...)
			end := endOf(part, start)
			if end == len(words) || !strings.ContainsAny(words[end], "$)") {
				break
			}
			start = end + 1
		}
	}
	return options
}

var slurmSyntaxes = map[string]syntax{"srun": srunSyntax, "sbatch": sbatchSyntax}
