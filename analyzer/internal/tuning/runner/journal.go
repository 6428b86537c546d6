package runner

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/rules"
	"github.com/nccltune/nccltune/internal/version"
)

const journalVersion = 1

const startAfresh = "use --restart to discard it, or name another folder with --dir"

// JournalPath is where a folder's journal is.
func JournalPath(dir string) string { return filepath.Join(dir, "journal.jsonl") }

// The results that a tuning leaves beside its journal.
const (
	RulesName        = "rules.toml"
	MeasurementsName = "measurements.csv"
)

// LaunchFolder is for the files of one launch.
func LaunchFolder(dir, name string) Folder { return Folder(filepath.Join(dir, "launches", name)) }

// A Journal keeps a line of JSON for each finished trial, and answers from it. A
// search is a function of its plan and the outcomes, so it resumes by running
// again from the start. Entries are found by what was launched, not by their
// place, so they also serve a changed budget or release.
type Journal struct {
	Runner
	// Resumed counts the trials that were answered from the file.
	Resumed int
	// Rescoped says that the file has outcomes for another scope.
	Rescoped bool
	// HasFormerSetup says that its outcomes were measured under the identity's FormerSetup, which goes on.
	HasFormerSetup bool
	// LastResumed has, for each shape, the last good run of a benchmark that was answered from the file.
	LastResumed map[Hosts]Outcome
	// OtherNodes is where some outcome in the file was measured, if not on the identity's nodes.
	OtherNodes string
	// Origins are those of the outcomes that the file had when it was opened.
	Origins Origins

	dir        string
	identity   Identity
	file       *os.File
	outcomes   map[string]Outcome
	asked      map[string]int // how often each trial has been run
	lastNumber int
	lastFailed string // the key of the previous trial, if it failed
}

// An entry is a heading, an outcome, or with neither the withdrawal of one.
type entry struct {
	Version  int               `json:"version,omitempty"`
	Release  string            `json:"release,omitempty"` // 0.1.0 wrote none
	Setup    string            `json:"plan,omitempty"`
	Scope    string            `json:"scope,omitempty"`
	Settings map[string]string `json:"settings,omitzero"`
	Key      string            `json:"key,omitempty"`
	Nodes    string            `json:"nodes,omitempty"`
	Outcome  *Outcome          `json:"outcome,omitempty"`
}

// OpenJournal locks the journal of a folder, and reads it unless restart discards it.
func OpenJournal(dir string, identity Identity, restart bool) (*Journal, error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, diag.At(dir, 0, err)
	}
	path := JournalPath(dir)
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return nil, diag.At(path, 0, err)
	}
	j := &Journal{dir: dir, identity: identity, file: file, outcomes: map[string]Outcome{}, asked: map[string]int{}}
	j.LastResumed = map[Hosts]Outcome{}
	if err := j.open(restart); err != nil {
		return nil, errors.Join(diag.At(path, 0, err), file.Close())
	}
	return j, nil
}

func (j *Journal) open(restart bool) error {
	// Some cluster file systems have no locks; only a held one counts.
	err := syscall.Flock(int(j.file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		const cure = "wait for it, or name another with --dir"
		return diag.Problem{Cause: "another tuning is using this folder", Cure: cure}
	}
	var kept int64
	var heading entry
	if !restart {
		kept, heading, err = j.load(j.file)
		if err != nil {
			return err
		}
	}
	if err := j.file.Truncate(kept); err != nil {
		return err
	}
	hasScope := kept > 0 && heading.Scope == j.identity.Scope
	if hasScope && heading.Settings != nil {
		return nil
	}
	j.Rescoped = !hasScope && !j.IsEmpty()
	return j.append(entry{
		Version: journalVersion, Release: version.Number,
		Setup: j.identity.Setup, Scope: j.identity.Scope, Settings: j.identity.Settings,
	})
}

// load returns how many bytes to keep, which leaves out a line that a kill cut
// short, and the last heading among them.
func (j *Journal) load(r io.Reader) (kept int64, heading entry, err error) {
	const longestLine = 64 << 20
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, longestLine)
	lines.Split(func(data []byte, _ bool) (int, []byte, error) {
		advance, line, err := bufio.ScanLines(data, false)
		kept += int64(advance)
		return advance, line, err
	})
	var namesNoRelease bool
	for number := 1; lines.Scan(); number++ {
		var e entry
		switch err := json.Unmarshal(lines.Bytes(), &e); {
		case err != nil || number == 1 && e.Version == 0:
			const cause = "the journal is damaged"
			return 0, heading, diag.Problem{Line: number, Cause: cause, Cure: "delete this line, or " + startAfresh}
		case e.Version > journalVersion:
			cause := fmt.Sprintf("the journal is of version %d", e.Version)
			return 0, heading, diag.Problem{Line: number, Cause: cause, Cure: "upgrade nccltune"}
		case e.Version > 0:
			heading = e
			namesNoRelease = namesNoRelease || e.Release == ""
		case e.Outcome != nil:
			e.Outcome.typeOldFailure()
			j.outcomes[e.Key] = *e.Outcome
			j.Origins.add(e.Outcome.Origin)
			j.lastNumber = max(j.lastNumber, e.Outcome.Number)
			if e.Nodes != "" && j.identity.Nodes != "" && e.Nodes != j.identity.Nodes {
				j.OtherNodes = e.Nodes
			}
		default:
			delete(j.outcomes, e.Key)
		}
	}
	isFormer := j.identity.FormerSetup != "" && heading.Setup == j.identity.FormerSetup
	if isFormer && namesNoRelease && !j.IsEmpty() {
		j.identity.Setup = heading.Setup
		j.HasFormerSetup = true
	}
	change := j.identity.changeSince(heading)
	if change == "" || lines.Err() != nil {
		return kept, heading, lines.Err()
	}
	if j.IsEmpty() {
		return 0, heading, nil
	}
	cause := "the plan has changed since these launches were measured: " + change
	return 0, heading, diag.Problem{Cause: cause, Cure: startAfresh}
}

// typeOldFailure is for the entries of release 0.1.0, which have only a reason.
func (o *Outcome) typeOldFailure() {
	switch {
	case o.Reason == "" || o.Failed():
	case o.WrongWithin(rules.All):
		o.Failure = WrongResults
	case strings.HasPrefix(o.Reason, "was still running"):
		o.Failure = Hung
	case strings.HasPrefix(o.Reason, "printed"):
		o.Failure = NoResults
	default:
		o.Failure = Crashed
	}
}

// key tells the repeats of a trial apart by their order.
func (j *Journal) key(t Trial) string {
	key := j.identity.key(t)
	j.asked[key]++
	return fmt.Sprint(key, " ", j.asked[key])
}

// Run keeps out of the file what shows a broken cluster, and withdraws a failure
// just before it, so that both are launched again once the cluster is mended.
func (j *Journal) Run(ctx context.Context, trial Trial) (Outcome, error) {
	key := j.key(trial)
	outcome, found := j.outcomes[key]
	var err error
	if found {
		j.Resumed++
	} else {
		j.lastNumber++
		trial.Folder = j.folder(j.lastNumber)
		outcome, err = j.Runner.Run(ctx, trial)
		outcome.Number = j.lastNumber
		if err == nil {
			err = j.checkOrigin(outcome)
		}
	}
	outcome.Folder = j.folder(outcome.Number)
	if found && !trial.Job && (len(outcome.HostNames) > 0 || !outcome.Failed()) {
		j.LastResumed[trial.Hosts] = outcome
	}
	broken := err != nil && ctx.Err() == nil || err == nil && trial.ShowsBrokenCluster(outcome)
	if broken && j.lastFailed != "" {
		err = errors.Join(err, j.append(entry{Key: j.lastFailed}))
	}
	j.lastFailed = ""
	if err != nil || broken {
		return outcome, err
	}
	if outcome.Failed() {
		j.lastFailed = key
	}
	if found {
		return outcome, nil
	}
	return outcome, j.append(entry{Key: key, Nodes: j.identity.Nodes, Outcome: &outcome})
}

// checkOrigin keeps one tuning from mixing the times of two GPU models or NCCL releases.
func (j *Journal) checkOrigin(fresh Outcome) error {
	change := j.Origins.ChangeTo(fresh.Origin)
	if change == "" {
		return nil
	}
	cause := "the cluster has changed since these launches were measured: " + change
	return diag.Problem{File: JournalPath(j.dir), Cause: cause, Cure: startAfresh}
}

func (j *Journal) folder(number int) Folder { return LaunchFolder(j.dir, fmt.Sprintf("%04d", number)) }

func (j *Journal) append(e entry) error {
	err := json.NewEncoder(j.file).Encode(e)
	if err == nil {
		err = j.file.Sync()
	}
	if err != nil {
		return diag.At(j.file.Name(), 0, err)
	}
	return nil
}

// IsEmpty reports whether the file had no outcome when it was opened.
func (j *Journal) IsEmpty() bool { return len(j.outcomes) == 0 }

// Seconds is how long the launches took that the file had when it was opened.
func (j *Journal) Seconds() (seconds float64) {
	for _, key := range slices.Sorted(maps.Keys(j.outcomes)) {
		seconds += j.outcomes[key].Seconds
	}
	return seconds
}

// Discard empties the file.
func (j *Journal) Discard() error { return j.file.Truncate(0) }

// Close unlocks the file. Closing alone would not, while a child that is being started still shares it.
func (j *Journal) Close() error {
	_ = syscall.Flock(int(j.file.Fd()), syscall.LOCK_UN) // fails where there are no locks
	return j.file.Close()
}
