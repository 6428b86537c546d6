package errlog

import (
	"strings"
	"time"
)

// Signals, as an Event's Status has them.
const (
	Aborted    = -6
	segfault   = -11
	busError   = -7
	killed     = -9
	Terminated = -15
)

var (
	workerFailed = newPattern(`failed \(exitcode: (-?\d+)\) local_rank: (\d+)`, "exitcode")
	summaryRank  = newPattern(`\brank +: (\d+) \(local_rank: (\d+)\)`, "(local_rank")
	summaryCode  = newPattern(`\bexitcode +: (-?\d+) \(pid`, "exitcode")
	srunError    = newPattern(`srun: error: \S+: task(?:s [\d,-]+| (\d+)): `+
		`(?:Exited with exit code (\d+)|(.*))`, "srun: ")
	mpirunSignal = newPattern(`noticed that process rank (\d+) .* exited on signal (\d+)`, "noticed that")
	statedWorld  = newPattern(`(?i)(?:\bworld[_ ]size['"]?\s*[=:]\s*|MEMBER: \d+/)(\d+)\b`,
		"orld", "WORLD", "MEMBER")
	communicator = newPattern(`\brank (\d+) n[rR]anks (\d+) `, "anks ")

	srunEndings = map[string]int{
		"Killed": killed, "Segmentation fault": segfault, "Bus error": busError, "Aborted": Aborted,
	}
)

// launcherState is what the launcher's earlier lines said.
type launcherState struct {
	signalled int  // workers that torchrun has told to stop
	rootCause bool // torchrun's summary has come to the first failure
	entry     Event
	entryTime time.Time
	srunSpoke bool
}

// readLauncher reports whether a message is the launcher's.
func (s *scanner) readLauncher(e Event, message string) bool {
	if s.readTorchrun(e, message) || s.readSummary(e, message) {
		return true
	}
	e.Kind = Exit
	if m := mpirunSignal.find(message); m != nil {
		e.Text = excerpt(message)
		e.task = toRank(m[1])
		e.Status = -int(toNumber(m[2]))
		e.First = true
		s.add(e)
		return true
	}
	m := srunError.find(message)
	if m == nil {
		return false
	}
	e.Text = excerpt(message)
	e.task = toRank(m[1])
	if strings.HasPrefix(m[3], "Out Of Memory") {
		e.Kind = Failure
		e.Cause = OutOfMemory
		e.Belated = true
		s.add(e)
		return true
	}
	e.Status = srunEndings[strings.TrimSuffix(strings.TrimSpace(m[3]), " (core dumped)")]
	if m[2] != "" {
		e.Status = int(toNumber(m[2]))
	}
	e.First = !s.launcher.srunSpoke
	s.launcher.srunSpoke = true
	if e.Status != 0 {
		s.add(e)
	}
	return true
}

func (s *scanner) readTorchrun(e Event, message string) bool {
	switch {
	case strings.Contains(message, "closing signal"):
		s.launcher.signalled++
		return true
	case strings.Contains(message, "Setting OMP_NUM_THREADS"):
		e.Kind = launched
		s.launcher = launcherState{}
	case strings.Contains(message, "will restart worker group"):
		e.Kind = willRestart
	default:
		m := workerFailed.find(message)
		if m == nil {
			return false
		}
		e.Kind = Exit
		e.Status = int(toNumber(m[1]))
		e.localRank = toRank(m[2])
		e.First = true
		e.Text = excerpt(m[0])
		s.add(e)
		e.Kind = hostStopped
		e.count = s.launcher.signalled + 1
		s.launcher.signalled = 0
	}
	s.log.torchrun = true
	s.add(e)
	clear(s.seen)
	s.world = 0
	return true
}

// readSummary reads the table with which torchrun ends.
func (s *scanner) readSummary(e Event, message string) bool {
	state := &s.launcher
	if strings.Contains(message, "Root Cause (first observed") {
		state.rootCause = true
		return true
	}
	if strings.Contains(message, " time      : ") {
		state.entryTime = findTime(message)
		return true
	}
	if m := summaryRank.find(message); m != nil {
		state.entry = e
		state.entry.Kind = Exit
		state.entry.Rank = toRank(m[1])
		state.entry.localRank = toRank(m[2])
		state.entry.soleTag = false
		return true
	}
	m := summaryCode.find(message)
	if m == nil || state.entry.Kind != Exit || state.entry.task != e.task {
		return false
	}
	state.entry.Status = int(toNumber(m[1]))
	state.entry.First = state.rootCause
	state.entry.Time = state.entryTime
	s.log.torchrun = true
	s.add(state.entry)
	state.entry = Event{}
	state.rootCause = false
	return true
}

// noteWorld keeps a size of the job that a line states.
func (s *scanner) noteWorld(e Event, size int) {
	if size > s.world {
		s.world = size
		e.Kind = worldSize
		e.count = size
		s.add(e)
	}
}
