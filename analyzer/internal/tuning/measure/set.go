package measure

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/files"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/calllog"
	"github.com/nccltune/nccltune/internal/format/textfile"
)

// MaxSamples is the most that one command reads.
const MaxSamples = 2_000_000

var errTooMany = diag.Problem{Cause: fmt.Sprintf("there are more than the limit of %d measurements", MaxSamples), Cure: "give one cluster shape at a time"}

// A Set is the samples of some inputs. Its zero value is empty.
type Set struct {
	Samples  []Sample
	Warnings []diag.Problem

	inputs  []input
	runs    map[string]bool
	visited map[string]bool
}

// An input is a file, and how many of its samples have each metric.
type input struct {
	name    string
	samples int
	have    [numMetrics]int
}

// Read adds a performance CSV, a benchmark's output, a manifest, or a folder of them.
func (set *Set) Read(path string, labels Labels) error {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return set.readFolder(path, labels)
	}
	if !set.firstVisit(path) {
		return nil
	}
	f, err := files.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	return set.ReadStream(path, f, labels)
}

var (
	benchmarkOutput = regexp.MustCompile(`# +(nThread|Rank|nccl-tests version|Collective test|Avg bus)|NCCL INFO|^\s*\{\s*"`)
	performanceHead = regexp.MustCompile(`(?im)^.*(collective|size.?bytes|latency|bandwidth).*[,;\t|].*(algo|proto|size|rank)|(algo|proto|rank).*[,;\t|].*collective`)
	manifestHead    = regexp.MustCompile(`(?im)(^|[,;\t|])[ "]*(file|file.?name|path|log)[ "]*([,;\t|]|\r?$)`)
	metricHead      = regexp.MustCompile(`(?i)(latency|bandwidth|cost.?metric).*algo|algo.*(latency|bandwidth|cost.?metric)`)
)

// ReadStream is Read for content that messages call name. It goes by content.
func (set *Set) ReadStream(name string, r io.Reader, labels Labels) error {
	in := textfile.Decode(r)
	head, _ := in.Peek(16 << 10)
	isTable := !benchmarkOutput.Match(head) && (performanceHead.Match(head) || strings.HasSuffix(strings.ToLower(strings.TrimSuffix(name, ".gz")), ".csv"))
	switch {
	case bytes.HasPrefix(head, []byte("PK\x03\x04")):
		return diag.Problem{File: name, Cause: "this is a workbook or an archive", Cure: "save the table as CSV"}
	case bytes.HasPrefix(head, []byte("time,format,host,")):
		return diag.Problem{File: name, Cause: "this is one file of a recording", Cure: "name its folder"}
	case isTable && manifestHead.Match(head) && !metricHead.Match(head):
		return set.readManifest(name, labels)
	case isTable:
		return set.readCSV(name, in)
	}
	return set.ReadLog(name, in, labels)
}

func (set *Set) readFolder(dir string, labels Labels) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return diag.At(dir, 0, err)
	}
	if found, err := calllog.Find(dir); err == nil && len(found.Timings)+len(found.Calls) > 0 {
		return set.readRecording(dir)
	}
	var tables []string
	for _, e := range entries {
		name := strings.TrimSuffix(strings.ToLower(e.Name()), ".gz")
		if name == ManifestName {
			return set.readManifest(filepath.Join(dir, e.Name()), labels)
		}
		if strings.HasSuffix(name, ".csv") && !strings.HasPrefix(name, ".") {
			tables = append(tables, filepath.Join(dir, e.Name()))
		}
	}
	if len(tables) == 0 {
		return diag.Problem{File: dir, Cause: "the folder has no " + ManifestName + " to say what each log measures",
			Cure: "write one with the columns file,collective,algorithm,protocol,channels,nodes,ranks, or name the logs themselves"}
	}
	for _, path := range tables {
		if err := set.Read(path, labels); err != nil {
			return err
		}
	}
	return nil
}

func identity(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	path, _ = filepath.Abs(path)
	return path
}

// firstVisit keeps a file named twice from passing for a repeat.
func (set *Set) firstVisit(path string) bool {
	if set.visited == nil {
		set.visited = map[string]bool{}
	}
	id := identity(path)
	if set.visited[id] {
		set.warn(path, 0, "skipped a file that was already read", "")
		return false
	}
	set.visited[id] = true
	return true
}

// add keeps the runs of different files apart, whatever they are called.
func (set *Set) add(name string, samples []Sample) error {
	if len(samples) == 0 {
		return diag.Problem{File: name, Cause: "the table has no measurements", Cure: "add a row for each setting and size"}
	}
	if set.runs == nil {
		set.runs = map[string]bool{}
	}
	in := input{name: name, samples: len(samples)}
	clash := slices.ContainsFunc(samples, func(s Sample) bool { return set.runs[s.Run] })
	for i := range samples {
		if clash {
			samples[i].Run = name + "#" + samples[i].Run
		}
		set.runs[samples[i].Run] = true
		for m, v := range samples[i].Values {
			if v > 0 {
				in.have[m]++
			}
		}
	}
	set.inputs, set.Samples = append(set.inputs, in), append(set.Samples, samples...)
	return nil
}

// Metric is the one asked for, or else the first that every input has. It
// warns of the samples that lack it.
func (set *Set) Metric(asked *Metric) (Metric, error) {
	var lacking input
	m := Cost
	for ; m < numMetrics; m++ {
		if asked != nil && m != *asked {
			continue
		}
		i := slices.IndexFunc(set.inputs, func(in input) bool { return in.have[m] == 0 })
		if i < 0 {
			break
		}
		lacking = set.inputs[i]
	}
	if m == numMetrics && asked != nil {
		return 0, diag.Problem{File: lacking.name, Cause: "there are no values of " + asked.String(), Cure: "choose another --metric"}
	} else if m == numMetrics {
		return 0, diag.Problem{File: lacking.name, Cause: "the inputs have no metric in common", Cure: "optimize them separately"}
	}
	for _, in := range set.inputs {
		if n := in.samples - in.have[m]; n > 0 {
			set.warn(in.name, 0, fmt.Sprintf("skipped %s whose %s is empty or 0", diag.Count(n, "row"), m), "")
		}
	}
	return m, nil
}

func (set *Set) warn(file string, line int, cause, cure string) {
	set.Warnings = append(set.Warnings, diag.Problem{File: file, Line: line, Cause: cause, Cure: cure})
}

func (set *Set) warnOnce(file, cause, cure string) {
	if p := (diag.Problem{File: file, Cause: cause, Cure: cure}); !slices.Contains(set.Warnings, p) {
		set.Warnings = append(set.Warnings, p)
	}
}
