package launch

import (
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"
)

// readScript is the text of a script or a short file of options. It is empty for
// what cannot be one: a launcher will complain of that, or it is on another node.
func readScript(path string) string {
	const mostBytes = 1 << 20
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > mostBytes {
		return ""
	}
	text, _ := os.ReadFile(path)
	return string(text)
}

var shellHeading = regexp.MustCompile(`^#!.*[/ ](ba|da|k|z)?sh\b`)

// scriptLines are the commands of the shell scripts that a command names.
func scriptLines(argv []string) (lines []string) {
	for _, word := range argv {
		text := readScript(word)
		if !strings.HasSuffix(word, ".sh") && !shellHeading.MatchString(text) {
			continue
		}
		lines = append(lines, commandLines(text)...)
	}
	return lines
}

// commandLines joins continued lines, and leaves comments out.
func commandLines(text string) (lines []string) {
	for line := range strings.Lines(strings.ReplaceAll(text, "\\\n", " ")) {
		line = strings.TrimSpace(line)
		if line != "" && line[0] != '#' {
			lines = append(lines, line)
		}
	}
	return lines
}

// wordsOf splits a line as a shell does, as far as any quote that is left open.
func wordsOf(line string) []string {
	words, _ := shellquote.Split(line)
	return words
}

// withScripts is a command's words and then the lines of its scripts, which run later, for Assigned to search.
func withScripts(argv []string) []string { return slices.Concat(argv, scriptLines(argv)) }
