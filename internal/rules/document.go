package rules

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
)

// A Document is a config being edited. What the edits do not touch, comments
// and faulty lines included, stays as it was written.
type Document struct {
	// Bare leaves out the comments that a Document would add.
	Bare bool

	config *Config
	parts  []part
	isNew  bool
}

// A part is a rule, a variable, or a line that is neither.
type part struct {
	lines     []string // nil for what is yet to be spelt
	rule      *Rule
	variable  *Variable
	generated bool // a shield, or what is left of a cut rule
}

// NewDocument starts an empty config, in TOML if path ends in .toml.
func NewDocument(path string) *Document {
	c, _ := Read(path, strings.NewReader("")) // which is valid
	d := edit(withSyntaxOfName(c))
	d.isNew = true
	return d
}

// withSyntaxOfName makes a config of nothing but comments TOML, if its name says so.
func withSyntaxOfName(c *Config) *Config {
	if contentLength(c.lines) == 0 && strings.HasSuffix(strings.ToLower(c.Path), ".toml") {
		c.lines = append(c.lines, fmt.Sprintf("version = %d", rulesVersion))
		c.syntax = tomlSyntax{}
	}
	return c
}

// OpenDocument starts from the config at path, or from nothing if there is none.
func OpenDocument(path string) (*Document, error) {
	if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) || err == nil && !info.IsDir() && info.Size() == 0 {
		return NewDocument(path), nil
	}
	c, err := Load(path)
	if err != nil {
		return nil, err
	}
	if len(c.Rules)+len(c.Variables) == 0 && len(c.Faults) > 0 {
		return nil, diag.Problem{
			File: path, Line: c.Faults[0].Line, Cause: "the file exists, and holds something other than rules",
			Cure: "name another output, or remove it",
		}
	}
	return edit(withSyntaxOfName(c)), nil
}

func edit(c *Config) *Document {
	d := &Document{config: c}
	next := 0
	keepUpTo := func(end int) {
		for ; next < end; next++ {
			d.parts = append(d.parts, part{lines: c.lines[next : next+1]})
		}
	}
	type placed struct {
		span
		part
	}
	var entries []placed
	for i, at := range c.spans {
		entries = append(entries, placed{at, part{rule: &c.Rules[i]}})
	}
	for i, at := range c.variableSpans {
		entries = append(entries, placed{at, part{variable: &c.Variables[i]}})
	}
	slices.SortStableFunc(entries, func(a, b placed) int { return cmp.Compare(a.from, b.from) })
	for _, entry := range entries {
		keepUpTo(entry.from)
		entry.lines = c.lines[next:entry.to]
		d.parts = append(d.parts, entry.part)
		next = entry.to
	}
	keepUpTo(len(c.lines))
	return d
}

// Faults are the lines of the opened file that could not be read.
func (d *Document) Faults() []diag.Problem { return d.config.Faults }

// Rules are the document's, in order.
func (d *Document) Rules() []Rule { return rulesOf(d.parts) }

func rulesOf(parts []part) (rules []Rule) {
	for _, p := range parts {
		if p.rule != nil {
			rules = append(rules, *p.rule)
		}
	}
	return rules
}

// Digest is the one that the document will have as a file.
func (d *Document) Digest() string { return DigestWith(d.Rules(), States(d.Variables())) }

// DefaultsNote heads a CSV that NVIDIA's own plugin must not be given.
const DefaultsNote = "# These rules need nccltune's plugin: " +
	"NVIDIA's example plugin misreads `default` as ring or simple."

// NeedsOurPlugin reports whether this is a CSV that NVIDIA's plugin would misread.
func (d *Document) NeedsOurPlugin() bool {
	_, isCSV := d.config.syntax.(csvSyntax)
	return isCSV && slices.ContainsFunc(d.Rules(), usesDefault)
}

// Text spells the document, and reads it back to prove that it says what it should.
func (d *Document) Text() (string, error) {
	_, isCSV := d.config.syntax.(csvSyntax)
	var lines []string
	for _, p := range d.parts {
		if p.rule != nil && p.lines == nil {
			p.lines = d.config.syntax.formatRule(*p.rule, !d.Bare || !isCSV)
			if !isCSV {
				lines = append(lines, "")
			}
		}
		if p.variable != nil && p.lines == nil {
			p.lines = slices.Concat([]string{""}, formatVariable(*p.variable), []string{""})
		}
		lines = append(lines, p.lines...)
	}
	if len(d.Variables()) > 0 {
		lines = withVersion(lines, variablesVersion)
	} else if len(d.config.Variables) > 0 {
		lines = withVersion(lines, rulesVersion)
	}
	if len(d.Variables())+len(d.config.Variables) > 0 && lines[len(lines)-1] == "" {
		lines = lines[:len(lines)-1]
	}
	lines = slices.CompactFunc(lines, func(a, b string) bool { return a == "" && b == "" && !isCSV })
	if !d.Bare {
		lines = append(d.heading(isCSV, slices.Contains(lines, DefaultsNote)), lines...)
	}
	text := ""
	if len(lines) > 0 {
		text = strings.Join(lines, "\n") + "\n"
	}
	if back, err := Read(d.config.Path, strings.NewReader(text)); err != nil || back.Digest() != d.Digest() {
		return "", diag.Problem{
			File:  d.config.Path,
			Cause: "the new rules do not fit the way this file is laid out",
			Cure:  "name another output",
		}
	}
	return text, nil
}

func (d *Document) heading(isCSV, hasNote bool) (lines []string) {
	if d.isNew {
		lines = append(lines, "# NCCL tuner rules from nccltune. The first matching rule whose pair NCCL offers wins.")
	}
	if d.NeedsOurPlugin() && !hasNote {
		lines = append(lines, DefaultsNote)
	}
	if d.isNew && isCSV {
		lines = append(lines, "# Format: "+csvFields)
	}
	return lines
}
