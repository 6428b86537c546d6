package nccllog

import (
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/internal/format/textfile"
)

// MaxLine is the longest line of a job's output.
const MaxLine = 16 << 20

// Read streams a job's output, which messages call name, and keeps what NCCL
// says there of its set-up. Lines may have any prefix, and be torn by other
// output. With an error, the log has what came before it.
func Read(name string, r io.Reader) (*Log, error) {
	return ReadSharing(name, r, func(int, string) {})
}

// ReadSharing is Read, and hands on each line that is not NCCL's, or that has
// cells of a table before NCCL's part.
func ReadSharing(name string, r io.Reader, other func(number int, line string)) (*Log, error) {
	in := reader{
		log:         &Log{File: name},
		processes:   map[processKey]*Process{},
		matches:     map[formKey][]string{},
		connections: map[string]Connection{},
	}
	lines := textfile.NewLogLines(name, r, MaxLine)
	for lines.Scan() {
		text := lines.Text()
		if !in.read(lines.Number(), text) {
			other(lines.Number(), text)
		}
	}
	in.finish()
	return in.log, lines.Err()
}

type processKey struct {
	host string
	pid  int
}

type reader struct {
	log       *Log
	processes map[processKey]*Process
	latest    *Process
	// banners wait for a process to print.
	banners Values[string]
	// The ranks of a job print much the same lines, so each is parsed once.
	matches     map[formKey][]string
	connections map[string]Connection
}

// maxRemembered bounds each of a reader's memories of parsed lines.
const maxRemembered = 4096

// read reports whether the line was NCCL's alone, but for a prefix.
func (r *reader) read(number int, text string) bool {
	line, ok := r.lastLine(text)
	if !ok {
		r.readOther(source{number, text})
		return false
	}
	r.log.Lines++
	p := r.process(hostAtEnd(line.Before), line.PID, number)
	p.Lines++
	at := source{number, r.trimSuffixes(line.Message)}
	if line.Warning {
		p.Warnings.add(withoutNumbers(at.text), at)
	}
	r.readMessage(p, line.Device, at)
	return !strings.Contains(strings.TrimLeft(line.Before, " "), "  ")
}

// lastLine finds the last of NCCL's lines in text. Any before it has lost its end.
func (r *reader) lastLine(text string) (last Line, found bool) {
	const mark = "NCCL "
	for {
		at := strings.Index(text, mark)
		if at < 0 {
			return last, found
		}
		line, ok := Parse(text)
		if !ok {
			text = text[at+len(mark):]
			continue
		}
		if found {
			r.log.Torn++
		}
		last = line
		found = true
		text = line.Message
	}
}

// trimSuffixes removes what Ray, a colour or a JSON log put after a message.
func (r *reader) trimSuffixes(message string) string {
	if message == "" {
		return message
	}
	switch message[len(message)-1] {
	case ']', 'm', ')', '}', ',', '"':
		if before, leftOut := CutRepeated(message); leftOut > 0 {
			r.log.Deduplicated = true
			message = before
		}
		message, _, _ = strings.Cut(message, "\x1b")
		message, _, _ = strings.Cut(message, `\n"`)
	}
	return strings.TrimRight(message, " \t")
}

var colourEnd = regexp.MustCompile(`^\d*m`)

// hostAtEnd is the name that ends the text. NCCL prints a name up to its first dot.
func hostAtEnd(text string) string {
	start := len(text)
	for start > 0 && inHostName(text[start-1]) {
		start--
	}
	host := text[start:]
	if strings.HasSuffix(text[:start], "\x1b[") {
		return host[len(colourEnd.FindString(host)):]
	}
	return host
}

func inHostName(c byte) bool {
	return 'a' <= c && c <= 'z' || '0' <= c && c <= '9' || c == '-' || 'A' <= c && c <= 'Z' || c == '_'
}

func (r *reader) process(host string, pid, line int) *Process {
	if r.latest != nil && r.latest.PID == pid && r.latest.Host == host {
		return r.latest
	}
	p := r.processes[processKey{host, pid}]
	if p == nil {
		p = &Process{File: r.log.File, Host: strings.Clone(host), PID: pid, FirstLine: line, Banners: r.banners}
		r.banners = nil
		r.processes[processKey{p.Host, pid}] = p
		r.log.Processes = append(r.log.Processes, p)
	}
	r.latest = p
	return p
}

var numbers = regexp.MustCompile(`0x[0-9a-f]+|\d+`)

func withoutNumbers(text string) string { return numbers.ReplaceAllLiteralString(text, "#") }

var (
	banner     = regexp.MustCompile(`\b[NR]CCL version (?:: )?(\d+\.\d+\.\d+)\S*(?:\+cuda|\+hip|-HEAD)`)
	gpuOfRank  = regexp.MustCompile(`#\s+Rank\s+\d+\s.*\sdevice\s+\d+\s+\[[^\]]*\]\s+(\w[\w ()+./-]*\w)\s*$`)
	assignment = regexp.MustCompile(`\b(N?C{1,3}LL?_[A-Z0-9_]+)=["']?([^\s"';]*)`)
)

// readOther reads a line that names no process.
func (r *reader) readOther(at source) {
	if strings.Contains(at.text, "CL") {
		r.readBanner(at)
		r.readAssignments(at)
	}
	if strings.Contains(at.text, "# ") && strings.Contains(at.text, " device ") {
		if m := gpuOfRank.FindStringSubmatch(at.text); m != nil {
			r.log.GPUs.add(m[1], at)
		}
	}
}

func (r *reader) readBanner(at source) {
	if !strings.Contains(at.text, "CCL version ") {
		return
	}
	m := banner.FindStringSubmatch(at.text)
	switch {
	case m == nil:
	case r.latest == nil:
		r.banners.add(m[1], at)
	default:
		r.latest.Banners.add(m[1], at)
	}
}

func (r *reader) readAssignments(at source) {
	if !strings.Contains(at.text, "L_") || !strings.Contains(at.text, "=") {
		return
	}
	for _, m := range assignment.FindAllStringSubmatch(at.text, -1) {
		variable := Variable{Name: strings.Clone(m[1]), Value: strings.Clone(m[2])}
		r.log.Assignments.add(variable, source{at.line, strings.Clone(m[0])})
	}
}

func (r *reader) finish() {
	if r.banners != nil {
		r.log.Processes = []*Process{{File: r.log.File, FirstLine: r.banners[0].Line, Banners: r.banners}}
	}
	byPID := map[int][]*Process{}
	for _, p := range r.log.Processes {
		p.printing = nil
		byPID[p.PID] = append(byPID[p.PID], p)
	}
	merged := map[*Process]bool{}
	for _, same := range byPID {
		mergeMisnamed(same, merged)
	}
	r.log.Processes = slices.DeleteFunc(r.log.Processes, func(p *Process) bool { return merged[p] })
}

// mergeMisnamed gives lines back to their process when other output was glued to
// the host's name, or cut its start off. Such a name is far rarer than the true one.
func mergeMisnamed(samePID []*Process, merged map[*Process]bool) {
	const rarer = 4
	slices.SortStableFunc(samePID, func(a, b *Process) int { return b.Lines - a.Lines })
	for _, rare := range samePID {
		for _, usual := range samePID {
			if rare.Lines*rarer > usual.Lines || usual == rare {
				break
			}
			if !merged[usual] && (strings.HasSuffix(rare.Host, usual.Host) || strings.HasSuffix(usual.Host, rare.Host)) {
				usual.merge(rare)
				merged[rare] = true
				break
			}
		}
	}
}
