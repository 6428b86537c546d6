package measure

import (
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/input"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/calllog"
	"github.com/nccltune/nccltune/internal/format/csvfile"
)

// An item is a file to read, or a folder that is a recording.
type item struct {
	path      string
	recording *calllog.Files
	// isLoose is true of a file in a folder that has no manifest. It may be anything.
	isLoose bool
	// isBesideManifest is true of a file that was named along with the manifest of its folder, as by sweep/*.
	isBesideManifest bool
}

// manifestsFirst lets a manifest speak for the logs of its folder, even if they were named before it.
func manifestsFirst(items []item) (ordered []item) {
	manifests := map[string]item{} // by folder
	for _, i := range items {
		if plainName(i.path) == ManifestName {
			manifests[filepath.Dir(i.path)] = i
		}
	}
	isPlaced := map[string]bool{}
	for _, i := range items {
		manifest, found := manifests[filepath.Dir(i.path)]
		if found && !isPlaced[manifest.path] {
			isPlaced[manifest.path] = true
			ordered = append(ordered, manifest)
		}
		i.isBesideManifest = found
		ordered = append(ordered, i) // a manifest's second turn is passed over, like that of a log which it lists
	}
	return ordered
}

// list says what to read of a folder: its recording, its manifest or its tables.
// If it has none of these, it is its logs and whatever its subfolders hold.
func (set *Set) list(folder string) ([]item, error) {
	if set.walker.Visited(folder) {
		set.warn(folder, 0, "skipped a folder that was already read", "")
		return nil, nil
	}
	known := len(set.walker.Problems)
	entries, err := set.walker.List(folder)
	if err != nil {
		return nil, err
	}
	set.Warnings = append(set.Warnings, set.walker.Problems[known:]...)
	entries = slices.DeleteFunc(entries, func(f input.File) bool { return strings.HasPrefix(f.Name(), ".") })
	var tables []string
	for _, entry := range entries {
		if extension(entry.Path) == ".csv" && !entry.IsDir() {
			tables = append(tables, entry.Path)
		}
	}
	if recorded := calllog.Sort(tables); len(recorded.Calls)+len(recorded.Timings) > 0 {
		return []item{{path: folder, recording: &recorded}}, nil
	}
	if i := slices.IndexFunc(tables, func(path string) bool { return plainName(path) == ManifestName }); i >= 0 {
		return []item{{path: tables[i]}}, nil
	}
	if !slices.ContainsFunc(tables, isOurTable) {
		return set.listLoose(entries)
	}
	var items []item
	for _, path := range tables {
		items = append(items, item{path: path})
	}
	return items, nil
}

// isOurTable tells a performance CSV or a manifest from the summaries that sweep scripts leave.
func isOurTable(path string) bool {
	hasHeader := func(columns []csvfile.Column) bool {
		file, err := input.Open(path)
		if err != nil {
			return true // reading it will say why
		}
		defer file.Close()
		_, err = csvfile.NewReader(path, file, csvfile.Layout{Columns: columns})
		return err == nil
	}
	return hasHeader(csvColumns) || hasHeader(manifestColumns)
}

// notLogs are the extensions of scripts, notes and settings, which may quote a benchmark's output.
var notLogs = strings.Fields(".sh .bash .sbatch .slurm .pbs .py .ipynb .md .rst .html .conf .toml .yaml .yml")

func (set *Set) listLoose(entries []input.File) (items []item, err error) {
	for _, entry := range entries {
		switch {
		case entry.IsDir():
			below, err := set.list(entry.Path)
			if err != nil {
				return nil, err
			}
			items = append(items, below...)
		case entry.Mode().IsRegular() && !slices.Contains(notLogs, extension(entry.Path)):
			items = append(items, item{path: entry.Path, isLoose: true})
		}
	}
	return items, nil
}

// readLoose reads a file that nobody has said is a log, so that it is no error if it is not one.
func (set *Set) readLoose(path string, r io.Reader, labels Labels) error {
	if set.skipTwin(path) {
		return nil
	}
	tests, skipped, err := set.readTests(path, r)
	switch {
	case isPastLimit(err):
		return err
	case err != nil:
		p := diag.At(path, 0, err)
		p.Cause = "skipped the file: " + p.Cause
		set.Warnings = append(set.Warnings, p)
	case len(tests) == 0:
		set.sweep.noLogs = append(set.sweep.noLogs, path)
	default:
		set.Warnings = append(set.Warnings, skipped...)
		return set.addTests(path, tests, labels)
	}
	return nil
}

// skipTwin passes over the other form of a run that was saved both as text and by -J or -Z.
// The two differ in their digits, so they would pass for repeats with no noise.
func (set *Set) skipTwin(path string) bool {
	isResults := func(path string) bool { return extension(path) == ".json" || extension(path) == ".csv" }
	twin, found := set.sweep.byStem[stem(path)]
	if !found || !isResults(path) && !isResults(twin) {
		return false
	}
	set.warn(path, 0, "skipped a file that is taken for the same run as "+twin, "rename it if it is of another")
	return true
}

func stem(path string) string {
	return filepath.Join(filepath.Dir(path), strings.TrimSuffix(plainName(path), extension(path)))
}
