package errlog

import (
	"bufio"
	"fmt"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/input"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/flightrec"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/nccllog"
	"github.com/nccltune/nccltune/internal/format/textfile"
	"github.com/nccltune/nccltune/internal/lists"
)

// The limits of a file. A rank that times out gives about six events.
const (
	MaxLine   = 16 << 20
	MaxEvents = 500_000
	MaxFrames = 4_000_000
)

// A Log is what one file says, before its ranks are settled.
type Log struct {
	File string

	events    []Event
	tasks     map[int]int           // lines, by the launcher's number
	processes map[string]membership // by host and process id
	torchrun  bool
	cut       bool
}

// A membership is a process's place in the largest communicator that NCCL's log gives for it.
type membership struct{ rank, size int }

// IsEvidence reports whether the file tells of trouble in a distributed job.
// A traceback alone does not: it may be any program's.
func (l *Log) IsEvidence() bool {
	return slices.ContainsFunc(l.events, func(e Event) bool {
		isPlaced := e.Rank != Unknown || e.task != Unknown || e.process != "" || e.Position != Unknown
		return e.isTrouble() && (e.Kind != Failure || isPlaced)
	})
}

// A stream is the lines of one process, as far as prefixes tell processes apart.
type stream struct{ task, localRank, rank int }

type scanner struct {
	log      *Log
	line     int
	seen     map[int]bool
	world    int
	budget   textfile.Budget
	launcher launcherState
	// The tracebacks that were begun, and the frames of all stacks.
	begun, frames int

	tracebacks map[stream]*traceback
	nextSweep  int // the line from which old tracebacks are looked for again
	torn       map[stream]torn
	// latest has the index of the last event of a rank's own, which untagged lines may continue.
	latest map[stream]int
	// stacks has the index of the timeout whose stack is being printed.
	stacks map[stream]int
	// The C++ log's lines with one tag of a rank, and with two.
	taggedOnce, taggedTwice int
}

type traceback struct {
	frames   []flightrec.Frame // outermost first
	line     int               // the last that belonged to it
	harmless bool
}

// Read scans a file, as textfile.Decode returns it. With an error, the log has what came before it.
// It also stops, with no error, once the files of the job have spent their allowance of events.
func Read(name string, text *bufio.Reader, allowance *input.Allowance) (*Log, error) {
	s := scanner{
		log:  &Log{File: name, tasks: map[int]int{}, processes: map[string]membership{}},
		seen: map[int]bool{}, tracebacks: map[stream]*traceback{}, torn: map[stream]torn{},
		latest: map[stream]int{}, stacks: map[stream]int{},
	}
	defer s.dropRoleTags()
	lines := textfile.NewDecodedLines(name, text, MaxLine).AsLog()
	for lines.Scan() {
		s.line = lines.Number()
		before := s.weight()
		s.readLine(lines.Text())
		if added := s.weight() - before; added > 0 && !allowance.Spend(added) {
			break
		}
		if err := s.checkLimits(); err != nil {
			return s.log, diag.At(name, s.line, err)
		}
	}
	s.log.cut = s.endsTorn()
	return s.log, lines.Err()
}

func (s *scanner) checkLimits() error {
	const cause = "the file is past the limit of %d %s"
	const cure = "give the part around the failure"
	switch {
	case max(len(s.log.events), s.begun) > MaxEvents:
		return diag.Problem{Cause: fmt.Sprintf(cause, MaxEvents, "errors and timeouts"), Cure: cure}
	case s.frames > MaxFrames:
		return diag.Problem{Cause: fmt.Sprintf(cause, MaxFrames, "stack frames"), Cure: cure}
	}
	return s.budget.Err()
}

// weight is what has been read, in events.
func (s *scanner) weight() int {
	const framesPerEvent = 16
	return max(len(s.log.events), s.begun) + s.frames/framesPerEvent
}

// dropRoleTags forgets the ranks that turn out to have been torchrun's local ones.
func (s *scanner) dropRoleTags() {
	if s.taggedTwice <= s.taggedOnce {
		return
	}
	for i := range s.log.events {
		if e := &s.log.events[i]; e.soleTag {
			e.localRank = e.Rank
			e.Rank = Unknown
			e.Uncaught = false
		}
	}
}

func (s *scanner) add(e Event) {
	if e.isTrouble() && e.Rank != Unknown {
		s.latest[stream{e.task, e.localRank, Unknown}] = len(s.log.events)
	}
	s.log.events = lists.Push(s.log.events, e)
}

// keywords has a part of every line that matters. Most lines of a log have none, and cost only this search.
var keywords = []string{
	"CCL", "rror", "xception", "Traceback", "signal", "exitcode", "_rank: ", "ollective", "Root Cause",
	"time      :", "orld", "WORLD", "MEMBER", "NET/", "OMP_NUM", "will restart", "across cluster",
}

func (s *scanner) readLine(raw string) {
	from, line := cutLauncherTags(raw)
	if from.task != Unknown {
		s.log.tasks[from.task]++
	}
	e := Event{File: s.log.File, Line: s.line, Rank: Unknown, Work: unknownWork(), origin: from}
	if at := strings.Index(line, "[rank"); at >= 0 {
		s.noteRank(e, line[at:])
	}
	if strings.Contains(line, " NCCL INFO ") && !strings.Contains(line, "ProcessGroup") {
		s.readNCCLInfo(e, line)
		return
	}
	isExpected := len(s.tracebacks)+len(s.torn)+len(s.stacks) > 0
	if !isExpected && !containsAny(line, keywords) || isNativeFrame(line) {
		return
	}
	e.Time = findTime(raw)
	// A long line may be an error that quotes much, or progress bars with a message after them.
	const head, tail = 4 << 10, 12 << 10
	if len(line) > head+tail {
		s.readMessages(e, strings.Clone(line[:head]))
		line = strings.Clone(line[len(line)-tail:])
	}
	s.readMessages(e, line)
	s.expire()
}

func (s *scanner) readMessages(e Event, line string) {
	events := len(s.log.events)
	for _, message := range splitMessages(line) {
		if strings.TrimSpace(message) != "" {
			s.readMessage(e, message)
		}
	}
	if len(s.log.events) > events {
		s.budget.Spend(len(line))
	}
}

// isNativeFrame is true of the lines of a C++ stack, which are most of what a failing rank prints.
func isNativeFrame(line string) bool {
	_, rest, ok := strings.Cut(line, "frame #")
	return ok && strings.HasSuffix(rest, ")") && !strings.Contains(rest, ".cpp:") && !strings.Contains(rest, "[rank")
}

func (s *scanner) noteRank(e Event, tagged string) {
	rank, tags, _ := cutRankTags(tagged)
	key := 2*rank + min(tags-1, 1) // a sole tag may yet be dropped
	if tags > 0 && !s.seen[key] {
		s.seen[key] = true
		e.Kind = seen
		e.Rank = rank
		e.soleTag = tags == 1
		s.add(e)
	}
}

func (s *scanner) readNCCLInfo(e Event, line string) {
	if !strings.Contains(line, "anks ") {
		return
	}
	m := communicator.find(line)
	process := processOf(line)
	if m == nil || process == "" {
		return
	}
	place := membership{rank: toRank(m[1]), size: toRank(m[2])}
	s.noteWorld(e, place.size)
	if place.rank != Unknown && place.size > s.log.processes[process].size {
		s.log.processes[process] = place
		e.Kind = seen
		e.process = process
		s.add(e)
	}
}

// processOf names the process that printed one of NCCL's own lines.
func processOf(line string) string {
	l, ok := nccllog.Parse(line)
	if !ok {
		return ""
	}
	host := l.Before[strings.LastIndexAny(l.Before, " \t]:")+1:]
	return fmt.Sprint(textfile.Shorten(host), ":", l.PID)
}

// expire gives up on the continuations that have not come. Other ranks' lines may stand between the parts.
func (s *scanner) expire() {
	const tornLines = 8
	const stackLines = 200
	const every = 64
	for key, t := range s.torn {
		if s.line-t.event.Line > tornLines {
			delete(s.torn, key)
		}
	}
	if s.line%every != 0 {
		return
	}
	for key, i := range s.stacks {
		if s.line-s.log.events[i].Line > stackLines {
			delete(s.stacks, key)
		}
	}
	if s.line < s.nextSweep {
		return
	}
	s.nextSweep = s.line + len(s.tracebacks) // so that many ranks cost no more for each line
	for key, t := range s.tracebacks {
		if s.line-t.line > stackLines+len(s.tracebacks)*every {
			delete(s.tracebacks, key)
		}
	}
}
