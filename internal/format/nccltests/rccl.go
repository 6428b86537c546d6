package nccltests

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"regexp"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/textfile"
	"github.com/nccltune/nccltune/internal/nccl"
)

// An rcclRecord is one size and placement in the file that rccl-tests writes for -x FILE -Z csv or json.
// What it calls ranks are MPI's processes.
type rcclRecord struct {
	Name      string `json:"name"`
	Nodes     loose  `json:"nodes"`
	Processes loose  `json:"ranks"`
	GPUsEach  loose  `json:"gpusPerRank"`
	GPUs      loose  `json:"gpus"` // in place of those three, in a build without MPI
	Size      uint64 `json:"size"`
	Type      string `json:"type"`
	Reduction string `json:"redop"`
	InPlace   loose  `json:"inPlace"`
	Time      loose  `json:"time"`
	Wrong     loose  `json:"wrong"`
	AlgBW     loose  `json:"algBw"`
	BusBW     loose  `json:"busBw"`
}

var (
	rcclJSONStart = regexp.MustCompile(`^\s*(?:\[\s*)?\{[^{}]*"(?:numCycle|inPlace)"`)
	rcclHeader    = regexp.MustCompile(`(?im)^[^#\n]*(?:^|[,;\t|])[ "]*in[ _-]?place[ "]*(?:[,;\t|]|\r?$)`)
)

// IsRCCLResults reports whether a file that begins so is one that rccl-tests wrote for -Z.
func IsRCCLResults(head []byte) bool { return rcclJSONStart.Match(head) || isRCCLTable(head) }

func isRCCLTable(head []byte) bool {
	return textfile.ContainsFold(head, "busbw") && textfile.ContainsFold(head, "collective") &&
		!textfile.ContainsFold(head, "algorithm") && rcclHeader.Match(head)
}

// rcclTests gathers records into tests. Files may have been joined end to end.
type rcclTests struct {
	tests []Test
	// first is the first record of the open test, or nil.
	first *rcclRecord
	rows  int
}

func (all *rcclTests) add(r rcclRecord, line int) error {
	gpus := cmp.Or(r.GPUs.value, r.Processes.value*r.GPUsEach.value)
	if r.Name == "" || !(gpus >= 1 && gpus < anyRanks) {
		return diag.Problem{Cause: "the result names no collective, or no number of GPUs", Cure: rcclCure}
	}
	r.Name = textfile.Fold(r.Name)
	all.rows++
	if all.rows > MaxRows {
		return errTooManyRows
	}
	if all.first == nil || !all.first.isOfSameRun(r) {
		if len(all.tests) == MaxTests {
			return ErrTooManyTests
		}
		all.first = &r
		all.tests = append(all.tests, r.test(int(gpus), line))
	}
	row := Row{
		Line: line, Bytes: r.Size, Count: r.Size / TypeSize(r.Type), Type: keep(r.Type),
		Reduces: r.Reduction != "" && r.Reduction != "none",
		InPlace: r.InPlace.value != 0, printedSetting: nccl.DefaultSetting,
	}
	result := jsonPlacement{Time: r.Time, AlgBW: r.AlgBW, BusBW: r.BusBW, Wrong: r.Wrong}
	all.tests[len(all.tests)-1].addJSON(row, &result)
	return nil
}

const rcclCure = "give the file as rccl-tests wrote it, or its text output"

func (r *rcclRecord) isOfSameRun(next rcclRecord) bool {
	return r.Name == next.Name && r.Nodes == next.Nodes && r.Processes == next.Processes &&
		r.GPUsEach == next.GPUsEach && r.GPUs == next.GPUs
}

// test doubts a count of one node. The writer divides the job's processes by those of the
// communicator, which gives 1 on any number of hosts.
func (r *rcclRecord) test(gpus, line int) Test {
	const usualHost = 8 // GPUs
	t := Test{
		Line: line, Binary: keep(r.Name) + "_perf", Aggregated: 1, Variables: map[string]string{},
		Shape: nccl.Shape{Nodes: 1, Ranks: gpus}, ListedRanks: gpus, Groups: 1,
	}
	switch {
	case r.Nodes.value > 1 && r.Nodes.value <= r.Processes.value:
		t.Nodes = int(r.Nodes.value)
	case r.Processes.value > 1:
		t.HostsUntold = true
		if gpus > usualHost {
			t.Nodes = 0
		}
	}
	return t
}

// finish sees to runs under NCCL_TESTS_SPLIT, whose "nodes" are their communicators.
func (all *rcclTests) finish() []Test {
	for i := range all.tests {
		t := &all.tests[i]
		if t.Nodes < 2 {
			continue
		}
		least, most := t.ranksOfTable()
		if each := t.Ranks / t.Nodes; t.Ranks > most && least <= each && each <= most {
			t.Groups = t.Nodes
			t.Shape = nccl.Shape{Ranks: each}
			t.ListedRanks = each
			t.HostsUntold = true
		}
	}
	return all.tests
}

// readRCCLJSON reads a list of records or, from older releases, one on each line.
func readRCCLJSON(name string, r io.Reader) ([]Test, error) {
	text, err := readJSONText(name, r)
	if err != nil {
		return nil, err
	}
	var (
		all     rcclTests
		line    = 1
		counted int64
	)
	decoder := json.NewDecoder(bytes.NewReader(text))
	for {
		decoder.More() // passes over white space
		at := decoder.InputOffset()
		line += bytes.Count(text[counted:at], []byte("\n"))
		counted = at
		if len(bytes.TrimSpace(text[at:])) == 0 {
			return all.finish(), nil
		}
		if err := all.decode(decoder, text[at], line); err != nil {
			return nil, diag.At(name, line, err)
		}
	}
}

// decode takes the bracket or the record that begins with the byte first.
func (all *rcclTests) decode(decoder *json.Decoder, first byte, line int) (err error) {
	if first == '[' || first == ']' {
		all.first = nil
		_, err = decoder.Token()
	} else {
		var record rcclRecord
		if err = decoder.Decode(&record); err == nil {
			if first == ',' {
				line++ // the writer ends each line with the comma
			}
			return all.add(record, line)
		}
	}
	if err != nil {
		return diag.Problem{Cause: "the JSON is not rccl-tests', or is cut short: " + err.Error(), Cure: rcclCure}
	}
	return nil
}
