package launch

import (
	"slices"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
)

// ReviewLauncher tells of the user's settings that are passed on, and of ranks that may not get them.
func (s *Setup) ReviewLauncher(c Command) {
	if note := passingNote(c); note != "" {
		s.Notes = append(s.Notes, note)
	}
	s.Warnings = slices.Concat(s.Warnings, unevenParts(c), unreachedPrograms(c), droppedInside(c))
}

func unevenParts(c Command) []diag.Problem {
	environments := c.RankEnvironments()
	var uneven []string
	for _, env := range environments {
		for _, v := range Inherited(env) {
			differs := func(other Environment) bool { return other.Get(v.Name) != v.Value }
			if slices.ContainsFunc(environments, differs) && !slices.Contains(uneven, v.Name) {
				uneven = append(uneven, v.Name)
			}
		}
	}
	if len(uneven) == 0 {
		return nil
	}
	parts := `the parts of the command, between ":",`
	if c.programsFile() != "" {
		parts = "its programs"
	}
	return []diag.Problem{{
		File:  c.programsFile(),
		Cause: parts + " differ in " + strings.Join(uneven, ", "),
		Cure:  "unless that is meant, export one value for all, since ranks that choose differently hang",
	}}
}

func unreachedPrograms(c Command) []diag.Problem {
	switch l := Identify(c.Argv); l.Kind {
	case OpenMPI:
		if file := appFile(c.Argv); file != "" && usesX(c.Argv) {
			return []diag.Problem{{
				File: file, Cause: "beside -x, Open MPI cannot give variables to the programs of an application file",
				Cure: "export your variables and drop -x, or put the programs on the command line",
			}}
		}
	case SlurmBatch:
		options, script := readSbatch(c.Argv, l.Index+1)
		has := func(name, shortest string) bool {
			return slices.ContainsFunc(options, func(o option) bool { return o.is(name, shortest) })
		}
		const cure = "put `nccltune run` before the launcher inside the script"
		if has("--export-file", "--export-") {
			return []diag.Problem{{Cause: "--export-file keeps nccltune's variables from the job", Cure: cure}}
		}
		if !has("--wrap", "--wr") && !has("--export", "--exp") && readScript(script) == "" {
			const cause = "the batch script cannot be read here, " +
				"and an #SBATCH --export in it would leave the job untuned"
			return []diag.Problem{{Cause: cause, Cure: "name its file, or " + cure}}
		}
	}
	return nil
}

// passingNote names the user's settings that some ranks get only because Wrap passes them on. It is empty for none.
func passingNote(c Command) string {
	var names []string
	for _, v := range Inherited(c.launcherEnvironment()) {
		if IsSetting(v.Name) && slices.ContainsFunc(c.parts(), func(part Command) bool { return part.drops(v.Name) }) {
			names = append(names, v.Name)
		}
	}
	if len(names) == 0 {
		return ""
	}
	return "every rank gets your " + strings.Join(names, ", ") + ", which the launcher would not pass on by itself"
}

// drops reports whether a command of one part may leave a variable of its environment behind.
func (c Command) drops(name string) bool {
	items := c.listedVariables()
	isListed := len(withNames(items, []string{name})) == len(items)
	switch Identify(c.Argv).Kind {
	case OpenMPI:
		rest := c.Overriding([]Variable{{Name: name}}).Argv
		return len(rest) == len(c.Argv) && !isListed
	case Slurm, SlurmBatch:
		return !isListed && !exportsAll(strings.Join(items, ","))
	}
	return false
}
