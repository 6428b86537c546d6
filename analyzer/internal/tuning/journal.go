package tuning

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/nccltune/nccltune/internal/diag"
)

const (
	journalVersion = 1
	// maxEntry is the longest line of a journal.
	maxEntry = 64 << 20
)

// A journal has a line of JSON for each finished launch. The loop is a function
// of the plan and the outcomes, so it resumes by running again from the start
// and finding here each launch that it asks for. Entries are found by what was
// launched, not by their place, so they also serve a changed budget or release.
type journal struct {
	file    *os.File
	entries map[string]outcome
	// folders counts the launches that have ever had one.
	folders int
	// rescoped says that the plan asks for other things than it did.
	rescoped bool
}

// An entry is a heading, an outcome, or with neither the withdrawal of one.
type entry struct {
	Version int      `json:"version,omitempty"`
	Plan    string   `json:"plan,omitempty"`
	Scope   string   `json:"scope,omitempty"`
	Key     string   `json:"key,omitempty"`
	Outcome *outcome `json:"outcome,omitempty"`
}

func openJournal(path string, heading entry, restart bool) (_ *journal, err error) {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return nil, diag.At(path, 0, err)
	}
	defer func() {
		if err != nil {
			_ = f.Close()
			err = diag.At(path, 0, err)
		}
	}()
	// Some cluster file systems have no locks; only a held one counts.
	if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, diag.Problem{Cause: "another tuning is using this folder", Cure: "wait for it, or name another with --dir"}
	}
	j := &journal{file: f, entries: map[string]outcome{}}
	var (
		whole int64
		scope string
	)
	if !restart {
		if whole, scope, err = j.load(f, heading); err != nil {
			return nil, err
		}
	}
	if err := f.Truncate(whole); err != nil { // a line that a kill cut short
		return nil, err
	}
	if j.rescoped = len(j.entries) > 0 && scope != heading.Scope; scope != heading.Scope {
		return j, j.append(heading)
	}
	return j, nil
}

// load returns the length of the whole lines, and the last scope among them.
func (j *journal) load(r io.Reader, want entry) (whole int64, scope string, err error) {
	const cure = "use --restart to discard it, or name another folder with --dir"
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxEntry)
	lines.Split(func(data []byte, _ bool) (int, []byte, error) {
		advance, line, err := bufio.ScanLines(data, false)
		whole += int64(advance)
		return advance, line, err
	})
	heading := want
	for number := 1; lines.Scan(); number++ {
		var e entry
		if err := json.Unmarshal(lines.Bytes(), &e); err != nil || number == 1 && e.Version == 0 {
			return 0, "", diag.Problem{Line: number, Cause: "the journal is damaged", Cure: "delete this line, or " + cure}
		}
		switch {
		case e.Version > journalVersion:
			return 0, "", diag.Problem{Line: number, Cause: fmt.Sprintf("the journal is of version %d", e.Version), Cure: "upgrade nccltune"}
		case e.Version > 0:
			heading, scope = e, e.Scope
		case e.Outcome != nil:
			j.entries[e.Key], j.folders = *e.Outcome, max(j.folders, e.Outcome.Number)
		default:
			delete(j.entries, e.Key)
		}
	}
	if heading.Plan != want.Plan && len(j.entries) > 0 {
		return 0, "", diag.Problem{Cause: "the plan has changed since these launches were measured: its launcher, benchmark, datatype, graphs, split or NCCL_ variables differ", Cure: cure}
	} else if heading.Plan != want.Plan {
		return 0, "", nil
	}
	return whole, scope, lines.Err()
}

func (j *journal) append(e entry) error {
	line, err := json.Marshal(e)
	if err == nil {
		_, err = j.file.Write(append(line, '\n'))
	}
	if err == nil {
		err = j.file.Sync()
	}
	if err != nil {
		return diag.At(j.file.Name(), 0, err)
	}
	return nil
}
