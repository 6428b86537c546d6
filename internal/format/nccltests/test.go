// Package nccltests reads what nccl-tests and rccl-tests print, in every
// layout since the first, and their files of results.
//
// A row is printed in three pieces, and launchers, NCCL's log and error
// messages land between them with no separator. So the reader works on pieces
// rather than on lines.
package nccltests

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/nccllog"
	"github.com/nccltune/nccltune/internal/format/textfile"
	"github.com/nccltune/nccltune/internal/nccl"
)

// A Test is one run of one benchmark.
type Test struct {
	Line int // where it starts
	// Binary is the benchmark's name, which releases from 2.16.7 print.
	Binary string
	// Shape is that of one communicator. Its nodes are NCCL's if NCCL's log says,
	// and otherwise the hosts.
	nccl.Shape
	// NodesLogged says that NCCL's log gave the nodes.
	NodesLogged bool
	// ListedRanks counts those that the file lists. If it is Abridged, their numbers or
	// the table show that there were more, and what they do not tell of the Shape is 0.
	ListedRanks int
	Abridged    bool
	// HostsUntold says that the file does not tell how many hosts its processes ran on.
	HostsUntold bool
	// Hosts are those of the rank lines, in order of name.
	Hosts       []string
	GPU         string
	NCCLVersion string
	Simulated   bool
	// Groups counts the communicators that NCCL_TESTS_SPLIT made, and is 0 with no rank lines.
	Groups int
	// LastBytes is the size at which the sweep was to end, if its heading says.
	LastBytes uint64
	// Aggregated is how many operations were grouped, and so shown to a tuner as one.
	Aggregated int
	// Variables are the few that force a setting, without their NCCL_: ALGO,
	// PROTO, MIN_NCHANNELS and MAX_NCHANNELS.
	Variables map[string]string
	// ShowsForcing says that those which are absent were not set, and that no tuner can have forced a setting.
	ShowsForcing bool
	// SharesHeading says that some are only those that a script announced above an earlier test.
	SharesHeading bool
	Conditions
	Rows []Row
	// Failure is the first error that the run printed.
	Failure     string
	FailureLine int
	// OutOfBounds is the footer's verdict that some result was wrong.
	OutOfBounds bool
	// CPUTime says that the times are the launching thread's, not the GPU's.
	CPUTime bool

	hasTuner     bool
	clues        clues
	nodesByRanks map[int]int // of the communicators that NCCL's log shows
	selections   map[nccllog.Selection]bool
	logged       map[nccl.Collective]bool // the calls that NCCL's log shows
}

// Unchecked is the Wrong of a result that was not validated.
const Unchecked = -1

// A Row is one size in one placement. Rows of size 0, which make no call, are left out.
type Row struct {
	Line           int
	Bytes, Count   uint64
	Type           string
	Reduces        bool
	Rooted         bool
	InPlace        bool
	Micros         float64
	AlgBW, BusBW   float64
	Wrong          int
	printedSetting nccl.Setting
}

// Read returns the tests in r, which messages call name, and what it had to skip.
func Read(name string, r io.Reader) (tests []Test, skipped []diag.Problem, err error) {
	in := textfile.Decode(r)
	head, _ := in.Peek(4 << 10) // an error comes again when the file is read
	switch {
	case rcclJSONStart.Match(head):
		tests, err = readRCCLJSON(name, in)
	case isRCCLTable(head):
		tests, err = readRCCLTable(name, in)
	case jsonStart.Match(head) && !bytes.Contains(head, []byte("\n#")): // a script may print JSON above a log
		tests = make([]Test, 1)
		tests[0], err = readJSON(name, in)
	default:
		return readText(name, in)
	}
	return tests, nil, err
}

// Ran is what NCCL really chose for a row, if the log tells and is consistent.
func (t *Test) Ran(c nccl.Collective, row Row, ranks int) (ran nccl.Setting, known bool) {
	if row.printedSetting.Exact() {
		return row.printedSetting, true
	}
	for s := range t.selections {
		if s.Named && s.Collective != c || s.TunerBytes(ranks) != row.Bytes {
			continue
		}
		if s.Bypass != "" || known && s.Setting != ran {
			return nccl.DefaultSetting, false
		}
		ran = s.Setting
		known = true
	}
	if !known {
		return nccl.DefaultSetting, false
	}
	return ran, true
}

// noteVariable takes the name of one that NCCL's log or the JSON lists.
func (t *Test) noteVariable(name string) {
	t.ShowsForcing = !t.hasTuner
	if strings.HasPrefix(name, "NCCL_TUNER_") {
		t.noteTuner()
	}
}

func (t *Test) noteTuner() {
	t.hasTuner = true
	t.ShowsForcing = false
}

// Named is the collective that the log itself names.
func (t *Test) Named() (c nccl.Collective, ok bool) {
	stem, _, _ := strings.Cut(t.Binary, "_perf")
	c, err := nccl.ParseCollective(stem)
	return c, err == nil
}

// Possible lists the collectives that a test with rows could be of: one or two.
func (t *Test) Possible() []nccl.Collective {
	fitting := t.fitting()
	logged := slices.DeleteFunc(slices.Clone(fitting), func(c nccl.Collective) bool { return !t.logged[c] })
	if len(logged) == 1 {
		return logged
	}
	return fitting
}

// fitting goes by the table alone: the bus factor, the count, the reduction,
// the root and what was validated.
func (t *Test) fitting() []nccl.Collective {
	row := t.fastest()
	shared := row.Bytes > row.Count*TypeSize(row.Type)
	// All-to-all and send/receive cannot be validated in place.
	checked := slices.ContainsFunc(t.Rows, func(r Row) bool { return !r.InPlace && r.Wrong != Unchecked })
	hasInPlace := slices.ContainsFunc(t.Rows, func(r Row) bool { return r.InPlace })
	checkedInPlace := slices.ContainsFunc(t.Rows, func(r Row) bool { return r.InPlace && r.Wrong != Unchecked })
	either := func(validated, notInPlace nccl.Collective) []nccl.Collective {
		switch {
		case checkedInPlace:
			return []nccl.Collective{validated}
		case checked && hasInPlace:
			return []nccl.Collective{notInPlace}
		}
		return []nccl.Collective{validated, notInPlace}
	}
	switch {
	case shared && row.Rooted:
		return []nccl.Collective{nccl.Gather, nccl.Scatter}
	case shared && row.Reduces:
		return []nccl.Collective{nccl.ReduceScatter}
	case shared:
		return either(nccl.AllGather, nccl.AllToAll)
	case row.Rooted && row.Reduces:
		return []nccl.Collective{nccl.Reduce}
	case row.Rooted:
		return []nccl.Collective{nccl.Broadcast}
	case !row.Reduces:
		return []nccl.Collective{nccl.SendRecv}
	case row.BusBW > 1.2*row.AlgBW+0.02:
		return []nccl.Collective{nccl.AllReduce}
	case t.Ranks > 2 && row.AlgBW > 0.2:
		return []nccl.Collective{nccl.SendRecv}
	}
	return either(nccl.AllReduce, nccl.SendRecv)
}

// fastest is the row whose bandwidths have the most digits.
func (t *Test) fastest() Row {
	return slices.MaxFunc(t.Rows, func(a, b Row) int { return int(math.Copysign(1, a.AlgBW-b.AlgBW)) })
}

// TypeSize is the bytes in one element of a type, by its name in nccl-tests.
func TypeSize(name string) uint64 {
	switch name {
	case "double", "int64", "uint64":
		return 8
	case "float", "int", "int32", "uint32":
		return 4
	case "half", "bfloat16":
		return 2
	}
	return 1
}

// notACrash matches NCCL's refusal of a setting that it does not offer, buffers
// that do not fit, and a result with no time.
var notACrash = regexp.MustCompile(`invalid usage|invalid argument|out of memory|^no time for`)

// Crashed reports whether the run failed in a way that its setting may have caused.
func (t *Test) Crashed() bool { return t.Failure != "" && !notACrash.MatchString(t.Failure) }

var multiNodeNVLink = regexp.MustCompile(`\b(G[BH]|VR)\d{3}\b`)

// NodesInDoubt reports that the nodes are a count of hosts whose GPUs may share
// an NVLink domain, which NCCL counts as one node.
func (t *Test) NodesInDoubt() bool {
	return !t.NodesLogged && t.Nodes > 1 && multiNodeNVLink.MatchString(t.GPU)
}

// SimulatedGPU starts the device name in nccl-sim's rank lines.
const SimulatedGPU = "Simulated"

// release spells NCCL's version code: 22902 is 2.29.2, and before 2.9, 2708 is 2.7.8.
func release(code int) string {
	if code < 10000 {
		return fmt.Sprintf("%d.%d.%d", code/1000, code/100%10, code%100)
	}
	return fmt.Sprintf("%d.%d.%d", code/10000, code/100%100, code%100)
}
