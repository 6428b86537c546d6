package rules

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
)

// Variables go on a launcher's command line, so they are bounded.
const (
	MaxVariables   = 100
	maxNameLength  = 128
	maxValueLength = 1024
)

// A rules file is data that people pass around. It may tune any library, but may
// not choose what a job runs, loads or writes, or where it runs. In these lists, * stands for the rest of a name.
var (
	ownVariables = strings.Fields(`NCCL_TUNER_* NCCLTUNE_* SU_ALGO BATCH_SIZE SEQUENCE_LENGTH`)

	// These steer the loader, the C library, a shell, an interpreter or a compiler.
	programVariables = strings.Fields(`LD_* DYLD_* GLIBC_* MALLOC_* GCONV_* LC_* LANG LANGUAGE HOSTALIASES RES_OPTIONS
		LOCALDOMAIN BASH* ENV IFS PS0 PS1 PS2 PS3 PS4 PROMPT_* SHELL* POSIXLY_CORRECT GLOBIGNORE USER LOGNAME PWD TMP TEMP
		EDITOR VISUAL PAGER BROWSER LESS* XDG_* SSH_* SSL_* OPENSSL_* GIT_* SUDO_* PYTHON* PIP_* CONDA_* VIRTUAL_ENV
		PERL* RUBY* LUA_* NODE_* JAVA_* JDK_* _JAVA_* GODEBUG GOTRACEBACK ASAN_* CC CXX CUDAHOSTCXX CUDACXX CFLAGS
		CXXFLAGS CPPFLAGS LDFLAGS MAKEFLAGS NVCC_* CUDA_INJECTION* NVTX_INJECTION*`)

	// These steer a launcher, or are how it tells a rank its place.
	launcherVariables = strings.Fields(`OMPI_* OPAL_* ORTE_* PRTE_* PMI* HYDRA_* MPIEXEC_* I_MPI_HYDRA_* MV2_COMM_*
		SLURM* SRUN_* SBATCH_* SALLOC_* PALS_* PET_* TORCHELASTIC_* RANK LOCAL_RANK WORLD_SIZE LOCAL_WORLD_SIZE
		MASTER_* NCCL_COMM_ID CUDA_VISIBLE_DEVICES NVIDIA_VISIBLE_DEVICES`)

	// A name that ends in one of these holds a file, a library, a program or a server, whoever reads it.
	placeEndings = strings.Fields(`PATH PATHS FILE FILES FILENAME DIR DIRS DIRECTORY FOLDER HOME ROOT PLUGIN PLUGINS
		PRELOAD LIB LIBS LIBRARY MODULE MODULES SCRIPT COMMAND CMD EXEC EXECUTABLE COMPILER NVCC URL ENDPOINT _PROXY`)

	pathInValue = regexp.MustCompile(`(^|[\s=:,;'"])[.~]*/`)
)

// CheckVariable refuses a variable that a rules file may not hold.
func CheckVariable(v nccl.Variable) error {
	if err := nccl.CheckVariableName(v.Name); err != nil {
		return err
	}
	if len(v.Name) > maxNameLength || len(v.Value) > maxValueLength {
		return diag.Problem{
			Cause: fmt.Sprintf("the variable is past the limit of %d bytes in a name or %d in a value",
				maxNameLength, maxValueLength),
			Cure: "set it in the job's script",
		}
	}
	if why := whyForbidden(v); why != "" {
		return diag.Problem{
			Cause: "a rules file may not set " + v.Name + ", since " + why, Cure: "set it in the job's script",
		}
	}
	return nil
}

func whyForbidden(v nccl.Variable) string {
	name := strings.ToUpper(v.Name)
	matches := func(pattern string) bool {
		prefix, isPrefix := strings.CutSuffix(pattern, "*")
		return name == pattern || isPrefix && strings.HasPrefix(name, prefix)
	}
	switch {
	case slices.ContainsFunc(ownVariables, matches):
		return "it is one of nccltune's own"
	case slices.ContainsFunc(programVariables, matches):
		return "it can change which code a job runs"
	case slices.ContainsFunc(launcherVariables, matches):
		return "it belongs to the launcher"
	case slices.ContainsFunc(placeEndings, func(ending string) bool { return strings.HasSuffix(name, ending) }):
		return "it names a file, a library, a program or a server"
	case pathInValue.MatchString(v.Value):
		return "its value names a file"
	case !utf8.ValidString(v.Value) || strings.ContainsFunc(v.Value, unicode.IsControl):
		return "its value is not one line of text"
	}
	return ""
}
