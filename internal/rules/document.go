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
	"github.com/nccltune/nccltune/internal/nccl"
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

// A part is a rule, or a line that is none.
type part struct {
	lines     []string // nil for a rule that is yet to be spelt
	rule      *Rule
	generated bool // a mask, or what is left of a cut rule
}

// NewDocument starts an empty config, in TOML if path ends in .toml.
func NewDocument(path string) *Document {
	c, _ := Read(path, strings.NewReader("")) // which is valid
	d := edit(withSyntaxOfName(c))
	d.isNew = true
	return d
}

// asNamed makes a config of nothing but comments TOML, if its name says so.
func withSyntaxOfName(c *Config) *Config {
	if contentLength(c.lines) == 0 && strings.HasSuffix(strings.ToLower(c.Path), ".toml") {
		c.lines = append(c.lines, fmt.Sprintf("version = %d", tomlVersion))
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
	if len(c.Rules) == 0 && len(c.Faults) > 0 {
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
	for i, at := range c.spans {
		keepUpTo(at.from)
		d.parts = append(d.parts, part{lines: c.lines[next:at.to], rule: &c.Rules[i]})
		next = at.to
	}
	keepUpTo(len(c.lines))
	return d
}

// Faults are the lines of the opened file that could not be read.
func (d *Document) Faults() []diag.Problem { return d.config.Faults }

// Replace makes fresh the whole answer within scope, and returns how many old
// rules lost something. An old rule for the scope's shape is removed or cut
// back. One that also serves other shapes stays for them, and is masked here
// by a rule that keeps NCCL's choice. One for fewer nodes or ranks than a
// wildcard scope stays in front. Replace wildcard scopes before specific ones.
//
// What is left of a cut rule goes too if it lies within margin: it was only
// the old rule's reach past the sizes that have now been measured again. A
// mask extends over the margin for the same reason.
func (d *Document) Replace(scope Conditions, margin Range, fresh []Rule) (replaced int) {
	var (
		parts  []part
		masked []Range
		before = -1
	)
	reach := scope.Bytes
	if margin.Covers(reach) {
		reach = margin
	}
	for _, p := range d.parts {
		old := p.rule
		isOldMask := old != nil && old.Setting == nccl.DefaultSetting && margin.Covers(old.Bytes)
		if before < 0 && old != nil && old.overlaps(scope) && !scope.covers(old.Conditions) {
			before = startOfComments(parts) // whatever its sizes, so that specific rules stay before wildcards
		}
		switch {
		case old == nil || !old.overlaps(scope) || !old.Bytes.Overlaps(scope.Bytes) && !isOldMask:
		case scope.covers(old.Conditions) && old.Nodes == scope.Nodes && old.Ranks == scope.Ranks:
			replaced++
			parts = append(parts, p.cut(scope.Bytes, margin)...)
			continue
		case !scope.covers(old.Conditions):
			masked = append(Without(masked, old.Bytes), old.Bytes.Intersect(reach))
		}
		parts = append(parts, p)
	}
	if before < 0 {
		before = len(parts)
	}
	var added []part
	for _, r := range fresh {
		added = append(added, part{rule: &r})
		if r.alwaysOffered() {
			masked = Without(masked, r.Bytes)
		}
	}
	slices.SortFunc(masked, func(a, b Range) int { return cmp.Compare(a.Min, b.Min) })
	for _, scope.Bytes = range masked {
		added = append(added, part{rule: &Rule{Conditions: scope, Setting: nccl.DefaultSetting}, generated: true})
	}
	d.parts = withoutUnreachable(slices.Insert(parts, before, added...))
	return replaced
}

// withoutDead drops the masks and remnants of this edit that no call can reach.
func withoutUnreachable(parts []part) (live []part) {
	var earlier []Rule
	for _, p := range parts {
		if p.generated {
			if _, shadowed := shadowedBy(earlier, *p.rule); shadowed {
				continue
			}
		}
		live = append(live, p)
		if p.rule != nil {
			earlier = append(earlier, *p.rule)
		}
	}
	return live
}

// cut returns what is left of a rule's part without some sizes: its comments,
// and rules for the sizes on either side.
func (p part) cut(sizes, margin Range) (parts []part) {
	for _, line := range p.lines {
		if comment := commentIn(line); comment != "" && !strings.HasPrefix(line, evidencePrefix) {
			parts = append(parts, part{lines: []string{comment}})
		}
	}
	for _, rest := range Without([]Range{p.rule.Bytes}, sizes) {
		if r := *p.rule; !margin.Covers(rest) {
			r.Bytes = rest
			parts = append(parts, part{rule: &r, generated: true})
		}
	}
	return parts
}

func commentIn(line string) string {
	quoted := false
	for i, r := range line {
		quoted = quoted != (r == '"')
		if r == '#' && !quoted {
			return line[i:]
		}
	}
	return ""
}

// startOfComments is where to insert so that the next rule keeps the comments
// above it, and the file keeps its heading.
func startOfComments(parts []part) int {
	i := len(parts)
	for i > 0 && parts[i-1].rule == nil && isComment(parts[i-1].lines[0]) {
		i--
	}
	if i == 0 {
		return len(parts)
	}
	return i
}

// Rules are the document's, in order.
func (d *Document) Rules() (rules []Rule) {
	for _, p := range d.parts {
		if p.rule != nil {
			rules = append(rules, *p.rule)
		}
	}
	return rules
}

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
		lines = append(lines, p.lines...)
	}
	lines = slices.CompactFunc(lines, func(a, b string) bool { return a == "" && b == "" && !isCSV })
	if !d.Bare {
		lines = append(d.heading(isCSV, slices.Contains(lines, DefaultsNote)), lines...)
	}
	text := ""
	if len(lines) > 0 {
		text = strings.Join(lines, "\n") + "\n"
	}
	if back, err := Read(d.config.Path, strings.NewReader(text)); err != nil || back.Digest() != Digest(d.Rules()) {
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
