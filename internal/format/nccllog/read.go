package nccllog

import (
	"io"
	"regexp"
	"slices"
	"strings"
	"unsafe"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/textfile"
)

// MaxLine is the longest line of a job's output.
const MaxLine = 16 << 20

// Read streams a job's output, which messages call name, and keeps what NCCL
// says there of its set-up. Lines may have any prefix, and be torn by other
// output. With an error, the log has what came before it.
func Read(name string, r io.Reader) (*Log, error) {
	return new(Reader).Read(name, textfile.NewLines(name, r, MaxLine), func(int, []byte) {})
}

// A Reader reads one log after another. The ranks of a job print much the same
// lines, so it parses each only once. Its zero value is ready.
type Reader struct {
	// SawHost, if it is set, is told the host of each new process whose line begins with that name.
	SawHost func(name string)

	matches     map[formKey]match
	connections map[string]Connection
	texts       map[string]string

	log       *Log
	processes map[processKey]*Process
	latest    *Process
	budget    textfile.Budget
	// banners wait for a process to print.
	banners Values[string]
}

type processKey struct {
	host string
	pid  int
}

// Only so much of a line is read: more than NCCL's buffer holds, or a listing of the environment needs.
const (
	longestMessage = 2 << 10
	longestOther   = 64 << 10
)

// processBytes is about the memory that a Process takes, with the usual values.
const processBytes = 4 << 10

// maxRemembered bounds each of a Reader's memories.
const maxRemembered = 1 << 14

// Read is like the function of that name. It hands on each line that is not NCCL's, or
// that has cells of a table before NCCL's part. The bytes hold only during that call.
func (r *Reader) Read(name string, lines *textfile.Lines, other func(number int, line []byte)) (*Log, error) {
	if r.texts == nil {
		r.matches = map[formKey]match{}
		r.connections = map[string]Connection{}
		r.texts = map[string]string{}
	}
	r.log = &Log{File: name}
	r.processes = map[processKey]*Process{}
	r.latest = nil
	r.budget = textfile.Budget{}
	r.banners = nil
	for lines.Scan() {
		line := lines.Bytes()
		// To copy every line would take a quarter of the time. Whatever outlives its line passes through keep.
		text := unsafe.String(unsafe.SliceData(line), len(line)) //nolint:gosec // as above
		if !r.read(lines.Number(), text) {
			other(lines.Number(), line)
		}
		if err := r.budget.Err(); err != nil {
			r.finish()
			return r.log, diag.At(name, lines.Number(), err)
		}
	}
	r.finish()
	return r.log, lines.Err()
}

// keep copies text out of the line that is being read, once for all who say the same.
func (r *Reader) keep(text string) string {
	kept, known := r.texts[text]
	if !known {
		kept = strings.Clone(text)
		if len(r.texts) < maxRemembered {
			r.texts[kept] = kept
		}
	}
	return kept
}

// read reports whether the line was NCCL's alone, but for a prefix.
func (r *Reader) read(number int, text string) bool {
	var line Line
	if !r.findLast(&line, text) {
		r.readOther(source{line: number, text: text[:min(len(text), longestOther)]})
		return false
	}
	r.log.Lines++
	p := r.process(line.Before, line.PID, number)
	p.Lines++
	hasPrefix := len(line.Before) > len(p.Host)
	if hasPrefix && strings.IndexByte(line.Before, '"') >= 0 {
		line.Message = beforeClosingQuote(line.Message)
	}
	at := source{line: number, text: r.trimSuffixes(line.Message)}
	if len(at.text) > longestMessage {
		at.text = textfile.Shorten(at.text)
	}
	if line.Warning {
		known := len(p.Warnings)
		p.Warnings.add(withoutNumbers(at.text), at)
		r.budget.Spend((len(p.Warnings) - known) * 2 * len(at.text))
	}
	r.readMessage(p, line.Device, at)
	return !hasPrefix || !strings.Contains(strings.TrimLeft(line.Before, " "), "  ")
}

// findLast finds the last of NCCL's lines in text. Any before it has lost its end.
func (r *Reader) findLast(line *Line, text string) (found bool) {
	for at := indexMark(text); at >= 0; at = indexMark(text) {
		if !line.parseAt(text, at) {
			text = text[at+len(mark)-1:]
			continue
		}
		if found {
			r.log.Torn++
		}
		found = true
		text = line.Message
	}
	return found
}

// beforeClosingQuote ends a message that is a field of JSON or CSV, as log services export them.
func beforeClosingQuote(message string) string {
	for i := 0; i < len(message); i++ {
		switch message[i] {
		case '\\':
			i++
		case '"':
			field := strings.TrimSuffix(message[:i], `\n`)
			return strings.TrimSuffix(field, `\r`)
		}
	}
	return message
}

// trimSuffixes removes what Ray or a colour put after a message.
func (r *Reader) trimSuffixes(message string) string {
	if message == "" {
		return message
	}
	switch message[len(message)-1] {
	case ']', 'm', ')':
		if before, leftOut := CutRepeated(message); leftOut > 0 {
			r.log.Deduplicated = true
			message = before
		}
		message, _, _ = strings.Cut(message, "\x1b")
	}
	for strings.HasSuffix(message, " ") {
		message = message[:len(message)-1]
	}
	return message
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

// process is told all that stands before the process id.
func (r *Reader) process(before string, pid, line int) *Process {
	if r.latest != nil && r.latest.PID == pid && r.latest.Host == before {
		return r.latest
	}
	host := hostAtEnd(before)
	p := r.processes[processKey{host, pid}]
	if p == nil {
		p = &Process{File: r.log.File, Host: r.keep(host), PID: pid, FirstLine: line, Banners: r.banners}
		r.budget.Spend(processBytes + len(p.Host))
		r.banners = nil
		r.processes[processKey{p.Host, pid}] = p
		r.log.Processes = append(r.log.Processes, p)
		if r.SawHost != nil && before == host {
			r.SawHost(p.Host)
		}
	}
	r.latest = p
	return p
}

// withoutNumbers puts # for each run of digits, with the hexadecimal ones that follow it.
func withoutNumbers(text string) string {
	var out strings.Builder
	out.Grow(len(text))
	inNumber := false
	for _, c := range []byte(text) {
		switch {
		case inNumber && strings.IndexByte("0123456789abcdefx", c) >= 0:
		case '0' <= c && c <= '9':
			inNumber = true
			out.WriteByte('#')
		default:
			inNumber = false
			out.WriteByte(c)
		}
	}
	return out.String()
}

var (
	banner     = regexp.MustCompile(`[NR]CCL version (?:: )?(\d+\.\d+\.\d+)\S*(?:\+cuda|\+hip|-HEAD)`)
	gpuOfRank  = regexp.MustCompile(`#\s+Rank\s+\d+\s.*\sdevice\s+\d+\s+\[[^\]]*\]\s+(\w[\w ()+./-]*\w)\s*$`)
	assignment = regexp.MustCompile(`\b(N?C{1,3}LL?_[A-Z0-9_]+)=["']?([^\s"';]*)`)
)

// readOther reads a line that names no process.
func (r *Reader) readOther(at source) {
	if strings.IndexByte(at.text, 'L') >= 0 {
		r.readBanner(at)
		r.readAssignments(at)
	}
	if strings.IndexByte(at.text, '#') >= 0 && strings.Contains(at.text, " device ") {
		if m := gpuOfRank.FindStringSubmatch(at.text); m != nil {
			r.log.GPUs.add(r.keep(m[1]), at)
		}
	}
}

func (r *Reader) readBanner(at source) {
	if !strings.Contains(at.text, "CCL version ") {
		return
	}
	m := banner.FindStringSubmatch(at.text)
	switch {
	case m == nil:
	case r.latest == nil:
		r.banners.add(r.keep(m[1]), at)
	default:
		r.latest.Banners.add(r.keep(m[1]), at)
	}
}

func (r *Reader) readAssignments(at source) {
	if !strings.Contains(at.text, "L_") || !strings.Contains(at.text, "=") {
		return
	}
	for _, m := range assignment.FindAllStringSubmatch(at.text, -1) {
		variable := Variable{Name: r.keep(m[1]), Value: r.keep(m[2])}
		r.log.Assignments.add(variable, source{line: at.line, text: m[0]})
	}
}

func (r *Reader) finish() {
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
