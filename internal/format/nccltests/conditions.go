package nccltests

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/internal/nccl"
)

// Conditions are all that a test ran under, as far as its output shows.
type Conditions struct {
	// Environment has NCCL's variables and its network plugins'. Where ranks differ, their values are joined by "|".
	Environment nccl.Variables
	// ShowsEnvironment says that a variable which is not listed was not set, or was never read.
	ShowsEnvironment bool
	// Options are those of the benchmark's that change a time. Those at their
	// default are left out, but for ThreadsOption and GPUsOption.
	Options nccl.Variables
}

// The options that a reader of Conditions must know by name.
const (
	ThreadsOption = "threads"
	GPUsOption    = "gpus"
	GraphOption   = "graph"
)

// mostVariables and mostValues bound what a damaged log can add to a test.
const (
	mostVariables = 500
	mostValues    = 64
)

// clues are what a test's output has said of its conditions so far.
type clues struct {
	echoed     map[string]string   // by a script, or listed in the JSON
	logged     map[string][]string // by NCCL
	options    map[string]string
	reductions []string
	hasInfo    bool
}

func newClues() clues {
	return clues{echoed: map[string]string{}, logged: map[string][]string{}, options: map[string]string{}}
}

var variableRead = regexp.MustCompile(`^(\w+) set by environment to (.*?)\.?$`)

// ncclSays takes the message of an INFO line.
func (c *clues) ncclSays(message string) {
	c.hasInfo = true
	if !strings.Contains(message, " set by environment to ") {
		return
	}
	m := variableRead.FindStringSubmatch(message)
	isTorn := strings.Contains(message, " NCCL INFO ")
	if m == nil || isTorn || !nccl.ConcernsNCCL(m[1]) || len(c.logged) == mostVariables {
		return
	}
	name := keep(m[1])
	value := keep(m[2])
	if values := c.logged[name]; !slices.Contains(values, value) && len(values) < mostValues {
		c.logged[name] = append(values, value)
	}
}

// usualOptions gives each option's default.
var usualOptions = map[string]string{
	ThreadsOption: "", GPUsOption: "", GraphOption: "0", "agg_iters": "1", "unalign": "0", "blocking": "0",
	"per_iter_timing": "0", "local_register": "0", "cta_policy": "0", "device_implementation": "0",
	"average": "1", "stream_null": "0", "op": "sum",
}

func (c *clues) setOption(name, value string) {
	if usual, matters := usualOptions[name]; matters && value != usual && value != "" {
		c.options[keep(name)] = keep(value)
	}
}

var parameter = regexp.MustCompile(`\b(nThread|nGpus|agg iters:|graph:|unalign:) (\d{1,9})\b`)

var parameterNames = map[string]string{
	"nThread": ThreadsOption, "nGpus": GPUsOption, "agg iters:": "agg_iters", "graph:": GraphOption, "unalign:": "unalign",
}

// readParameters takes the line that begins with nThread.
func (c *clues) readParameters(text string) {
	for _, m := range parameter.FindAllStringSubmatch(text, -1) {
		c.setOption(parameterNames[m[1]], m[2])
	}
}

// readMode takes a line of the heading that is printed only under an option, and reports whether it is one.
func (c *clues) readMode(text string) bool {
	switch {
	case strings.HasPrefix(text, "Per-Iteration Report"):
		c.setOption("per_iter_timing", "1")
	case !strings.HasPrefix(text, "Blocking Enabled"):
		return false
	case strings.Contains(text, "outer iteration"):
		c.setOption("blocking", "3")
	case strings.Contains(text, "no barrier"):
		c.setOption("blocking", "2")
	default:
		c.setOption("blocking", "1")
	}
	return true
}

var shortOptions = map[string]string{
	"-G": GraphOption, "--cudagraph": GraphOption, "-u": "unalign", "-z": "blocking", "-I": "per_iter_timing",
	"-R": "local_register", "-x": "cta_policy", "-D": "device_implementation", "-a": "average", "-y": "stream_null",
}

// readArguments takes the benchmark's command line, whose every option has a value.
func (c *clues) readArguments(args []string) {
	for i := 0; i < len(args); i++ {
		option, value, _ := strings.Cut(args[i], "=")
		if len(option) < 2 || option[0] != '-' {
			continue
		}
		if option[1] != '-' {
			option = args[i][:2]
			value = args[i][2:]
		}
		if value == "" && i+1 < len(args) {
			i++
			value = args[i]
		}
		if name, isShort := shortOptions[option]; isShort {
			option = name
		}
		c.setOption(strings.TrimPrefix(option, "--"), value)
	}
}

func (c *clues) noteReduction(name string) {
	if name != "" && name != "none" && !slices.Contains(c.reductions, name) && len(c.reductions) < mostValues {
		c.reductions = append(c.reductions, keep(name))
	}
}

// conditions sums the clues up. A log that shows calls has a mask of subsystems
// of the user's own, which may have hidden the variables.
func (c *clues) conditions(logsCalls bool) (sum Conditions) {
	c.setOption("op", strings.Join(slices.Sorted(slices.Values(c.reductions)), ","))
	sum.Options = variablesOf(c.options)
	values := maps.Clone(c.echoed)
	for name, seen := range c.logged {
		values[name] = keep(strings.Join(slices.Sorted(slices.Values(seen)), "|"))
	}
	maps.DeleteFunc(values, func(name, value string) bool { return value == "" || nccl.LeavesSpeedAlone(name) })
	sum.Environment = variablesOf(values)
	sum.ShowsEnvironment = len(values)+len(c.logged) > 0 || c.hasInfo && !logsCalls
	return sum
}

func variablesOf(values map[string]string) nccl.Variables {
	var list []nccl.Variable
	for name, value := range values {
		list = append(list, nccl.Variable{Name: name, Value: value})
	}
	return nccl.NewVariables(list...)
}
