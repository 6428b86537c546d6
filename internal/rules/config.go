package rules

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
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
	maxLines    = 20 * MaxRules
)

// DefaultPath is the config that is used when none is named.
const DefaultPath = "nccl_tuner.conf"

// A Config is a rules file as read.
type Config struct {
	Path  string
	Rules []Rule
	// Variables are in the file's order, and have each name once. Only TOML can hold any.
	Variables []Variable
	// Faults are the lines that could not be read, and so are not among the rules.
	Faults []diag.Problem

	lines         []string
	spans         []span // for each rule, the lines that spell it
	variableSpans []span
	badVariables  []int // the lines of their faults
	syntax        syntax

	skipsEvidence bool // that is in comments
}

// Subject says what one of the faults is in: "rule" or "variable".
func (c *Config) Subject(fault diag.Problem) string {
	if slices.Contains(c.badVariables, fault.Line) {
		return "variable"
	}
	return "rule"
}

// span is lines[from:to].
type span struct{ from, to int }

// syntax writes a rule the way its file does.
type syntax interface {
	formatRule(r Rule, withEvidence bool) []string
}

// Load reads the config at path. An error, always a diag.Problem, means that
// none of the file can be used.
func Load(path string) (*Config, error) { return load(&Config{Path: path}) }

// LoadInJob is Load for the plugin. The rules and faults are the same, but the
// rules lack the evidence in comments, which costs more to read than they do.
func LoadInJob(path string) (*Config, error) { return load(&Config{Path: path, skipsEvidence: true}) }

func load(c *Config) (*Config, error) {
	// Opening a pipe could block a job for ever.
	if info, err := os.Stat(c.Path); err == nil && !info.Mode().IsRegular() && c.Path != os.DevNull {
		return nil, diag.Problem{File: c.Path, Cause: "this is not a regular file", Cure: "name the rules file itself"}
	}
	f, err := openWithoutPoller(c.Path)
	if err != nil {
		return nil, diag.At(c.Path, 0, err)
	}
	defer f.Close()
	return readInto(c, f)
}

// os.Open would start Go's poller, which takes two of a job's descriptors for
// good, and aborts the job if it cannot have them or if the job closes them.
func openWithoutPoller(path string) (*os.File, error) {
	for {
		fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
		if err == nil {
			return os.NewFile(uintptr(fd), path), nil
		}
		if !errors.Is(err, syscall.EINTR) {
			return nil, err
		}
	}
}

var (
	tomlLine = regexp.MustCompile(
		`^\s*(\[\[?\s*["']?[A-Za-z_]+["']?\s*\]\]?\s*(#|$)|["']?(version|collective|rules?|variables?)["']?\s*=)`)
	jsonLine = regexp.MustCompile(`^\s*\{\s*("|$)`)
)

// Read is Load for content that messages call name.
func Read(name string, r io.Reader) (*Config, error) { return readInto(&Config{Path: name}, r) }

func readInto(c *Config, r io.Reader) (*Config, error) {
	text, err := readText(c.Path, r)
	if err != nil {
		return nil, diag.At(c.Path, 0, err)
	}
	c.lines = strings.Split(text, "\n")
	c.lines = c.lines[:len(c.lines)-1]
	tomlLines, csvLines := countSyntaxLines(c.lines)
	// The plugin never collects its garbage, so these are not left to grow.
	expected := min(max(tomlLines/2+1, csvLines), MaxRules)
	c.Rules = make([]Rule, 0, expected)
	c.spans = make([]span, 0, expected)
	switch {
	case len(c.lines) > 0 && jsonLine.MatchString(c.lines[0]):
		err = diag.Problem{
			Cause: "this is JSON, not a tuner config", Cure: "write the rules as NVIDIA's CSV or as TOML",
		}
	case tomlLines > csvLines: // so that one stray line cannot turn a whole file into the other spelling
		err = c.readTOML()
	default:
		err = c.readCSV(text)
	}
	if err != nil {
		return nil, diag.At(c.Path, 0, err)
	}
	return c, nil
}

// countSyntaxLines counts the lines that are clearly of one spelling. A rule has two in TOML.
func countSyntaxLines(lines []string) (tomlLines, csvLines int) {
	for _, line := range lines {
		text, _, _ := strings.Cut(line, "#")
		separators := strings.Count(text, ",") + strings.Count(text, ";") + strings.Count(text, "\t")
		if tomlLine.MatchString(line) {
			tomlLines++
		} else if !strings.Contains(text, "=") && separators >= requiredFields-1 {
			csvLines++
		}
	}
	return tomlLines, csvLines
}

// readText gives UTF-8 in which every line ends in a line feed.
func readText(name string, r io.Reader) (string, error) {
	in := bufio.NewReader(r)
	r = in
	if head, _ := in.Peek(2); bytes.Equal(head, []byte{0x1f, 0x8b}) {
		var err error
		if r, err = gzip.NewReader(in); err != nil {
			return "", err
		}
	}
	limited := &io.LimitedReader{R: r, N: MaxFileSize + 1}
	lines := textfile.NewLines(name, limited, csvfile.MaxLine)
	var text strings.Builder
	for lines.Number() <= maxLines && lines.Scan() {
		text.Grow(len(lines.Bytes()) + 1) // which doubles, where Write would grow in many small steps
		text.Write(lines.Bytes())
		text.WriteByte('\n')
	}
	if limited.N == 0 || lines.Number() > maxLines {
		return "", diag.Problem{
			Cause: fmt.Sprintf("the file is over the limit of %d MiB or %d lines", MaxFileSize>>20, maxLines),
			Cure:  "check that this is the rules file",
		}
	}
	return text.String(), lines.Err()
}

// add keeps a rule, or the reason it cannot be kept.
func (c *Config) add(r Rule, at span, err error) error {
	if err == nil {
		err = r.validate()
	}
	if err != nil {
		c.Faults = append(c.Faults, diag.At(c.Path, r.Line, err))
	} else {
		c.Rules = append(c.Rules, r)
		c.spans = append(c.spans, at)
	}
	if len(c.Rules)+len(c.Faults) > MaxRules {
		cause := fmt.Sprintf("the file has more than the limit of %d rules", MaxRules)
		return diag.Problem{Line: r.Line, Cause: cause, Cure: "keep one file for each cluster"}
	}
	return nil
}

// Contents reads "3 rules", or "3 rules and 1 variable".
func (c *Config) Contents() string {
	if len(c.Variables) == 0 {
		return diag.Count(len(c.Rules), "rule")
	}
	return diag.Count(len(c.Rules), "rule") + " and " + diag.Count(len(c.Variables), "variable")
}

// Digest is the digest of the rules and variables that were read.
func (c *Config) Digest() string { return DigestWith(c.Rules, States(c.Variables)) }
