// Package tomlfile decodes TOML that people edit: a misspelt key is an error,
// and every error has a line.
package tomlfile

import (
	"errors"
	"iter"
	"regexp"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/nccltune/nccltune/internal/diag"
)

var typeError = regexp.MustCompile(`^toml: (?:line (\d+) )?\(last key "(.*?)"\): (.*)`)

// Decode fills target from lines. An error is a diag.Problem with a line and
// no file; keys, which says what keys there are, is the cure for an unknown one.
func Decode[T any](lines []string, target *T, keys string) error {
	text := strings.Join(lines, "\n")
	if _, err := Weigh(text); err != nil {
		return err
	}
	meta, err := toml.Decode(text, target)
	if parse, ok := errors.AsType[toml.ParseError](err); ok {
		line := min(max(parse.Position.Line, 1), len(lines))
		return diag.Problem{Line: line, Cause: parse.Message, Cure: "correct the TOML (text needs straight quotes)"}
	}
	if err != nil {
		p := diag.Problem{Line: 1, Cause: strings.TrimPrefix(err.Error(), "toml: "), Cure: "correct the value"}
		if m := typeError.FindStringSubmatch(err.Error()); m != nil {
			key := m[2][strings.LastIndexByte(m[2], '.')+1:]
			p.Line = KeyLine(lines, key)
			p.Cause = key + ": " + m[3]
		}
		return p
	}
	if unknown := meta.Undecoded(); len(unknown) > 0 {
		key := unknown[0][len(unknown[0])-1]
		return diag.Problem{Line: KeyLine(lines, key), Cause: "unknown key " + diag.Quote(key), Cure: keys}
	}
	return oneSpelling(lines, meta)
}

// oneSpelling refuses a key that is written in two letter cases. The decoder
// would take either at random, so that two readers of one file could differ.
func oneSpelling(lines []string, meta toml.MetaData) error {
	spellings := map[string]string{}
	for _, key := range meta.Keys() {
		name := key[len(key)-1]
		folded := strings.ToLower(strings.ToUpper(key.String()))
		if first, seen := spellings[folded]; seen && first != name {
			cause := "the key " + diag.Quote(first) + " is also given as " + diag.Quote(name)
			return diag.Problem{Line: KeyLine(lines, name), Cause: cause, Cure: "keep one"}
		}
		spellings[folded] = name
	}
	return nil
}

// KeyLine is the line, from 1, that sets key or opens a table of that name;
// 1 if there is none.
func KeyLine(lines []string, key string) int {
	for i, line := range lines {
		name, _, _ := strings.Cut(line, "=")
		if key != "" && strings.EqualFold(strings.Trim(name, " \t\"'[]"), key) {
			return i + 1
		}
	}
	return 1
}

var header = regexp.MustCompile(`^\s*\[\[?[\w\s"'.-]*\]?\]?\s*(#|$)`)

// Tables cuts lines at each table header, and yields each part with the index of
// its first line. The first is what stands above the first header, if anything does.
func Tables(lines []string) iter.Seq2[int, []string] {
	return func(yield func(int, []string) bool) {
		from := 0
		open := "" // the quotes of an unfinished multi-line string
		for i, line := range lines {
			if open == "" && i > 0 && header.MatchString(line) {
				if !yield(from, lines[from:i]) {
					return
				}
				from = i
			}
			open = openAfter(line, open)
		}
		yield(from, lines[from:])
	}
}

// oneLineString is a key with a string that ends on its line, and may hold any quotes.
var oneLineString = regexp.MustCompile(`^[^"'#]*=\s*("([^"\\]|\\.)*"|'[^']*')\s*(#|$)`)

func openAfter(line, open string) string {
	if open == "" && strings.HasPrefix(strings.TrimSpace(line), "#") {
		return ""
	}
	for _, quotes := range []string{`"""`, `'''`} {
		if strings.Count(line, quotes)%2 == 1 && (open == quotes || open == "" && !oneLineString.MatchString(line)) {
			return strings.TrimPrefix(quotes, open)
		}
	}
	return open
}
