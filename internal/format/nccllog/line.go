// Package nccllog reads the lines that NCCL prints under NCCL_DEBUG, in the
// forms of every release.
package nccllog

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/internal/nccl"
)

// A Line is one of NCCL's, which may have landed in the middle of another program's.
type Line struct {
	// Before is all that stands before the process id: whatever was on the
	// line already, a timestamp perhaps, and the host name, with no separator.
	Before  string
	PID     int
	Device  int
	Warning bool
	Message string
}

// place is where in NCCL's source a warning comes from.
var place = regexp.MustCompile(` \S+:\d+(?: \(\S+\))?$`)

// Parse finds the first of NCCL's lines in text.
func Parse(text string) (l Line, ok bool) {
	at := indexMark(text)
	ok = at >= 0 && l.parseAt(text, at)
	return l, ok
}

const mark = " NCCL "

// indexMark looks for the mark by its rarest letter. A log can have many millions of
// lines, and a general search or a pattern would take most of their time.
func indexMark(text string) int {
	const letter = len(" NCC")
	for from := letter; from < len(text); {
		next := strings.IndexByte(text[from:], 'L')
		if next < 0 {
			break
		}
		start := from + next - letter
		if strings.HasPrefix(text[start:], mark) {
			return start
		}
		from += next + 1
	}
	return -1
}

// parseAt reads the line whose mark is at an index. If there is none, it changes nothing.
func (l *Line) parseAt(text string, at int) bool {
	head := text[:at]
	level := "INFO"
	message, isInfo := strings.CutPrefix(text[at+len(mark):], "INFO ")
	if !isInfo {
		level, message, _ = strings.Cut(message, " ")
	}
	if level != "INFO" && level != "WARN" && level != "TRACE" && level != "ATTN" {
		return false
	}
	if !strings.HasSuffix(head, "]") {
		head = place.ReplaceAllString(head, "")
	}
	// What is left ends in ":pid:tid [device]".
	head, closed := strings.CutSuffix(head, "]")
	head, device, hasDevice := cutNumber(head, '[')
	head, spaced := strings.CutSuffix(head, " ")
	head, _, hasThread := cutNumber(head, ':')
	head, pid, hasPID := cutNumber(head, ':')
	if !closed || !hasDevice || !spaced || !hasThread || !hasPID {
		return false
	}
	*l = Line{Before: head, PID: pid, Device: device, Warning: level == "WARN", Message: message}
	return true
}

// cutNumber takes a separator and a whole number from the end of text.
func cutNumber(text string, separator byte) (before string, n int, found bool) {
	const mostDigits = 18
	start := len(text)
	for weight := 1; start > 0 && '0' <= text[start-1] && text[start-1] <= '9'; weight *= 10 {
		start--
		n += weight * int(text[start]-'0')
	}
	digits := len(text) - start
	if start > 0 && text[start-1] == '-' {
		start--
		n = -n
	}
	if digits == 0 || digits > mostDigits || start == 0 || text[start-1] != separator {
		return text, 0, false
	}
	return text[:start-1], n, true
}

// A Selection is a TUNING line: what rank 0 of some communicator chose for a call.
type Selection struct {
	// Collective is known only if Named, which it is from NCCL 2.23.
	Collective nccl.Collective
	Named      bool
	// Bytes is one rank's share if PerRank, which it is from NCCL 2.24.
	Bytes   uint64
	PerRank bool
	// Setting has a channel count from NCCL 2.24.
	nccl.Setting
	// Predicted is the winning cost in microseconds, up to NCCL 2.23.
	Predicted float64
	// Bypass names the kind of kernel, such as "Symmetric" or "Copy Engine",
	// if it is one that no tuner chooses. Setting is then the default.
	Bypass string
}

// TunerBytes is the size of the call as a tuner sees it.
func (s Selection) TunerBytes(ranks int) uint64 {
	if s.PerRank {
		return s.Collective.TunerBytes(s.Bytes, ranks)
	}
	return s.Bytes
}

var selection = regexp.MustCompile(`^(?:(\w+)(?: \[([\w ]+)\])?: )?(\d{1,19}) Bytes -> ` +
	`(?:Algo (\w+) proto (\w+)(?: time ([\d.]+)| channel\{Lo\.\.Hi\}=\{(\d{1,3})\.\.(\d{1,3})\})?)?`)

// ParseSelection reads the Message of a Line.
func ParseSelection(message string) (s Selection, ok bool) {
	if !strings.Contains(message, " Bytes -> ") {
		return s, false
	}
	m := selection.FindStringSubmatch(message)
	if m == nil {
		return s, false
	}
	s = Selection{Named: m[1] != "", Bypass: m[2], Setting: nccl.DefaultSetting}
	if s.Named && s.Collective.UnmarshalText([]byte(m[1])) != nil {
		return s, false
	}
	s.Bytes, _ = strconv.ParseUint(m[3], 10, 64)
	s.Predicted, _ = strconv.ParseFloat(m[6], 64)
	if s.Bypass != "" {
		s.PerRank = true
		return s, true
	}
	if algorithm, err := strconv.Atoi(m[4]); err == nil {
		protocol, err := strconv.Atoi(m[5])
		s.Pair = nccl.Pair{Algorithm: nccl.Algorithm(algorithm), Protocol: nccl.Protocol(protocol)}
		return s, err == nil && algorithm < nccl.NumAlgorithms && protocol < nccl.NumProtocols
	}
	if m[7] != "" {
		low, _ := strconv.Atoi(m[7])
		high, _ := strconv.Atoi(m[8])
		s.Channels = max(high-low+1, 0)
	}
	s.PerRank = true
	known := s.Algorithm.UnmarshalText([]byte(m[4])) == nil && s.Protocol.UnmarshalText([]byte(m[5])) == nil
	return s, known && s.Exact()
}
