// Package memlimit lets nccltune start under a GOMEMLIMIT that Go's runtime
// would abort on, so that `doctor` and `run` can say what is wrong with it.
//
// The runtime reads the variable before any Go code runs. So the Makefile links
// the program to start in this package's assembly, which renames it; init then
// puts it back. Linked without that, the program is an ordinary one.
package memlimit

import (
	"math"
	"os"
	"runtime/debug"
	"strconv"
	"strings"
)

// Variable is the real name.
const Variable = "GOMEMLIMIT"

const hidden = "_OMEMLIMIT"

func init() {
	value, ok := os.LookupEnv(hidden)
	if !ok {
		return
	}
	_ = os.Unsetenv(hidden) // both names are valid
	_ = os.Setenv(Variable, value)
	if limit, ok := Parse(value); ok {
		debug.SetMemoryLimit(limit)
	}
}

// Parse accepts what the runtime does.
func Parse(value string) (bytes int64, ok bool) {
	if value == "" || value == "off" {
		return math.MaxInt64, true
	}
	digits := strings.TrimRight(value, "BKMGTi")
	shift, known := map[string]int{"": 0, "B": 0, "KiB": 10, "MiB": 20, "GiB": 30, "TiB": 40}[value[len(digits):]]
	n, err := strconv.ParseInt(digits, 10, 64)
	return n << shift, known && err == nil && n >= 0 && n <= math.MaxInt64>>shift
}
