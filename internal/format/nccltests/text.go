package nccltests

import (
	"cmp"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/nccllog"
	"github.com/nccltune/nccltune/internal/format/textfile"
	"github.com/nccltune/nccltune/internal/nccl"
)

// A stage is how far a test's output has come. Each is printed once, so going
// back to one starts the next test.
type stage int

const (
	nothing stage = iota
	versionLine
	nameLine
	parameterLine
	rankLines
	tableLines
	footerLines
)

type textReader struct {
	name     string
	line     int
	prefixes prefixes
	hosts    hosts
	script   script
	tests    []Test
	skipped  diag.Tally
	kept     int // rows and rank lines of the finished tests
	budget   textfile.Budget
	err      error // a limit was passed

	stage    stage
	promised int               // line of a heading that announces a run
	shared   map[string]string // the setting of a heading above an earlier test
	test     Test
	devices  []device
	table    tableReader
}

func newTextReader(name string) *textReader {
	t := &textReader{name: name, hosts: hosts{}, script: newScript()}
	t.finish()
	return t
}

func readText(name string, r io.Reader) ([]Test, []diag.Problem, error) {
	t := newTextReader(name)
	lines := textfile.NewLogLines(name, r, MaxLine)
	for t.err == nil && lines.Scan() {
		t.readLine(lines.Number(), lines.Text())
	}
	t.finish()
	return t.tests, append(t.skipped.Problems(), lines.Clipped()...), cmp.Or(t.err, lines.Err())
}

func (t *textReader) readLine(number int, line string) {
	const longest = 64 << 10 // of a line that is searched
	line = line[:min(len(line), longest)]
	t.line = number
	for _, part := range t.prefixes.split(line) {
		t.read(part)
	}
	if t.kept+t.test.entries()+len(t.devices) > MaxRows {
		t.err = diag.At(t.name, number, errTooManyRows)
	} else if len(t.tests) >= MaxTests {
		t.err = diag.At(t.name, number, ErrTooManyTests)
	} else if err := t.budget.Err(); err != nil {
		t.err = diag.At(t.name, number, err)
	}
}

func (t *textReader) finish() {
	if t.stage == nothing {
		t.test.Line = t.promised
	}
	if t.test.Line > 0 {
		t.endRow()
		t.test.place(t.devices)
		t.test.takeHeading(t.shared)
		t.test.Conditions = t.test.clues.conditions(len(t.test.logged) > 0)
		t.test.clues = clues{}
		t.kept += t.test.entries() + len(t.devices)
		t.tests = append(t.tests, t.test)
	}
	t.stage = nothing
	t.promised = 0
	t.shared = nil
	t.devices = nil
	t.table = tableReader{}
	t.test = Test{
		Aggregated: 1, Variables: maps.Clone(t.script.exported), nodesByRanks: map[int]int{}, clues: newClues(),
		selections: map[nccllog.Selection]bool{}, logged: map[nccl.Collective]bool{},
	}
}

func (t *textReader) enter(s stage) {
	if s < t.stage || s == t.stage && s < rankLines {
		t.finish()
	}
	if t.stage == nothing {
		t.test.Line = t.line
		t.test.clues.echoed, t.shared = t.script.start()
	}
	t.stage = s
}

var failure = regexp.MustCompile(`:? (?:pid \d+: )?(Test (?:NCCL |CUDA |HIP )?failure.*|Test timeout.*)`)

// killed matches what shells, mpirun, srun and UCX say of a process that crashed.
var killed = regexp.MustCompile(`Segmentation fault|Bus error|Illegal instruction|Aborted \(core dumped\)` +
	`|(?:exited on|Caught) signal (?:4|6|7|11)\b`)

func (t *textReader) read(text string) {
	if log, ok := nccllog.Parse(text); ok {
		if !strings.ContainsAny(log.Before, " \t") {
			t.hosts.add(log.Before)
		}
		t.pieces(t.hosts.trim(log.Before))
		t.ncclSays(log.Message)
		if strings.Contains(text, " NCCL INFO ") {
			t.test.clues.ncclSays(log.Message)
		}
		return
	}
	if strings.Contains(text, " Test ") {
		if m := failure.FindStringSubmatchIndex(text); m != nil {
			t.pieces(t.hosts.trim(text[:m[0]]))
			if t.test.Failure == "" {
				t.enter(max(t.stage, versionLine))
				t.test.Failure = keep(text[m[2]:m[3]])
				t.test.FailureLine = t.line
			}
			return
		}
	}
	switch {
	case t.pieces(text) || t.comment(text):
	case t.stage != nothing && t.stage < footerLines && killed.MatchString(text):
		t.noteKilled(text)
	case t.stage == tableLines && prefixedRow.MatchString(text):
		t.endRow()
		t.skip(t.line, "skipped a row that follows other text on its line")
	default:
		t.scriptSays(text)
	}
}

func (t *textReader) noteKilled(text string) {
	if t.test.Failure == "" {
		t.test.Failure = keep(killed.FindString(text))
		t.test.FailureLine = t.line
	}
}

var (
	setByEnvironment = regexp.MustCompile(`^NCCL_` + forcingNames + ` set by environment to (\S+?)\.?$`)
	libraryVersion   = regexp.MustCompile(`^[NR]CCL version (?:: )?(\d+\.\d+\.\d+)`)
)

func (t *textReader) ncclSays(message string) {
	if name, _, found := strings.Cut(message, " set by environment"); found {
		t.test.noteVariable(name)
	} else if strings.HasPrefix(message, "TUNER/Plugin: Using ") && !strings.Contains(message, " internal ") {
		t.test.noteTuner()
	}
	if s, ok := nccllog.ParseSelection(message); ok {
		s.Predicted = 0
		s.Bypass = keep(s.Bypass)
		t.test.selections[s] = true
		t.test.logged[s.Collective] = t.test.logged[s.Collective] || s.Named
	} else if function, _, found := strings.Cut(message, ": opCount "); found {
		if c, err := nccl.ParseCollective(function); err == nil {
			t.test.logged[c] = true
		}
	} else if c, ok := nccllog.ParseCommunicator(message); ok && c.Nodes > 0 {
		t.test.nodesByRanks[c.Ranks] = c.Nodes
	} else if m := setByEnvironment.FindStringSubmatch(message); m != nil {
		t.test.Variables[keep(m[1])] = keep(m[2])
	} else if m := libraryVersion.FindStringSubmatch(message); m != nil {
		t.test.NCCLVersion = keep(m[1])
	}
}

var (
	versions   = regexp.MustCompile(`^nccl-tests version .*nccl-library=(\d{1,6})`)
	aggregated = regexp.MustCompile(`agg iters: (\d{1,6})`)
	lastSize   = regexp.MustCompile(`maxBytes (\d{1,19}) `)
	rankLine   = regexp.MustCompile(
		`^Rank\s+(\d{1,9})(?:\s+Group\s+(\d+))?(?:\s+Pid\s+\d+)?\s+on\s+(\S+)\s+device\s+(\d+)\s*(?:\[[^\]]*\])?\s*(.*)`)
	outOfBound = regexp.MustCompile(`^Out of bounds values\s*:\s*(\d+)\s*(\w*)`)
)

// comment reads the lines around the table, and reports whether it knew this one.
func (t *textReader) comment(line string) bool {
	before, text, found := strings.Cut(line, "#")
	if !found {
		before = ""
		text = line // the first release left some unmarked
	}
	text = strings.TrimSpace(text)
	fields := strings.Fields(text)
	switch {
	case strings.HasPrefix(text, "nccl-tests version "):
		t.enter(versionLine)
		if m := versions.FindStringSubmatch(text); m != nil {
			t.test.NCCLVersion = release(atoi(m[1]))
		}
	case strings.HasPrefix(text, "Collective test starting: "):
		t.enter(nameLine)
		t.test.Binary = keep(text[strings.LastIndexAny(text, " /")+1:])
	case strings.HasPrefix(text, "nThread "):
		t.enter(parameterLine)
		t.test.clues.readParameters(text)
		if m := aggregated.FindStringSubmatch(text); m != nil {
			t.test.Aggregated = max(atoi(m[1]), 1)
		}
		if m := lastSize.FindStringSubmatch(text); m != nil {
			t.test.LastBytes, _ = strconv.ParseUint(m[1], 10, 64)
		}
	case t.test.clues.readMode(text):
	case strings.HasPrefix(text, "Rank "):
		return t.rank(text)
	case len(fields) == 1 && fields[0] == "in-place":
		t.table.inPlaceOnly = true
	case slices.Contains(fields, "algbw") && (fields[0] == "size" || fields[0] == "bytes"):
		t.enter(tableLines)
		t.table.header(fields)
		t.test.CPUTime = slices.Contains(fields, "cputime")
	case strings.HasPrefix(text, "Avg bus bandwidth") && t.stage != nothing:
		t.endRow()
		t.stage = footerLines
	case outOfBound.MatchString(text):
		m := outOfBound.FindStringSubmatch(text)
		t.test.OutOfBounds = t.test.OutOfBounds || m[1] != "0" || m[2] == "FAILED"
	default:
		return false
	}
	t.prefixes.learn(before)
	return true
}

func (t *textReader) rank(text string) bool {
	m := rankLine.FindStringSubmatch(keep(text))
	if m == nil {
		return false
	}
	if m[1] == "0" && len(t.devices) > 0 {
		t.finish()
	}
	if t.stage != tableLines || len(t.test.Rows) > 0 {
		t.enter(rankLines)
	}
	t.hosts.add(m[3])
	t.budget.Spend(len(text))
	t.devices = append(t.devices, device{
		rank: atoi(m[1]), group: atoi(m[2]), host: keep(m[3]), index: atoi(m[4]), gpu: keep(m[5]), ranks: 1,
	})
	return true
}

func (t *textReader) skip(line int, cause string) {
	t.skipped.Add(diag.Problem{
		File: t.name, Line: line, Cause: cause,
		Cure: "keep other output out of the table, with NCCL_DEBUG_FILE for NCCL's",
	})
}

// atoi is for text that a pattern has shown to be digits, or empty.
func atoi(s string) int {
	n, _ := strconv.Atoi(s)
	return n
}
