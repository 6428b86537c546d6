// Package rankdir finds in a folder the compile logs, the Flight Recorder dumps
// and the standard error of one run, gives each its rank, and reads them in
// parallel. It accounts for every file that it leaves out.
package rankdir

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/nccltune/nccltune/analyzer/internal/input"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/errlog"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/flightrec"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/torchtrace"
	"github.com/nccltune/nccltune/analyzer/internal/rankset"
	"github.com/nccltune/nccltune/internal/diag"
)

// A Folder is the newest run in a folder. Open reads its dumps and its standard
// error, and only chooses its compile logs, which are far larger.
type Folder struct {
	Path     string
	Dumps    []*flightrec.Dump // by ascending rank
	Logs     []*torchtrace.Log // by ascending rank, after ReadLogs
	Output   []errlog.Run      // standard error, the newest attempt first
	Lost     rankset.Set       // ranks whose dump is there and of no use
	Problems []diag.Problem

	logs   []file // by ascending rank
	texts  []file // may be standard error
	strays []string
}

type file struct {
	path     string
	size     int64
	modified time.Time
	rank     int
	when     time.Time // by its content
}

func sizeOf(files []file) (bytes int64) {
	for _, f := range files {
		bytes += f.size
	}
	return bytes
}

// expandsTooMuch refuses files that have spent their input.Allowance.
func (f *Folder) expandsTooMuch(items string, allowed, bytesEach int) error {
	return diag.Problem{
		File: f.Path,
		Cause: fmt.Sprintf("the files are past the limit of %d %s, and one more for each %d bytes on disk",
			allowed, items, bytesEach),
		Cure: "give the files of one run; if they are compressed, unpack them",
	}
}

// workers bounds the files open at once, and with them the memory.
func workers() int { return min(runtime.GOMAXPROCS(0), 12) }

// Open takes folders, and files of standard error. Where a folder has no compile
// log and no dump, it looks in the folders below, as when each host has its own. A
// Folder that is returned with an error has Problems that may explain it.
func Open(opener input.Opener, paths ...string) (*Folder, error) {
	f := &Folder{Path: paths[0]}
	var folders []string
	var named []file
	for _, path := range paths {
		info, err := os.Stat(path)
		switch {
		case path == input.Stdin:
			named = append(named, file{path: path})
		case err != nil || info.IsDir(): // listing it gives the error
			folders = append(folders, path)
		default:
			named = append(named, file{path: path, size: info.Size(), modified: info.ModTime()})
		}
	}
	unvisited, err := f.search(folders)
	if err == nil {
		err = f.readOutput(opener, named)
	}
	if err != nil {
		return f, err
	}
	isEmpty := len(f.logs)+len(f.Dumps)+len(f.Output) == 0
	if isEmpty && len(folders) == 0 {
		return f, diag.Problem{
			File: f.Path, Cause: "this is a file with no timeout and no failure of a distributed PyTorch job in it",
			Cure: "give the job's standard error, or give the folder that holds the logs or dumps of all ranks",
		}
	}
	f.noteStrays(unvisited)
	if isEmpty {
		return f, diag.Problem{
			File: f.Path,
			Cause: "no compile log and no Flight Recorder dump can be used, " +
				"and no file tells of a timeout or a failure",
			Cure: "give the job's standard error; its dumps, which a job that ends well does not write; " +
				"or the folder that TORCH_TRACE names, with its dedicated_log_torch_trace_*.log files",
		}
	}
	return f, nil
}

// search goes down until it has compile logs or dumps, and returns the folders that it did not look in.
func (f *Folder) search(folders []string) (unvisited []string, err error) {
	const deepest = 4 // torchrun's HOST/RUN/attempt_0/0
	var walker input.Walker
	for depth := 0; depth <= deepest && len(folders) > 0 && len(f.logs)+len(f.Dumps) == 0; depth++ {
		found, below, err := f.list(&walker, folders, depth == 0)
		if err == nil {
			err = f.take(found)
		}
		if err != nil {
			return nil, err
		}
		folders = below
	}
	return folders, nil
}

func (f *Folder) list(walker *input.Walker, dirs []string, areNamed bool) (found []file, below []string, err error) {
	for _, dir := range dirs {
		entries, err := walker.List(dir)
		if err != nil && areNamed {
			return nil, nil, err
		}
		if err != nil {
			f.Problems = append(f.Problems, diag.At(dir, 0, err))
		}
		for _, e := range entries {
			switch {
			case e.IsDir() && strings.HasPrefix(e.Name(), flightrec.EarlierRunPrefix):
				f.note(e.Path, "left out the dumps of an earlier run", "name this folder to read them")
			case e.IsDir():
				below = append(below, e.Path)
			case !e.Mode().IsRegular() || strings.HasPrefix(e.Name(), "._"): // macOS adds these to archives
				f.strays = append(f.strays, e.Path)
			default:
				found = append(found, file{path: e.Path, size: e.Size(), modified: e.ModTime()})
			}
		}
	}
	f.Problems = append(f.Problems, walker.Problems...)
	walker.Problems = nil
	return found, below, nil
}

func (f *Folder) take(found []file) error {
	var logs, others []file
	for _, file := range found {
		var isLog bool
		file.rank, isLog = torchtrace.ParseName(filepath.Base(file.path))
		if isLog {
			logs = append(logs, file)
		} else {
			others = append(others, file)
		}
	}
	f.chooseLogs(logs)
	return f.readDumps(others)
}

func (f *Folder) note(path, cause, cure string) {
	f.Problems = append(f.Problems, diag.Problem{File: path, Cause: cause, Cure: cure})
}

func (f *Folder) noteStrays(folders []string) {
	if len(f.strays) > 0 {
		f.note(f.Path, fmt.Sprintf("skipped %s, neither compile log nor dump nor the output of a failed job: %s",
			diag.Count(len(f.strays), "file"), f.names(f.strays)), "")
	}
	if len(folders) > 0 {
		f.note(f.Path, fmt.Sprintf("did not look in %s: %s", diag.Count(len(folders), "folder"), f.names(folders)), "")
	}
}

func (f *Folder) names(paths []string) string {
	const most = 6
	var names []string
	for _, path := range slices.Sorted(slices.Values(paths)) {
		if relative, err := filepath.Rel(f.Path, path); err == nil && filepath.IsLocal(relative) && relative != "." {
			path = relative
		}
		names = append(names, path)
	}
	return diag.Some(names, most)
}

// LogRanks are those that have a log.
func (f *Folder) LogRanks() (ranks rankset.Set) {
	for _, log := range f.logs {
		ranks = append(ranks, log.rank)
	}
	return ranks
}
