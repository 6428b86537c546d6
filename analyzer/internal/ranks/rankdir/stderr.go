package rankdir

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/nccltune/nccltune/analyzer/internal/input"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/errlog"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/textfile"
)

// notOutput has the endings of files that may quote a job's output, or be large, without being it.
var notOutput = strings.Fields(".py .ipynb .sh .cpp .cu .h .go .md .rst .html .json .jsonl .csv .yaml .yml .toml")

// The allowance of all the files. It leaves room for one that is read up to its own limit.
const (
	eventsAllowed = errlog.MaxEvents + 100_000
	bytesPerEvent = 32
)

var errNotText = errors.New("not text")

// readOutput reads standard error from the files that are nothing else, and from those named.
func (f *Folder) readOutput(opener input.Opener, named []file) error {
	files := slices.Concat(named, f.texts)
	logs := make([]*errlog.Log, len(files))
	errs := make([]error, len(files))
	events := input.NewAllowance(eventsAllowed, sizeOf(files), bytesPerEvent)
	var group errgroup.Group
	group.SetLimit(workers())
	for i, candidate := range files {
		isNamed := i < len(named)
		ending := filepath.Ext(strings.TrimSuffix(candidate.path, ".gz"))
		if !isNamed && slices.Contains(notOutput, ending) {
			continue
		}
		group.Go(func() error {
			logs[i], errs[i] = readOutputFile(opener, candidate.path, isNamed, events)
			return nil
		})
	}
	_ = group.Wait() // each file has an error of its own
	if !events.Spend(0) {
		return f.expandsTooMuch("errors and timeouts", eventsAllowed, bytesPerEvent)
	}

	modified := map[*errlog.Log]file{}
	for i, log := range logs {
		switch {
		case errs[i] != nil && i < len(named) && (log == nil || !log.IsEvidence()):
			return errs[i]
		case errs[i] != nil && log != nil && log.IsEvidence():
			problem := diag.At(files[i].path, 0, errs[i])
			problem.Cause += ", so the rest of the file is left out"
			f.Problems = append(f.Problems, problem)
		case errs[i] != nil || log == nil:
			f.strays = append(f.strays, files[i].path)
			continue
		}
		modified[log] = files[i]
	}
	logs = slices.DeleteFunc(logs, func(log *errlog.Log) bool { return modified[log].path == "" })
	slices.SortStableFunc(logs, func(a, b *errlog.Log) int {
		return cmp.Or(modified[a].modified.Compare(modified[b].modified), cmp.Compare(a.File, b.File))
	})
	runs, unused := errlog.Runs(logs)
	f.Output = runs
	f.strays = append(f.strays, unused...)
	return nil
}

func readOutputFile(opener input.Opener, path string, isNamed bool, events *input.Allowance) (*errlog.Log, error) {
	in, err := opener.Open(path)
	if err != nil {
		return nil, err
	}
	defer in.Close()
	text := textfile.Decode(in)
	if !isNamed && !resemblesText(text) {
		return nil, errNotText
	}
	if path == input.Stdin {
		path = "standard input"
	}
	return errlog.Read(path, text, events)
}

// resemblesText keeps a checkpoint beside the logs from being read to its end.
func resemblesText(in *bufio.Reader) bool {
	const headSize = 512
	head, _ := in.Peek(headSize) // a shorter file is judged whole
	return !bytes.Contains(head, []byte{0})
}
