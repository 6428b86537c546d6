package errlog

import (
	"regexp"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/ranks/flightrec"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/textfile"
)

// The operations of a Timeout that is not the watchdog's, and so has no number.
const (
	OpGloo   = "a Gloo operation"
	OpSetup  = "the setting up of a group"
	OpDeepEP = "a DeepEP exchange"
)

// causes tells an error by its words. The first that fits counts.
var causes = []struct {
	cause Cause
	words *regexp.Regexp
}{
	{OutOfMemory, regexp.MustCompile(`(?i)out ?of ?memory|\bMemoryError|oom[-_]kill|bad_alloc|` +
		`(?:can't|cannot) allocate memory|_ALLOC_FAILED`)},
	{DeviceError, regexp.MustCompile(`(?:CUDA|HIP|cuDNN) error|Cuda failure|CUBLAS_STATUS_|AcceleratorError|` +
		`ncclUnhandledCudaError|unhandled cuda error|uncorrectable (?:ECC|NVLink)`)},
	{WatchdogStuck, regexp.MustCompile(`watchdog got stuck|Heartbeat monitor timed out|monitor thread timeout`)},
	{Network, regexp.MustCompile(`NET/\w+ ?:.*(?:Got (?:completion|CQE)|completed with error|` +
		`async (?:fatal )?event.*(?:fatal|catastrophic|port error))|ibv_\w+ failed|` +
		`No route to host|Network is unreachable|Connection timed out`)},
	{PeerGone, regexp.MustCompile(`(?i)connection (?:closed|reset|refused|was likely closed)|broken ?pipe|` +
		`remote process exit|ncclRemoteError|ncclSystemError|unhandled system error|communicator was aborted|` +
		`DistNetworkError|connectFullMesh|failed to recv|Rendezvous\w+Error|software caused connection abort`)},
	{Killed, regexp.MustCompile(`Fatal Python error: (?:Segm|Bus|Ill)|Caught signal (?:7|11)\b|` +
		`terminated with signal SIG(?:KILL|SEGV|BUS)|DUE TO NODE FAILURE`)},
}

var (
	// exceptionLine is the last line of a traceback.
	exceptionLine = newPattern(`(?:^|[\s:\]>)])((?:\w+\.)*(?:[A-Z]\w*)?`+
		`(?:Error|Exception|Interrupt|StopIteration)(?:: .*|\s*$))`,
		"Error", "Exception", "Interrupt", "StopIteration")
	anyException = regexp.MustCompile(`^ (?:\w+\.)*[A-Z]\w+(?:: |$)`)
	// collectiveFrame is a line of the stack that the watchdog prints from 2.7 on.
	collectiveFrame = regexp.MustCompile(`#\d+ (\S+) from (.+):(\d+)\s*$`)

	// nativeError is an error that stands outside any traceback.
	nativeError = newPattern(`(?:terminated with exception: |what\(\): +|NCCL WARN |Work[A-Z]CCL\(.*\) raised `+
		`the following async exception: |slurmstepd(?:-\S+)?: error: )(.*)|`+
		`(NET/\w+ ?:.*|Fatal Python error.*|Caught signal.*|ProcessGroupNCCL's watchdog got stuck for \d+ seconds|`+
		`Heartbeat monitor timed out|NCCL monitor thread timeout)`,
		"exception: ", "what()", "NCCL WARN", "slurmstepd", "NET/", "Fatal", "Caught signal", "got stuck", "monitor")
	// shutdown is what a launcher raises, or a process that it stops.
	shutdown = regexp.MustCompile(`ChildFailedError|SignalException|KeyboardInterrupt|CalledProcessError|` +
		`ProcessRaisedException|ProcessExitedException.*(?:SIGABRT|SIGTERM|exit code)|` +
		`killed by signal: (?:Term|Abort)|` +
		`ActorDiedError|RayActorError|EngineDeadError|CancelledError`)
	warningLevel = regexp.MustCompile(`^(?:\[?[WIV]\d{3,4} |\[[WI] )`)
	warningWord  = newPattern(`\bWARNING\b|Warning: `, "WARNING", "Warning: ")

	// ofTheJob marks an exception as one of the job's own connections, and not of a download or a logger.
	ofTheJob = regexp.MustCompile(`^(?:(?:torch|ray|zmq)\.|RuntimeError|Dist\w+Error|Rendezvous)|` +
		`^(?:BrokenPipe|ConnectionReset|ConnectionRefused)Error|NCCL|nccl|[Gg]loo|TCPStore`)

	glooTimeout = regexp.MustCompile(`Timed out waiting \d+ms for (?:recv|send) operation|` +
		`Application timeout caused pair closure|successfully reached monitoredBarrier`)
	deepEPTimeout = regexp.MustCompile(`DeepEP error: .*timeout`)
	setupTimeout  = regexp.MustCompile(`wait timeout after|Socket Timeout|` +
		`Timed out after \d+ seconds waiting for clients|` +
		`Timed out initializing process group|client socket has timed out|NCCL timeout in`)
	verdictWords = newPattern(`(?:Detected mismatch between collectives|DDP expects same model|`+
		`Ranks? [\d, ]+ failed to pass `+
		`monitoredBarrier|\[[\d, ]+\] (?:finished collective #|joined but didn't|are the lagging ranks)).*`,
		"Detected mismatch", "DDP expects", "monitoredBarrier", "collective #", "lagging ranks")
)

func isWarning(text string) bool { return warningLevel.MatchString(text) || warningWord.matches(text) }

func findCause(text string) (Cause, bool) {
	for _, c := range causes {
		if c.words.MatchString(text) {
			return c.cause, true
		}
	}
	return Exception, false
}

// parseException fills e from the last line of a traceback, unless that only tells of a shutdown.
func parseException(e *Event, text string) bool {
	e.Text = excerpt(text)
	switch {
	case shutdown.MatchString(text):
		return false
	case glooTimeout.MatchString(text):
		e.Kind = Timeout
		e.Op = OpGloo
	case setupTimeout.MatchString(text):
		e.Kind = Timeout
		e.Op = OpSetup
	case deepEPTimeout.MatchString(text):
		e.Kind = Timeout
		e.Op = OpDeepEP
	default:
		e.Kind = Failure
		e.Cause, _ = findCause(text)
		if e.Cause >= Network && !ofTheJob.MatchString(e.Text) {
			e.Cause = Exception
		}
	}
	return true
}

// parseNativeError fills e from an error of NCCL, of the watchdog's thread or of the system, if its cause is known.
func parseNativeError(e *Event, message string) bool {
	m := nativeError.find(message)
	if m == nil || strings.Contains(message, "etrying") || strings.Contains(message, " NCCL INFO ") {
		return false
	}
	text := m[1] + m[2]
	cause, known := findCause(text)
	if !known {
		return false
	}
	e.Kind = Failure
	e.Cause = cause
	e.Text = excerpt(text)
	e.Uncaught = strings.Contains(message, "terminated with exception")
	e.Belated = cause == OutOfMemory && strings.Contains(message, "slurmstepd")
	e.Work = parseGroup(message)
	if e.Rank == Unknown && e.Group.IsDefault() {
		e.Rank = e.Position
	}
	return true
}

// cutPythonFrame finds `File "a.py", line 3, in f`. A regular expression would take half of a traceback's time.
func cutPythonFrame(text string) (function, file, line string, ok bool) {
	before, after, hasLine := strings.Cut(text, `", line `)
	if !hasLine {
		return "", "", "", false
	}
	quote := strings.LastIndexByte(before, '"')
	hasFile := strings.HasSuffix(before[:quote+1], `File "`)
	file = before[quote+1:]
	line, rest := cutDigits(after)
	function, hasFunction := strings.CutPrefix(rest, ", in ")
	if end := strings.IndexAny(function, " \t"); end >= 0 {
		function = function[:end]
	}
	if !hasFile || !hasFunction || function == "" || file == "" || line == "" {
		return cutPythonFrame(after) // another frame may follow one that was cut
	}
	return function, file, line, true
}

func (s *scanner) keepFrame(function, file, line string) flightrec.Frame {
	const frameBytes = 40
	s.frames++
	s.budget.Spend(frameBytes + len(function) + len(file))
	return flightrec.Frame{Function: excerpt(function), File: excerpt(file), Line: toNumber(line)}
}

// excerpt copies as much of a message as a finding can quote.
func excerpt(text string) string {
	const most = 300
	return strings.Clone(textfile.Valid(diag.Cut(strings.TrimSpace(text), most, " ...")))
}
