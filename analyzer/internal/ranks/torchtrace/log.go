// Package torchtrace reads the log that PyTorch's compiler writes for each
// process under TORCH_TRACE. It keeps what ranks are compared by, streams the
// trace events out, and only checks the rest.
package torchtrace

import (
	"fmt"
	"strconv"

	"github.com/nccltune/nccltune/internal/diag"
)

// A Log is one process's compiles. The slices in it may be shared with other
// logs, and must not be changed.
type Log struct {
	Rank     int
	File     string
	Version  string // of PyTorch, if the log says
	Compiles []*Compile
	// Order has PyTorch's text of a compile id for each call of a compiled
	// graph, or "" where the graph came from a cache. It is nil if unrecorded.
	Order    []string
	Records  int
	Events   int  // trace events
	Cut      bool // the log lacks its end, so what is absent from it proves nothing
	Problems []diag.Problem
}

// An ID numbers a compile within one process. Absent parts are -1.
type ID struct{ Autograd, Frame, Compile, Attempt int }

var noID = ID{-1, -1, -1, -1}

// known is false for the records outside any compile, tlparse's [-/-].
func (id ID) known() bool { return id.Frame >= 0 || id.Autograd >= 0 }

func part(n int) string {
	if n < 0 {
		return "-"
	}
	return strconv.Itoa(n)
}

// Label is the id as tlparse shows it, such as [1/0_1].
func (id ID) Label() string {
	text := part(id.Frame) + "/" + part(id.Compile)
	if id.Autograd >= 0 {
		text = "!" + part(id.Autograd) + "/" + text
	}
	if id.Attempt > 0 {
		text += "_" + part(id.Attempt)
	}
	return "[" + text + "]"
}

// Graph is the id as tlparse's files give it, such as -_1_0_1.
func (id ID) Graph() string {
	return part(id.Autograd) + "_" + part(id.Frame) + "_" + part(id.Compile) + "_" + part(id.Attempt)
}

// String is PyTorch's own text, which has no attempt: 1/0.
func (id ID) String() string {
	switch text := part(id.Frame) + "/" + part(id.Compile); {
	case id.Autograd < 0:
		return text
	case id.Frame < 0:
		return "!" + part(id.Autograd)
	default:
		return "!" + part(id.Autograd) + "/" + text
	}
}

// Anonymous reports whether c only gathers records that have no compile id.
func (c *Compile) Anonymous() bool { return !c.ID.known() }

// A Function is the Python code that a compile started from.
type Function struct {
	Name, File string
	Line       int
}

func (f Function) String() string {
	if f.File == "" {
		return f.Name
	}
	return fmt.Sprintf("%s (%s:%d)", f.Name, f.File, f.Line)
}

// A Compile is one compilation of a function, with all its attempts.
type Compile struct {
	ID                ID // with the last attempt
	Function          Function
	Started, Finished bool // whether the log has its first and its last record
	Seconds           float64
	Failure           string
	RecompileReasons  []string
	RestartReasons    []string
	Caches            []CacheResult
	Graphs            []*Graph // a forward graph precedes its backward
}

// A Graph is one product of Inductor.
type Graph struct {
	ID       ID
	Phase    string   // forward, backward or inference, if the code says
	Schedule []string // collectives and waits; nil if there are none, and after a cache hit
	HasCode  bool
	Calls    []Call // the collectives and waits in the output code
	Ops      []Op   // nil without LOG_TLPARSE=1, and after a cache hit

	closed bool // a record that follows a graph's last was seen
}

// An Op is a scheduled operation.
type Op struct {
	Name        string
	EstimatedNS float64
	Outputs     []string // each as "float16[8, 16] stride [16, 1]"
}

// A CacheResult is one look-up in a compile cache.
type CacheResult struct {
	Layer  string // fx_graph or aotautograd
	State  string // hit, miss or bypass
	Key    string
	Reason string // of a bypass

	components []string
}
