// Package diag is the one shape of a complaint about input: the file, the
// line, the cause and the cure. Readers return these as values and read on
// where they can, so that nothing is dropped in silence.
package diag

import (
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
)

// A Problem is something wrong with an input. Whether it is fatal is the
// caller's decision. Line 0 means the whole file.
type Problem struct {
	File  string `json:"file,omitempty"`
	Line  int    `json:"line,omitempty"`
	Cause string `json:"cause"`
	Cure  string `json:"cure,omitempty"`
}

// Error reads "file:line: cause; cure".
func (p Problem) Error() string {
	text := p.Cause
	if p.File != "" {
		text = Place(p.File, p.Line) + ": " + text
	}
	if p.Cure != "" {
		text += "; " + p.Cure
	}
	return text
}

// Place reads "file:line", or "file" for line 0.
func Place(file string, line int) string {
	if line <= 0 {
		return file
	}
	return file + ":" + strconv.Itoa(line)
}

// At places err in a file. A Problem keeps whatever position it already has.
func At(file string, line int, err error) Problem {
	p, ok := errors.AsType[Problem](err)
	if !ok {
		p = fromError(err)
	}
	if p.File == "" {
		p.File = file
	}
	if p.Line == 0 {
		p.Line = line
	}
	return p
}

func fromError(err error) Problem {
	p := Problem{Cause: err.Error()}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		p.Cause = pathErr.Err.Error()
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		p.Cure = "check the path"
	case errors.Is(err, fs.ErrPermission):
		p.Cure = "check its permissions"
	}
	return p
}

// Quote quotes a piece of input for a message, cut to a readable length.
func Quote(s string) string {
	const most = 60
	if len(s) > most {
		return fmt.Sprintf("%q...", strings.ToValidUTF8(s[:most], ""))
	}
	return fmt.Sprintf("%q", s)
}

// Cut keeps at most so many bytes of a text, in whole characters, and puts a mark after one that was longer.
func Cut(text string, most int, mark string) string {
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most], "") + mark
}

// Count reads "1 rule" or "3 rules".
func Count(n int, noun string) string {
	switch {
	case n == 1:
		return "1 " + noun
	case strings.HasSuffix(noun, "ch"), strings.HasSuffix(noun, "s"):
		return fmt.Sprintf("%d %ses", n, noun)
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Some reads "a, b and 3 more", naming at most most of the items.
func Some(items []string, most int) string {
	if len(items) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
	}
	return strings.Join(items, ", ")
}

// Percent shows a fraction: 0.125 is "12.5%".
func Percent(f float64) string { return strconv.FormatFloat(100*f, 'f', 1, 64) + "%" }
