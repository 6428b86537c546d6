package measure

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/input"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/logname"
	"github.com/nccltune/nccltune/internal/format/nccltests"
	"github.com/nccltune/nccltune/internal/format/textfile"
)

// Read adds a performance CSV, a benchmark's output, a manifest, or a folder of them.
func (set *Set) Read(path string, labels Labels) error { return set.ReadAll([]string{path}, labels) }

// ReadAll is Read for several paths. The logs among them that no manifest lists are taken for one sweep.
func (set *Set) ReadAll(paths []string, labels Labels) error {
	items, err := set.listAll(paths)
	if err != nil {
		return err
	}
	return set.readItems(items, labels)
}

// ReadFound is ReadAll for the logs that a caller has found in a folder.
func (set *Set) ReadFound(paths []string, labels Labels) error {
	items := make([]item, len(paths))
	for i, path := range paths {
		items[i] = item{path: path, isLoose: true}
	}
	return set.readItems(items, labels)
}

func (set *Set) readItems(items []item, labels Labels) error {
	if err := set.countTogether(items); err != nil {
		return err
	}
	found := make([]string, len(items))
	set.named = map[string]bool{}
	for i, item := range items {
		found[i] = item.path
		set.named[filepath.Clean(item.path)] = true
	}
	for i, name := range logname.Read(found) {
		labels.naming = &naming{name, items[i].isLoose}
		if err := set.readItem(items[i], labels); err != nil {
			return err
		}
	}
	if others := set.sweep.noLogs; len(others) > 0 {
		const most = 3
		set.warn("", 0, fmt.Sprintf("skipped %s with no benchmark output, and no performance table: %s",
			diag.Count(len(others), "file"), diag.Some(others, most)), "")
	}
	return set.separateVariants()
}

func (set *Set) listAll(paths []string) (all []item, err error) {
	for _, path := range paths {
		items := []item{{path: path}}
		if info, statErr := os.Stat(path); statErr == nil && info.IsDir() && !set.isStdin(path) {
			items, err = set.list(path)
		}
		if err != nil {
			return nil, err
		}
		all = append(all, items...)
	}
	return manifestsFirst(all), nil
}

func (set *Set) isStdin(path string) bool { return path == input.Stdin && set.Stdin != nil }

func (set *Set) readItem(i item, labels Labels) error {
	if i.recording != nil {
		return set.readRecording(i.path, *i.recording)
	}
	if i.isBesideManifest && set.walker.Visited(i.path) {
		return nil
	}
	return set.readOnce(i.path, func(r io.Reader) error {
		switch {
		case i.isLoose:
			return set.readLoose(i.path, r, labels)
		case set.isStdin(i.path):
			return set.ReadStream("standard input", r, labels)
		case plainName(i.path) == ManifestName:
			return set.readManifest(i.path, r, labels)
		}
		return set.ReadStream(i.path, r, labels)
	})
}

// readOnce keeps a file named twice from passing for a repeat.
func (set *Set) readOnce(path string, read func(io.Reader) error) error {
	if !set.walker.FirstVisit(path) {
		set.warn(path, 0, "skipped a file that was already read", "")
		return nil
	}
	file, err := input.Opener{Stdin: set.Stdin}.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	set.Files = append(set.Files, path)
	return read(file)
}

var (
	benchmarkOutput = regexp.MustCompile(`# +(nThread|Rank|nccl-tests version|Collective test|Avg bus)` +
		`|NCCL INFO|^\s*\{\s*"`)
	performanceHead = regexp.MustCompile(`(?im)^.*(collective|size.?bytes|latency|bandwidth).*[,;\t|]` +
		`.*(algo|proto|size|rank)|(algo|proto|rank).*[,;\t|].*collective`)
	manifestHead = regexp.MustCompile(`(?im)(^|[,;\t|])[ "]*(file|file.?name|path|log)[ "]*([,;\t|]|\r?$)`)
	settingHead  = regexp.MustCompile(`(?i)algo.*[,;\t|].*proto|proto.*[,;\t|].*algo`)
	metricHead   = regexp.MustCompile(
		`(?i)(latency|bandwidth|cost.?metric).*algo|algo.*(latency|bandwidth|cost.?metric)`)
)

// ReadStream is Read for content that messages call name. It goes by content.
// The logs that a manifest lists are looked for beside name.
func (set *Set) ReadStream(name string, r io.Reader, labels Labels) error {
	in := textfile.Decode(r)
	head, _ := in.Peek(16 << 10) // an error comes again when the file is read
	hasTableHead := performanceHead.Match(head) || manifestHead.Match(head) && settingHead.Match(head)
	isBenchmark := benchmarkOutput.Match(head) || nccltests.IsRCCLResults(head)
	isTable := !isBenchmark && (hasTableHead || extension(name) == ".csv")
	switch {
	case bytes.HasPrefix(head, []byte("PK\x03\x04")):
		return diag.Problem{File: name, Cause: "this is a workbook or an archive", Cure: "save the table as CSV"}
	case bytes.HasPrefix(head, []byte("time,format,host,")):
		return diag.Problem{File: name, Cause: "this is one file of a recording", Cure: "name its folder"}
	case isTable && manifestHead.Match(head) && !metricHead.Match(head):
		return set.readManifest(name, in, labels)
	case isTable:
		return set.readCSV(name, in)
	case labels.naming != nil && set.skipTwin(name):
		return nil
	}
	return set.ReadLog(name, in, labels)
}

// plainName is a file's name in lower case, without .gz.
func plainName(path string) string {
	return strings.TrimSuffix(strings.ToLower(filepath.Base(path)), ".gz")
}

func extension(path string) string { return filepath.Ext(plainName(path)) }
