package view

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
)

// The files of a report.
const (
	indexFile          = "index.html"
	findingsFile       = "findings.json"
	schedulesFile      = "collective_schedules.json"
	estimatesFile      = "runtime_estimations.json"
	eventsFile         = "chromium_events.json"
	estimatedTraceFile = "chromium_trace_with_runtime.json"
	parityFile         = "collectives_parity.json"

	// markerFile tells this command's folders from tlparse's, which look alike.
	markerFile    = ".nccltune-ranks"
	stagingPrefix = markerFile + "-"
)

var (
	topFiles = []string{
		markerFile, indexFile, findingsFile, schedulesFile, estimatesFile, eventsFile, estimatedTraceFile,
	}
	rankFiles   = []string{indexFile, parityFile}
	rankPattern = regexp.MustCompile(`^rank_\d+$`)
)

// A Folder is a report being written. Files gather in a hidden folder inside
// it, so that an earlier report stays whole until the new one is.
type Folder struct {
	path, staging string
	created       bool
	events        list
}

// Create prepares path, which must be new or empty or, with overwrite, hold a
// report of this command and nothing else. The caller must call Close.
func Create(path string, overwrite bool) (*Folder, error) {
	entries, err := os.ReadDir(path)
	f := &Folder{path: path, created: errors.Is(err, fs.ErrNotExist)}
	if err != nil && !f.created {
		problem := diag.At(path, 0, err)
		problem.Cure = "give -o a folder that you can write"
		return nil, problem
	}
	entries = slices.DeleteFunc(entries, isLitter)
	ours := slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == markerFile })
	switch foreign := firstForeign(path, entries); {
	case len(entries) == 0:
	case !ours:
		return nil, diag.Problem{
			File:  path,
			Cause: "the folder is not empty and `nccltune ranks` did not write it, so even --overwrite leaves it alone",
			Cure:  "give -o another folder",
		}
	case !overwrite:
		return nil, diag.Problem{
			File:  path,
			Cause: "the folder holds an earlier report",
			Cure:  "add --overwrite to replace it, or give -o another folder",
		}
	case foreign != "":
		return nil, diag.Problem{
			File:  foreign,
			Cause: "this is no part of the report that --overwrite would replace",
			Cure:  "move it away, or give -o another folder",
		}
	}
	if err = os.MkdirAll(path, 0o777); err == nil {
		f.staging, err = os.MkdirTemp(path, stagingPrefix)
	}
	if err != nil {
		return nil, diag.At(path, 0, err)
	}
	f.events.path = filepath.Join(f.staging, eventsFile)
	return f, nil
}

// isLitter is true of what an interrupted run or a file browser leaves.
func isLitter(e fs.DirEntry) bool {
	return strings.HasPrefix(e.Name(), stagingPrefix) || e.Name() == ".DS_Store"
}

func firstForeign(dir string, entries []fs.DirEntry) string {
	for _, e := range entries {
		path := filepath.Join(dir, e.Name())
		if e.Type().IsRegular() && slices.Contains(topFiles, e.Name()) {
			continue
		}
		if !e.IsDir() || !rankPattern.MatchString(e.Name()) {
			return path
		}
		inside, err := os.ReadDir(path)
		if err != nil {
			return path
		}
		for _, e := range slices.DeleteFunc(inside, isLitter) {
			if !e.Type().IsRegular() || !slices.Contains(rankFiles, e.Name()) {
				return filepath.Join(path, e.Name())
			}
		}
	}
	return ""
}

// Events takes the trace events of all ranks, each after a comma.
func (f *Folder) Events() io.Writer { return outputWriter{f} }

type outputWriter struct{ *Folder }

func (w outputWriter) Write(p []byte) (int, error) {
	n, err := w.events.Write(p)
	if err != nil {
		return n, diag.At(w.path, 0, err)
	}
	return n, nil
}

// Scratch is a folder for temporary files, on the report's disk.
func (f *Folder) Scratch() string { return f.staging }

// Index is the path of the first page.
func (f *Folder) Index() string { return filepath.Join(f.path, indexFile) }

// publish puts the new files in place of the old.
func (f *Folder) publish() error {
	old, err := os.ReadDir(f.path)
	if err != nil {
		return err
	}
	for _, e := range old {
		name := e.Name()
		stale := name != markerFile && slices.Contains(topFiles, name) ||
			rankPattern.MatchString(name) || strings.HasPrefix(name, stagingPrefix)
		if stale && name != filepath.Base(f.staging) {
			if err := os.RemoveAll(filepath.Join(f.path, name)); err != nil {
				return err
			}
		}
	}
	staged, err := os.ReadDir(f.staging) // sorted, so the marker goes first
	for _, e := range staged {
		if err := os.Rename(filepath.Join(f.staging, e.Name()), filepath.Join(f.path, e.Name())); err != nil {
			return err
		}
	}
	return err
}

// Close removes whatever was not published.
func (f *Folder) Close() {
	_, _ = f.events.close() // it has been closed already, or is of no use
	_ = os.RemoveAll(f.staging)
	if f.created {
		_ = os.Remove(f.path) // succeeds only if it is empty
	}
}
