package launch

import (
	"cmp"
	"slices"
	"strings"
)

const (
	killVariable = "SLURM_KILL_BAD_EXIT"
	killOption   = "--kill-on-bad-exit"
	// SrunExportVariable is srun's --export. It wins over batchExportVariable, in which sbatch leaves its own.
	SrunExportVariable  = "SRUN_EXPORT_ENV"
	batchExportVariable = "SLURM_EXPORT_ENV"
)

// Overlap lets a step of Slurm's start although an earlier one is stuck on a bad node, and still holds its CPUs.
// It is a variable since a Slurm before 20.11 would refuse the option.
var Overlap = Variable{Name: "SLURM_OVERLAP", Value: "1"}

// These are the options of srun and sbatch whose value is never the next word.
// Knowing them is how their options are told from those of the program.
var (
	bareLetters = map[Kind]string{Slurm: "EHhIKklOQsuVvXZ", SlurmBatch: "HhkOQsuVvW"}
	bareOptions = strings.Fields(`bcast compress contiguous disable-status exact exclusive external-launcher help hold
		immediate kill-on-bad-exit label multi-prog nice no-allocate no-kill oom-kill-step overcommit overlap
		oversubscribe preserve-env propagate pty quiet quit-on-interrupt reboot send-libs spread-job test-only
		unbuffered usage use-min-nodes verbose version x11 container-entrypoint container-entrypoint-log
		container-mount-home container-readonly container-remap-root container-writable
		no-container-entrypoint no-container-mount-home no-container-remap-root resv-ports
		get-user-env ignore-pbs no-requeue parsable requeue`)
)

// A slurmOption is one option on the command line of srun or sbatch.
type slurmOption struct {
	name, value string
	// letters are all of a run such as -lN, whose last is the name.
	letters string
	// first and last are the places of its one or two words.
	first, last int
}

// is allows for the abbreviations that Slurm takes, down to the shortest one.
func (o slurmOption) is(name, shortest string) bool {
	return strings.HasPrefix(name, o.name) && strings.HasPrefix(o.name, shortest)
}

func (o slurmOption) isExport() bool { return o.is("--export", "--exp") }
func (o slurmOption) isOutput() bool { return o.is("--output", "--ou") || o.name == "-o" }
func (o slurmOption) isKill() bool   { return o.is(killOption, "--k") || o.name == "-K" }

// lettersBefore are the other options of a run of letters, as a word, or none.
func (o slurmOption) lettersBefore() []string {
	if len(o.letters) < 2 {
		return nil
	}
	return []string{"-" + o.letters[:len(o.letters)-1]}
}

func (o slurmOption) setValue(argv []string, value string) {
	argv[o.last] = strings.TrimSuffix(argv[o.last], o.value) + value
}

// slurmOptions reads those from a place on, up to the program or the next part of "a : b".
func slurmOptions(kind Kind, argv []string, start int) (options []slurmOption) {
	for i := start; i < len(argv) && len(argv[i]) > 1 && argv[i][0] == '-' && argv[i] != "--"; i++ {
		o, takesNextWord := readSlurmOption(kind, argv[i])
		o.first = i
		if takesNextWord && i+1 < len(argv) {
			i++
			o.value = argv[i]
		}
		o.last = i
		options = append(options, o)
	}
	return options
}

func readSlurmOption(kind Kind, word string) (o slurmOption, takesNextWord bool) {
	if long, isLong := strings.CutPrefix(word, "--"); isLong {
		name, value, hasValue := strings.Cut(word, "=")
		isBare := slices.Contains(bareOptions, long) || kind == SlurmBatch && long == "wait"
		return slurmOption{name: name, value: value}, !hasValue && !isBare
	}
	// In a run of letters such as -lN2, the first that can have a value takes the rest of the word.
	for i := 1; i < len(word); i++ {
		letter := word[i : i+1]
		o = slurmOption{name: "-" + letter, value: word[i+1:], letters: word[1 : i+1]}
		if !strings.Contains(bareLetters[kind], letter) {
			return o, o.value == ""
		}
		if slices.Contains([]string{"I", "K", "k"}, letter) { // whose value is optional
			break
		}
	}
	return o, false
}

// exportsAll reports whether a value of --export lets the whole environment through.
func exportsAll(list string) bool {
	return slices.ContainsFunc(strings.Split(list, ","), func(item string) bool { return strings.EqualFold(item, "ALL") })
}

// exporting extends a value of --export.
func exporting(list string, names []string) string {
	if exportsAll(list) || len(names) == 0 {
		return list
	}
	items := strings.Split(list, ",")
	if list == "" || strings.EqualFold(items[0], "NONE") || strings.EqualFold(items[0], "NIL") {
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
		for _, o := range slurmOptions(Slurm, c.Argv, start) {
			if o.isExport() {
				o.setValue(c.Argv, exporting(o.value, names))
			}
		}
	}
	first := slurmOptions(Slurm, c.Argv, options) // which the other parts inherit
	if !slices.ContainsFunc(first, slurmOption.isExport) {
		c.Env = exportingByDefault(c.Env, names)
	}
	if !slices.ContainsFunc(first, slurmOption.isKill) {
		c.Argv = slices.Insert(c.Argv, options, killOption)
	}
	return c
}

// throughInnerSrun is for any srun inside a script.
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
	for _, o := range slurmOptions(Slurm, c.Argv, options) {
		if o.isExport() {
			list = o.value
		}
	}
	return list
}
