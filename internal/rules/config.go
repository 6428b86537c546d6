package rules

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"syscall"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/csvfile"
	"github.com/nccltune/nccltune/internal/format/textfile"
)

// A config is read inside every rank of a job, so its size is bounded.
const (
	MaxFileSize = 16 << 20
	MaxRules    = 50_000
)

// DefaultPath is the config that is used when none is named.
const DefaultPath = "nccl_tuner.conf"

// A Config is a rules file as read.
type Config struct {
	Path  string
	Rules []Rule
	// Faults are the lines that could not be read, and so are not among the rules.
	Faults []diag.Problem

	lines    []string
	spans    []span // for each rule, the lines that spell it
	spelling spelling
}

// span is lines[from:to].
type span struct{ from, to int }

// spelling writes a rule the way its file does.
type spelling interface {
	spell(r Rule, withEvidence bool) []string
}

// Load reads the config at path. An error, always a diag.Problem, means that
// none of the file can be used.
func Load(path string) (*Config, error) {
	// Opening a pipe could block a job for ever.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() && path != os.DevNull {
		return nil, diag.Problem{File: path, Cause: "this is not a regular file", Cure: "name the rules file itself"}
	}
	// os.Open would start Go's poller, which takes two of a job's descriptors for
	// good, and aborts the job if it cannot have them.
	fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return nil, diag.At(path, 0, err)
	}
	f := os.NewFile(uintptr(fd), path)
	defer f.Close()
	return Read(path, f)
}

var (
	tomlLine = regexp.MustCompile(`^\s*(\[\[?\s*["']?[A-Za-z_]+["']?\s*\]\]?\s*(#|$)|["']?(version|collective|rules?)["']?\s*=)`)
	jsonLine = regexp.MustCompile(`^\s*\{\s*("|$)`)
)

// Read is Load for content that messages call name.
func Read(name string, r io.Reader) (*Config, error) {
	lines, err := readLines(name, r)
	if err != nil {
		return nil, diag.At(name, 0, err)
	}
	c := &Config{Path: name, lines: lines}
	switch {
	case len(lines) > 0 && jsonLine.MatchString(lines[0]):
		return nil, diag.Problem{File: name, Cause: "this is JSON, not a tuner config", Cure: "write the rules as NVIDIA's CSV or as TOML"}
	case isTOML(lines):
		err = c.readTOML()
	default:
		err = c.readCSV()
	}
	if err != nil {
		return nil, diag.At(name, 0, err)
	}
	return c, nil
}

// isTOML goes by the majority of lines, so that one stray line cannot turn a
// whole file into the other spelling.
func isTOML(lines []string) bool {
	lead := 0
	for _, line := range lines {
		text, _, _ := strings.Cut(line, "#")
		if tomlLine.MatchString(line) {
			lead++
		} else if !strings.Contains(text, "=") && strings.Count(text, ",")+strings.Count(text, ";")+strings.Count(text, "\t") >= requiredFields-1 {
			lead--
		}
	}
	return lead > 0
}

func readLines(name string, r io.Reader) ([]string, error) {
	in := bufio.NewReader(r)
	r = in
	if head, _ := in.Peek(2); bytes.Equal(head, []byte{0x1f, 0x8b}) {
		var err error
		if r, err = gzip.NewReader(in); err != nil {
			return nil, err
		}
	}
	limited := &io.LimitedReader{R: r, N: MaxFileSize + 1}
	scanner := textfile.NewLines(name, limited, csvfile.MaxLine)
	const mostLines = 20 * MaxRules
	var lines []string
	for len(lines) <= mostLines && scanner.Scan() {
		lines = append(lines, scanner.Text())
	}
	if limited.N == 0 || len(lines) > mostLines {
		return nil, diag.Problem{Cause: fmt.Sprintf("the file is over the limit of %d MiB or %d lines", MaxFileSize>>20, mostLines), Cure: "check that this is the rules file"}
	}
	return lines, scanner.Err()
}

// add keeps a rule, or the reason it cannot be kept.
func (c *Config) add(r Rule, at span, err error) error {
	if err == nil {
		err = r.validate()
	}
	if err != nil {
		c.Faults = append(c.Faults, diag.At(c.Path, r.Line, err))
	} else {
		c.Rules, c.spans = append(c.Rules, r), append(c.spans, at)
	}
	if len(c.Rules)+len(c.Faults) > MaxRules {
		return diag.Problem{Line: r.Line, Cause: fmt.Sprintf("the file has more than the limit of %d rules", MaxRules), Cure: "keep one file for each cluster"}
	}
	return nil
}

// Digest is the digest of the rules that were read.
func (c *Config) Digest() string { return Digest(c.Rules) }
