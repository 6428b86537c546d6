package measure

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/input"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/calllog"
	"github.com/nccltune/nccltune/internal/format/nccltests"
	"github.com/nccltune/nccltune/internal/format/textfile"
)

// Read adds a performance CSV, a benchmark's output, a manifest, or a folder of them.
func (set *Set) Read(path string, labels Labels) error {
	name := path
	if path == input.Stdin && set.Stdin != nil {
		name = "standard input"
	} else if info, err := os.Stat(path); err == nil && info.IsDir() {
		return set.readFolder(path, labels)
	}
	return set.readOnce(path, func(r io.Reader) error { return set.ReadStream(name, r, labels) })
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
	}
	return set.ReadLog(name, in, labels)
}

// plainName is a file's name in lower case, without .gz.
func plainName(path string) string {
	return strings.TrimSuffix(strings.ToLower(filepath.Base(path)), ".gz")
}

func extension(path string) string { return filepath.Ext(plainName(path)) }

func (set *Set) readFolder(folder string, labels Labels) error {
	if set.walker.Visited(folder) {
		set.warn(folder, 0, "skipped a folder that was already read", "")
		return nil
	}
	known := len(set.walker.Problems)
	entries, err := set.walker.List(folder)
	if err != nil {
		return err
	}
	set.Warnings = append(set.Warnings, set.walker.Problems[known:]...)
	var tables []string
	for _, entry := range entries {
		if extension(entry.Path) == ".csv" && !strings.HasPrefix(entry.Name(), ".") {
			tables = append(tables, entry.Path)
		}
	}
	if recorded := calllog.Sort(tables); len(recorded.Calls)+len(recorded.Timings) > 0 {
		return set.readRecording(folder, recorded)
	}
	if i := slices.IndexFunc(tables, func(path string) bool { return plainName(path) == ManifestName }); i >= 0 {
		return set.readOnce(tables[i], func(r io.Reader) error { return set.readManifest(tables[i], r, labels) })
	}
	if len(tables) == 0 {
		return diag.Problem{
			File:  folder,
			Cause: "the folder has no " + ManifestName + " to say what each log measures",
			Cure: "write one with the columns file,collective,algorithm,protocol,channels,nodes,ranks, " +
				"or name the logs themselves",
		}
	}
	for _, path := range tables {
		if err := set.Read(path, labels); err != nil {
			return err
		}
	}
	return nil
}
