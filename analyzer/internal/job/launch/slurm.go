package launch

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

const (
	killVariable = "SLURM_KILL_BAD_EXIT"
	killOption   = "--kill-on-bad-exit"
	// SrunExportVariable is srun's --export. It wins over batchExportVariable, in which sbatch leaves its own.
	SrunExportVariable  = "SRUN_EXPORT_ENV"
	batchExportVariable = "SLURM_EXPORT_ENV"
	// sbatchExportVariable is sbatch's --export.
	sbatchExportVariable = "SBATCH_EXPORT"
)

var exportVariables = []string{SrunExportVariable, batchExportVariable, sbatchExportVariable}

// Overlap lets a step of Slurm's start although an earlier one is stuck on a bad node, and still holds its CPUs.
// It is a variable since a Slurm before 20.11 would refuse the option.
var Overlap = Variable{Name: "SLURM_OVERLAP", Value: "1"}

const bareInBoth = `contiguous exclusive help hold nice no-kill oom-kill-step overcommit oversubscribe propagate quiet
	reboot spread-job test-only usage use-min-nodes verbose version container-entrypoint container-entrypoint-log
	container-mount-home container-readonly container-remap-root container-writable
	no-container-entrypoint no-container-mount-home no-container-remap-root resv-ports `

var (
	srunSyntax = syntax{
		bareLetters: "EHhIKklOQsuVvXZ", attachedLetters: "IKk",
		bareNames: strings.Fields(bareInBoth + `bcast compress disable-status exact external-launcher immediate
			kill-on-bad-exit label multi-prog no-allocate overlap preserve-env pty quit-on-interrupt send-libs
			unbuffered x11`),
	}
	sbatchSyntax = syntax{
		bareLetters: "HhkOQsuVvW", attachedLetters: "k",
		bareNames: strings.Fields(bareInBoth + "get-user-env ignore-pbs no-requeue parsable requeue wait"),
	}
)

func (o option) isExport() bool { return o.is("--export", "--exp") }
func (o option) isOutput() bool { return o.is("--output", "--ou") || o.name == "-o" }
func (o option) isKill() bool   { return o.is(killOption, "--k") || o.name == "-K" }

func (o option) isMultiProg() bool { return o.is("--multi-prog", "--mu") }

var exportItem = regexp.MustCompile(`(?:[^,"']|"[^"]*"|'[^']*'|["'])+`)

// exportItems splits a value of --export at the commas that are not in quotes.
func exportItems(list string) []string { return exportItem.FindAllString(list, -1) }

// exportsAll reports whether a value of --export lets the whole environment through.
func exportsAll(list string) bool {
	return slices.ContainsFunc(exportItems(list), func(item string) bool { return strings.EqualFold(item, "ALL") })
}

// exporting extends a value of --export.
func exporting(list string, names []string) string {
	if exportsAll(list) || len(names) == 0 {
		return list
	}
	items := exportItems(list)
	if len(items) > 0 && (strings.EqualFold(items[0], "NONE") || strings.EqualFold(items[0], "NIL")) {
		items = nil
	}
	return strings.Join(withNames(items, names), ",")
}

// exportingByDefault is for every srun that has no --export of its own.
func exportingByDefault(env Environment, names []string) Environment {
	for _, name := range []string{SrunExportVariable, batchExportVariable} {
		if list := env.Get(name); list != "" && exporting(list, names) != list {
			env = env.With(Variable{Name: name, Value: exporting(list, names)})
		}
	}
	return env
}

// throughSlurm has little to do while srun exports everything, as it does unless
// an option or the batch job says otherwise. Each part of "a : b" has its own options.
func throughSlurm(c Command, options int, names []string) Command {
	for _, start := range partStarts(c.Argv, options) {
		for _, o := range srunSyntax.options(c.Argv, start) {
			if o.isExport() {
				o.setValue(c.Argv, exporting(o.value, names))
			}
		}
	}
	first := srunSyntax.options(c.Argv, options) // which the other parts inherit
	if !slices.ContainsFunc(first, option.isExport) {
		c.Env = exportingByDefault(c.Env, names)
	}
	if !slices.ContainsFunc(first, option.isKill) {
		c.Argv = slices.Insert(c.Argv, options, killOption)
	}
	return c
}

// throughInnerSrun is for any srun inside a batch job's script.
func throughInnerSrun(c Command, names []string) Command {
	if c.Env.Get(killVariable) == "" {
		c.Env = c.Env.With(Variable{Name: killVariable, Value: "1"})
	}
	c.Env = exportingByDefault(c.Env, names)
	return c
}

// srunExportList is what a command of one part has for --export.
func srunExportList(c Command, options int) string {
	list := cmp.Or(c.Env.Get(SrunExportVariable), c.Env.Get(batchExportVariable), "ALL")
	for _, o := range srunSyntax.options(c.Argv, options) {
		if o.isExport() {
			list = o.value
		}
	}
	return list
}
