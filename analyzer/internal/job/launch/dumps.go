package launch

import (
	"cmp"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
)

// PyTorch has renamed two of the Flight Recorder's variables. The newer name
// comes first, and wins where a release knows both.
var (
	dumpPrefixNames = []string{"TORCH_FR_DUMP_TEMP_FILE", "TORCH_NCCL_DEBUG_INFO_TEMP_FILE"}
	bufferSizeNames = []string{"TORCH_FR_BUFFER_SIZE", "TORCH_NCCL_TRACE_BUFFER_SIZE"}
)

const (
	dumpOnTimeoutName = "TORCH_NCCL_DUMP_ON_TIMEOUT"
	monitoringName    = "TORCH_NCCL_ENABLE_MONITORING"
)

// dumpOptions bear on what a dump holds, or on when it is written.
var dumpOptions = []string{
	"TORCH_FR_CPP_STACK", "TORCH_NCCL_TRACE_CPP_STACK", "TORCH_NCCL_ENABLE_TIMING", "TORCH_NCCL_ASYNC_ERROR_HANDLING",
	"TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC", "TORCH_NCCL_HEARTBEAT_TIMEOUT_SEC", "TORCH_NCCL_COORD_CHECK_MILSEC",
	"TORCH_INCLUDE_STACK_TRACE", "TORCH_INCLUDE_ONLY_ACTIVE",
}

// Dumps is how PyTorch's Flight Recorder is set up for one command.
type Dumps struct {
	// A rank writes to Folder, under Prefix followed by its number.
	Folder, Prefix string
	Variables      []Variable
	Notes          []string
	Warnings       []diag.Problem
}

// ResolveDumps has every rank of a command write its dump to a folder when NCCL
// times out. The user's own values are kept, under the old name and the new.
func ResolveDumps(folder string, c Command) Dumps {
	d := Dumps{Folder: absolute(folder), Prefix: "rank_"}
	d.setPrefix(c)
	d.require(c, "2000", bufferSizeNames...)
	d.require(c, "1", dumpOnTimeoutName)
	d.require(c, "1", monitoringName)
	for _, name := range dumpOptions {
		if value := c.Env.Get(name); value != "" {
			d.Variables = append(d.Variables, Variable{Name: name, Value: value})
		}
	}
	if Identify(c.Argv).Kind != Direct {
		d.Notes = append(d.Notes, "a node that does not share "+d.Folder+
			" writes no dumps, unless that folder exists there too")
	}
	return d
}

// Apply gives the variables to every rank of a command.
func (d Dumps) Apply(c Command) Command { return Identify(c.Argv).Wrap(c, d.Variables) }

// setPrefix takes the folder from the request, and the files' names from the user's prefix.
func (d *Dumps) setPrefix(c Command) {
	if name, own := usersValue(Command{Env: c.Env}, dumpPrefixNames); own != "" {
		folder, prefix := filepath.Split(own)
		d.Prefix = cmp.Or(prefix, d.Prefix)
		if absolute(cmp.Or(folder, ".")) != d.Folder {
			d.Notes = append(d.Notes, "--dumps takes the place of the folder in "+name+"="+own)
		}
	}
	for _, name := range dumpPrefixNames {
		d.Variables = append(d.Variables, Variable{Name: name, Value: filepath.Join(d.Folder, d.Prefix)})
		if _, ok := Assigned(c.Argv, name); ok {
			d.Warnings = append(d.Warnings, diag.Problem{
				Cause: "the command sets " + name + " itself, so the dumps may not go to " + d.Folder,
				Cure:  "take it out of the command",
			})
		}
	}
}

// require sets a variable without which there is no dump, under each of its names.
func (d *Dumps) require(c Command, usual string, names ...string) {
	given, own := usersValue(c, names)
	for _, name := range names {
		d.Variables = append(d.Variables, Variable{Name: name, Value: cmp.Or(own, usual)})
	}
	if turnsOff(own) {
		d.Warnings = append(d.Warnings, diag.Problem{
			Cause: "there may be no usable dumps, since " + given + " is " + diag.Quote(own),
			Cure:  "unset it to have them",
		})
	}
}

// usersValue returns the first of the names that has a value, in the command or its environment.
func usersValue(c Command, names []string) (name, value string) {
	for _, name := range names {
		value, assigned := Assigned(c.Argv, name)
		if end := strings.IndexAny(value, " \t\n,;"); end >= 0 {
			value = value[:end]
		}
		isPlain := !strings.ContainsAny(value, "$`'\"") // or only the job's shell knows what it comes to
		if !assigned || !isPlain {
			value = c.Env.Get(name)
		}
		if value != "" {
			return name, value
		}
	}
	return "", ""
}

// turnsOff reads a value as PyTorch does.
func turnsOff(value string) bool {
	switch strings.ToLower(value) {
	case "n", "no", "f", "false":
		return true
	}
	n, err := strconv.Atoi(value)
	return err == nil && n <= 0
}
