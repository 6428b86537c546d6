package job

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/nccltune/nccltune/analyzer/internal/job/doctor"
	"github.com/nccltune/nccltune/analyzer/internal/job/launch"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/flightrec"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/rules"
)

// A dumpFolder is where a job's ranks will write their dumps.
type dumpFolder struct {
	path string
	// earlier names the dumps that are there already, and archive is the folder that they move to.
	earlier []string
	archive string
}

// PrepareWithDumps is Prepare for a job that writes Flight Recorder dumps to a
// folder, if one is named. A job that wants nothing else runs without the plugin.
func PrepareWithDumps(request launch.Request, folder string, c launch.Command) (j Job, err error) {
	if folder == "" {
		return Prepare(request, c)
	}
	j.Command = c
	dumps := launch.ResolveDumps(folder, c)
	if needsPlugin(request, c.Env) {
		if j, err = Prepare(request, c); err != nil {
			return j, err
		}
	} else {
		j.ReviewLauncher(c)
		dumps.Variables = c.WithInherited(dumps.Variables)
	}
	j.Command = dumps.Apply(j.Command)
	j.Notes = append(j.Notes, dumps.Notes...)
	j.Warnings = append(j.Warnings, dumps.Warnings...)
	if j.dumps, err = inspectDumpFolder(dumps); err != nil {
		return j, err
	}
	if n := len(j.dumps.earlier); n > 0 {
		j.Notes = append(j.Notes, diag.Count(n, "dump")+" of an earlier run will be moved to "+j.dumps.archive)
	}
	return j, nil
}

func needsPlugin(request launch.Request, env launch.Environment) bool {
	asked := cmp.Or(env.Get(launch.ConfigVariable), env.Get(launch.RecordVariable), env.Get("SU_ALGO"))
	return request != launch.Request{} || exists(rules.DefaultPath) || asked != ""
}

// inspectDumpFolder finds the files that the job's dumps would replace or stand beside.
func inspectDumpFolder(dumps launch.Dumps) (dumpFolder, error) {
	f := dumpFolder{path: dumps.Folder}
	entries, err := os.ReadDir(f.path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return f, diag.At(f.path, 0, err)
	}
	var newest time.Time
	for _, entry := range entries {
		name := entry.Name()
		rank, hasPrefix := strings.CutPrefix(name, dumps.Prefix)
		isDump := hasPrefix && rank != "" && strings.Trim(rank, "0123456789") == ""
		info, err := entry.Info()
		if err != nil || !isDump || entry.IsDir() {
			continue
		}
		f.earlier = append(f.earlier, name)
		if info.ModTime().After(newest) {
			newest = info.ModTime()
		}
	}
	// The name comes from the files, so that nodes which share the folder choose alike.
	f.archive = filepath.Join(f.path, flightrec.EarlierRunPrefix+newest.UTC().Format("20060102T150405.000Z"))
	return f, nil
}

// prepare makes the folder, which PyTorch does not, and sets earlier dumps aside: a
// rank that crashes writes none, and its old one would be taken for this run's.
func (f dumpFolder) prepare() error {
	if f.path == "" {
		return nil
	}
	if err := os.MkdirAll(f.path, 0o777); err != nil {
		return diag.At(f.path, 0, err)
	}
	if err := doctor.Writable(f.path); err != nil {
		return err
	}
	for _, name := range f.earlier {
		if err := f.setAside(name); err != nil {
			return diag.At(filepath.Join(f.path, name), 0, err)
		}
	}
	return nil
}

func (f dumpFolder) setAside(name string) error {
	if err := os.MkdirAll(f.archive, 0o777); err != nil {
		return err
	}
	target := filepath.Join(f.archive, name)
	for exists(target) {
		target += ".again"
	}
	err := os.Rename(filepath.Join(f.path, name), target)
	if errors.Is(err, fs.ErrNotExist) { // another node has moved it
		return nil
	}
	return err
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
