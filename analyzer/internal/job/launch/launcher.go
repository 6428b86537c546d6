package launch

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/internal/nccl"
)

// A Kind is a way of getting variables to ranks.
type Kind int

// Direct is for programs whose children inherit their environment, such as
// torchrun, and for any that is not known.
const (
	Direct Kind = iota
	OpenMPI
	Hydra // MPICH, Intel MPI and MVAPICH
	Slurm
	SlurmBatch // sbatch, which only queues a script
)

// A Launcher is the word of a command that starts the ranks.
type Launcher struct {
	Kind  Kind
	Index int
}

var mpiLaunchers = []string{"mpirun", "mpiexec", "orterun", "prterun"}

// prefixes run the command that follows their own arguments.
var prefixes = strings.Fields("env time timeout nice ionice chrt prlimit nohup stdbuf setsid numactl taskset salloc")

// Identify finds the launcher in a command. Several programs are called mpirun,
// and it tells them apart by the files that they come with, without running any.
func Identify(argv []string) Launcher {
	for i, word := range argv {
		name, _, _ := strings.Cut(filepath.Base(word), ".")
		switch {
		case name == "srun" && filepath.Ext(word) == "":
			return Launcher{Slurm, i}
		case name == "sbatch" && filepath.Ext(word) == "":
			return Launcher{SlurmBatch, i}
		case slices.Contains(mpiLaunchers, name) && filepath.Ext(word) != ".sh" && filepath.Ext(word) != ".py":
			return Launcher{whichMPI(word), i}
		case i == 0 && !slices.Contains(prefixes, name):
			return Launcher{}
		}
	}
	return Launcher{}
}

func whichMPI(program string) Kind {
	if path, err := exec.LookPath(program); err == nil {
		program, err = filepath.EvalSymlinks(path)
		if err != nil {
			return OpenMPI
		}
	}
	named := func(words ...string) bool {
		return slices.ContainsFunc(words, func(w string) bool { return strings.Contains(filepath.Base(program), w) })
	}
	beside := func(name string) bool {
		_, err := os.Stat(filepath.Join(filepath.Dir(program), name))
		return err == nil
	}
	switch {
	case named("orte", "prte", "openmpi"):
		return OpenMPI
	case named("hydra", "mpich"), beside("mpiexec.hydra") && !beside("ompi_info"):
		return Hydra
	case beside("palstat") && !beside("ompi_info"): // Cray's, which passes everything on
		return Direct
	}
	return OpenMPI
}

// Wrap sets the variables for a command, and has its launcher pass them to
// every rank and end the job when one rank fails. Values stay out of any text
// that a launcher would split. One that is Unset is taken out of the environment.
func (l Launcher) Wrap(c Command, variables []Variable) Command {
	before := c.Env
	variables = c.Env.MaskConfFiles(variables)
	c = Command{slices.Clone(c.Argv), c.Env.With(variables...)}
	variables = slices.DeleteFunc(slices.Clone(variables), func(v Variable) bool { return v.Unset })
	var names []string
	for _, v := range variables {
		names = append(names, v.Name)
	}
	options := l.Index + 1
	switch l.Kind {
	case OpenMPI:
		return throughOpenMPI(c, options, names)
	case Hydra:
		return throughHydra(c, options, variables, before)
	case Slurm:
		return throughSlurm(c, options, names)
	case SlurmBatch:
		return throughSbatch(c, options, names)
	case Direct:
		if c.Env.Get("SLURM_JOB_ID") != "" {
			return throughInnerSrun(c, names)
		}
		c.Env = exportingByDefault(c.Env, names) // a site may set that for every srun
	}
	return c
}

// throughHydra puts its options first, since a later one wins. It replaces one
// that only repeats the environment from before, as an earlier Wrap leaves them.
func throughHydra(c Command, options int, variables []Variable, before Environment) Command {
	for _, v := range slices.Backward(variables) {
		if nccl.MayBeSecret(v.Name) && IsSetting(v.Name) && v.Value == before.Get(v.Name) {
			continue // anyone can read a command line, and Hydra passes the environment on unless told not to
		}
		for i := options; i+2 < len(c.Argv); i++ {
			if slices.Equal(c.Argv[i:i+3], []string{"-genv", v.Name, before.Get(v.Name)}) {
				c.Argv = slices.Delete(c.Argv, i, i+3)
			}
		}
		c.Argv = slices.Insert(c.Argv, options, "-genv", v.Name, v.Value)
	}
	return c
}

// withNames extends a launcher's list of variables. A name that it has already stays
// as it is, since a second mention would replace a value that the list gives.
func withNames(items, names []string) []string {
	for _, name := range names {
		isNamed := func(item string) bool { return item == name || strings.HasPrefix(item, name+"=") }
		if !slices.ContainsFunc(items, isNamed) {
			items = append(items, name)
		}
	}
	return items
}
