package nccltests

import (
	"regexp"
	"strings"
)

var (
	// streamTag is mpirun's, which it also puts in the middle of a row: a date,
	// "[1,0]" or Open MPI 5's "[prterun-host-42@1,0]", and the stream.
	streamTag = regexp.MustCompile(
		`(?:[A-Z][a-z]{2} [A-Z][a-z]{2} +\d+ [\d:]{8} \d{4})?(?:\[[^\[\]]*\])*<std(?:out|err)>:`)
	colour = regexp.MustCompile("\x1b\\[[0-9;]*[A-Za-z]")
	// usualPrefix is a rank ("0: ", "[0] "), a timestamp, Cloud Build's step, or BuildKit's mark on a terminal.
	// Brackets with quotes in them are a command, as Python prints one.
	usualPrefix = regexp.MustCompile(`^(?:\s*\d+: |\s*\[[^\]'"]*\]:? ?|\d{4}-\d\d-\d\d[T ][\d:.,+Z-]+:? ` +
		`|Step #\d+(?: - "[^"]*")?: |\s*=> => # )+`)
	digits = regexp.MustCompile(`\s*\d+`)
)

// prefixes strips what a launcher or a logger put before each line.
type prefixes struct {
	// learnt has the shape of what stood before the # of a header line.
	learnt *regexp.Regexp
}

func (p *prefixes) learn(beforeHash string) {
	before := strings.TrimSpace(beforeHash)
	if before != "" && len(before) < 200 && strings.Trim(before, "0123456789") != "" {
		shape, err := regexp.Compile(`^\s*` + digits.ReplaceAllLiteralString(regexp.QuoteMeta(before), `\s*\d+`))
		if err == nil {
			p.learnt = shape
		}
	}
}

// split returns the parts of a line that were printed separately.
func (p *prefixes) split(line string) []string {
	if strings.Contains(line, "\x1b") {
		line = colour.ReplaceAllString(line, "")
	}
	parts := []string{line}
	if strings.Contains(line, "<std") {
		parts = streamTag.Split(line, -1)
	}
	parts[0] = p.strip(parts[0])
	return parts
}

// strip allows for a learnt prefix that was only the rest of a usual one.
func (p *prefixes) strip(line string) string {
	cut := func(prefix *regexp.Regexp) {
		if prefix != nil {
			line = line[len(prefix.FindString(line)):]
		}
	}
	if p.learnt != nil && !p.learnt.MatchString(line) {
		cut(usualPrefix)
	}
	cut(p.learnt)
	cut(usualPrefix)
	return line
}

// hosts are the names that may be glued to the end of a piece: "-1" and
// "38dcf" read as "-138dcf".
type hosts map[string]bool

func (h hosts) add(name string) {
	const longest = 255 // by POSIX
	if !h[name] && len(name) <= longest && len(h) < MaxTests {
		h[strings.Clone(name)] = true
	}
}

var timestamp = regexp.MustCompile(`\[[^\]]*\] ?$`)

// trim cuts the longest known name, and NCCL's timestamp, from the end of text.
func (h hosts) trim(text string) string {
	for i := strings.LastIndexAny(text, " \t") + 1; i < len(text); i++ {
		if h[text[i:]] {
			text = text[:i]
			break
		}
	}
	if strings.Contains(text, "]") {
		return timestamp.ReplaceAllString(text, "")
	}
	return text
}
