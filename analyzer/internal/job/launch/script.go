package launch

import (
	"os"
	"regexp"
	"slices"
	"strings"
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
		for line := range strings.Lines(strings.ReplaceAll(text, "\\\n", " ")) {
			if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
				lines = append(lines, line)
			}
		}
	}
	return lines
}

// withScripts is a command's words and then the lines of its scripts, which run later, for Assigned to search.
func withScripts(argv []string) []string { return slices.Concat(argv, scriptLines(argv)) }
