package measure

import (
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/input"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/csvfile"
	"github.com/nccltune/nccltune/internal/nccl"
)

// ManifestName is the file that says what the logs of a folder measure.
const ManifestName = "manifest.csv"

const (
	manifestFile = iota
	manifestCollective
	manifestAlgorithm
	manifestProtocol
	manifestChannels
	manifestNodes
	manifestRanks
)

var manifestColumns = []csvfile.Column{
	{Name: "file", Aliases: []string{"filename", "path", "log"}, Required: true},
	{Name: "collective"},
	{Name: "algorithm", Aliases: []string{"algo"}, Required: true},
	{Name: "protocol", Aliases: []string{"proto"}, Required: true},
	{Name: "channels", Aliases: []string{"nChannels"}},
	{Name: "nodes", Aliases: []string{"nNodes"}},
	{Name: "ranks", Aliases: []string{"nRanks"}},
}

// readManifest reads the logs that a manifest lists, relative to itself.
func (set *Set) readManifest(name string, r io.Reader, labels Labels) error {
	t, err := csvfile.NewReader(name, &boundedTable{Reader: r}, csvfile.Layout{Columns: manifestColumns})
	if err != nil {
		return err
	}
	folder := filepath.Dir(name)
	labels.naming = nil
	var bad faults
	var logs []listedLog
	var files []item
	for !bad.full() && t.Next() {
		if len(logs) == MaxSamples {
			return t.Problem(errTooMany)
		}
		log, err := parseListed(t, folder, labels)
		if err != nil {
			bad = append(bad, t.Problem(err))
			continue
		}
		logs = append(logs, log)
		files = append(files, item{path: log.path, isLoose: true})
	}
	if err := set.countTogether(files); err != nil {
		return err
	}
	for _, log := range logs {
		if bad.full() {
			break
		}
		read := func(r io.Reader) error { return set.ReadLog(log.path, r, log.labels) }
		if err := set.readOnce(log.path, read); err != nil {
			bad = append(bad, diag.At(name, log.line, err))
		}
	}
	set.Warnings = append(set.Warnings, t.Skipped()...)
	if err := errors.Join(append(bad, t.Err())...); err != nil {
		return err
	}
	set.warnOfUnlisted(folder)
	return nil
}

func (set *Set) warnOfUnlisted(folder string) {
	entries, _ := new(input.Walker).List(folder) // only for the warning
	for _, entry := range entries {
		isLog := slices.Contains([]string{".log", ".out", ".txt", ".json"}, extension(entry.Path))
		if isLog && !set.walker.Visited(entry.Path) && !set.named[filepath.Clean(entry.Path)] {
			set.warn(entry.Path, 0, "skipped a file that the manifest does not list", "")
		}
	}
}

// A listedLog is one row of a manifest.
type listedLog struct {
	path   string
	line   int
	labels Labels
}

func parseListed(t *csvfile.Reader, dir string, labels Labels) (listedLog, error) {
	c := cells{t, t.Fault()}
	algorithm, err := nccl.ParseAlgorithm(t.Text(manifestAlgorithm))
	c.keep(err)
	protocol, err := nccl.ParseProtocol(t.Text(manifestProtocol))
	c.keep(err)
	labels.Algorithm = &algorithm
	labels.Protocol = &protocol
	if t.Text(manifestCollective) != "" {
		labels.Collective = new(nccl.Collective)
		c.keep(labels.Collective.UnmarshalText([]byte(t.Text(manifestCollective))))
	}
	if t.Text(manifestChannels) != "" {
		labels.Channels = new(max(c.count(manifestChannels, "channels", 0, math.MaxInt16), 0))
	}
	if n := c.optionalCount(manifestNodes, "nodes", 1, math.MaxInt32); n > 0 {
		labels.Nodes = n
	}
	if n := c.optionalCount(manifestRanks, "ranks", 1, math.MaxInt32); n > 0 {
		labels.Ranks = n
	}
	if c.err != nil {
		return listedLog{}, c.err
	}
	path, err := findListed(dir, t.Text(manifestFile))
	return listedLog{path: path, line: t.Line(), labels: labels}, err
}

// findListed allows for a manifest written on Windows, and logs compressed since.
func findListed(dir, name string) (string, error) {
	for _, path := range []string{name, strings.ReplaceAll(name, `\`, "/"), name + ".gz"} {
		if !filepath.IsAbs(path) {
			path = filepath.Join(dir, path)
		}
		if info, err := os.Stat(path); err == nil && !info.IsDir() {
			return path, nil
		}
	}
	return "", diag.Problem{
		Cause: "there is no file " + diag.Quote(name) + " beside the manifest",
		Cure:  "correct the name, or remove the row",
	}
}
