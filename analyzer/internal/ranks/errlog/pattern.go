package errlog

import (
	"regexp"
	"strings"
)

// A pattern is a regular expression that is tried only on text with one of its clues
// in it. A search for a word takes a hundredth of the time.
type pattern struct {
	regexp *regexp.Regexp
	clues  []string
}

func newPattern(expression string, clues ...string) pattern {
	return pattern{regexp.MustCompile(expression), clues}
}

func containsAny(text string, words []string) bool {
	for _, word := range words {
		if strings.Contains(text, word) {
			return true
		}
	}
	return false
}

func (p pattern) matches(text string) bool {
	return containsAny(text, p.clues) && p.regexp.MatchString(text)
}

// find returns the match and its groups, or nil.
func (p pattern) find(text string) []string {
	if !containsAny(text, p.clues) {
		return nil
	}
	return p.regexp.FindStringSubmatch(text)
}
