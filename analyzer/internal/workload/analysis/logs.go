package analysis

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/workload"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/nccllog"
	"github.com/nccltune/nccltune/internal/format/textfile"
	"github.com/nccltune/nccltune/internal/nccl"
)

// recentCalls is how far a TUNING line may come after its COLL line.
const recentCalls = 512

// The limits on all logs together.
const (
	maxLogMembers = 1_000_000
	maxLogShapes  = 10_000
	longestHost   = 255
)

var errLogLimit = diag.Problem{
	Cause: fmt.Sprintf("skipped a line past the limit of %d processes and communicators, or of %d shapes",
		maxLogMembers, maxLogShapes),
	Cure: "give the logs of fewer ranks",
}

// logs keeps a ledger apart, because how many nodes a communicator has may only
// be known at the end.
type logs struct {
	ledger
	processes map[int][]*process // by id, which hosts can share
	loggers   map[*account]*loggers
	// members counts the processes and their communicators.
	members int
}

// loggers are those that printed the COLL lines of an account.
type loggers struct {
	gpus      map[gpu]bool
	commRanks map[int]bool // has unknownRank if a call's INIT line is absent
}

const unknownRank = -1

type process struct {
	host  string
	comms map[string]nccllog.Communicator
	// recent is the last calls, to find the one that a TUNING line is about.
	recent []loggedCall
	calls  int
}

type loggedCall struct {
	account *account
	bytes   uint64
	device  int32
	leads   bool // on rank 0, as far as is known
}

type gpu struct {
	*process
	device int
}

// process allows for other output having run into the start of a host's name.
func (l *logs) process(line nccllog.Line) *process {
	host := line.Before[strings.LastIndexAny(line.Before, " \t:]>")+1:]
	host = host[max(0, len(host)-longestHost):]
	for _, p := range l.processes[line.PID] {
		if strings.HasSuffix(host, p.host) {
			return p
		}
		if strings.HasSuffix(p.host, host) {
			p.host = strings.Clone(host)
			return p
		}
	}
	p := &process{host: strings.Clone(host), comms: map[string]nccllog.Communicator{}}
	l.members++
	l.processes[line.PID] = append(l.processes[line.PID], p)
	return p
}

// AddLogLine takes a line of NCCL's log, and reports whether it is about a call.
func (a *Analysis) AddLogLine(line nccllog.Line) (used bool, fault error) {
	l := &a.logs
	if l.members > maxLogMembers || len(l.byKey) > maxLogShapes {
		return false, errLogLimit
	}
	if nccllog.IsCall(line.Message) {
		call, ok := nccllog.ParseCall(line.Message)
		if !ok {
			return false, diag.Problem{
				Cause: "skipped a COLL line that is cut short, or is of an unknown operation",
				Cure:  "NCCL_DEBUG_FILE keeps lines whole",
			}
		}
		l.addCall(l.process(line), line.Device, call)
		return true, nil
	}
	if s, ok := nccllog.ParseSelection(line.Message); ok {
		fault = l.addSelection(l.process(line), line.Device, s, a.options)
		return fault == nil, fault
	}
	if c, ok := nccllog.ParseCommunicator(line.Message); ok {
		p := l.process(line)
		old, known := p.comms[c.Comm]
		if c.Nodes == 0 && old.Ranks == c.Ranks {
			c.Nodes = old.Nodes
		}
		if !known {
			l.members++
		}
		c.Comm = textfile.Shorten(c.Comm)
		p.comms[c.Comm] = c
	}
	return false, nil
}

func (l *logs) addCall(p *process, device int, call nccllog.Call) {
	if call.Bytes == 0 {
		return // NCCL does nothing
	}
	comm := p.comms[call.Comm]
	if comm.Ranks != call.Ranks { // an address that has been used again
		comm = nccllog.Communicator{Rank: unknownRank}
	}
	a := l.account(workload.Key{Collective: call.Collective, Shape: nccl.Shape{Nodes: comm.Nodes, Ranks: call.Ranks}})
	size := wholeBytes(a.key, call.Bytes)
	l.entry(a, size).rows[logged]++
	a.addDatatype(call.Datatype.String(), float64(size))
	if l.loggers[a] == nil {
		l.loggers[a] = &loggers{map[gpu]bool{}, map[int]bool{}}
	}
	l.loggers[a].gpus[gpu{p, device}] = true
	l.loggers[a].commRanks[comm.Rank] = true
	if len(p.recent) < recentCalls {
		p.recent = append(p.recent, loggedCall{})
	}
	p.recent[p.calls%recentCalls] = loggedCall{a, size, int32(device), comm.Rank <= 0}
	p.calls++
}

// wholeBytes extends the tuner's convention as nccl-tests does.
func wholeBytes(key workload.Key, share uint64) uint64 {
	if key.Collective >= nccl.AllToAll {
		return share * uint64(key.Ranks)
	}
	return key.Collective.TunerBytes(share, key.Ranks)
}

func selectedBytes(s nccllog.Selection, key workload.Key) uint64 {
	if s.PerRank {
		return wholeBytes(key, s.Bytes)
	}
	return s.Bytes
}

// callOf finds the COLL line that a TUNING line follows: the latest that fits,
// and if possible one of a rank 0 on the same GPU.
func (p *process) callOf(s nccllog.Selection, device int) (found *account) {
	for i := p.calls - 1; i >= max(p.calls-len(p.recent), 0); i-- {
		c := &p.recent[i%recentCalls]
		key := c.account.key
		fits := s.Named && key.Collective == s.Collective || !s.Named && key.Collective.Tunable()
		if !fits || c.bytes != selectedBytes(s, key) {
			continue
		}
		if c.leads && int(c.device) == device {
			return c.account
		}
		found = cmp.Or(found, c.account)
	}
	return found
}

// soleShape is that of the communicators in which the process is rank 0, if they have but one.
func (p *process) soleShape() (shape nccl.Shape) {
	for _, c := range p.comms {
		switch own := (nccl.Shape{Nodes: c.Nodes, Ranks: c.Ranks}); {
		case c.Rank != 0 || c.Ranks == 1:
		case shape.Ranks == 0:
			shape = own
		case shape != own:
			return nccl.Shape{}
		}
	}
	return shape
}

func (l *logs) addSelection(p *process, device int, s nccllog.Selection, o Options) error {
	a := p.callOf(s, device)
	if a == nil {
		key := workload.Key{Collective: s.Collective, Shape: p.soleShape()}
		key.Ranks = cmp.Or(key.Ranks, o.Ranks)
		ofTwoRanks := workload.Key{Collective: s.Collective, Shape: nccl.Shape{Ranks: 2}}
		switch {
		case !s.Named && p.calls > 0, s.Bypass != "" && p.calls > 0:
			return diag.Problem{Cause: "skipped a TUNING line that fits no COLL line, as when NCCL merges a group"}
		case !s.Named:
			return diag.Problem{
				Cause: "skipped a TUNING line that names no collective",
				Cure:  "add COLL to NCCL_DEBUG_SUBSYS",
			}
		case key.Ranks == 0 && selectedBytes(s, ofTwoRanks) != s.Bytes:
			return diag.Problem{
				Cause: "skipped a TUNING line that gives one rank's share, of an unknown number of ranks",
				Cure:  "add COLL to NCCL_DEBUG_SUBSYS, or give --ranks",
			}
		}
		a = l.account(key)
	}
	size := selectedBytes(s, a.key)
	if s.Bypass != "" {
		key := a.key
		key.Bypass = strings.ToLower(s.Bypass)
		a = l.account(key)
	}
	e := l.entry(a, size)
	e.rows[selected]++
	e.run(s.Setting, 1, 0)
	e.predicted.add(s.Predicted, 1) // 0 where a tuner forced the choice
	return nil
}

// finishLogs moves the calls of the logs into the main ledger.
func (a *Analysis) finishLogs() {
	for _, from := range a.logs.accounts() {
		key := from.key
		plain := key
		plain.Bypass = ""
		seen := cmp.Or(a.logs.loggers[a.logs.byKey[plain]], &loggers{})
		from.perRow[logged] = 1 / float64(seen.linesPerCall(key.Ranks))
		hosts := countHosts(seen.gpus, key.Ranks)
		key.Nodes = cmp.Or(key.Nodes, hosts, min(a.options.Nodes, key.Ranks))
		into := a.account(key)
		into.rounded = into.rounded || from.rounded
		into.hosts = max(into.hosts, hosts)
		for _, d := range from.datatypes {
			into.addDatatype(d.name, d.bytes*from.perRow[logged])
		}
		for _, e := range from.sorted() {
			calls := from.calls(e)
			if e.rows[logged] > 0 {
				calls -= min(calls, a.logs.bypassed(plain, e.bytes))
			}
			moved := a.entry(into, e.bytes)
			moved.rows[logged] += calls
			moved.predicted.add(e.predicted.sum, e.predicted.n)
			for _, x := range e.ran {
				moved.run(x.setting, x.rows, 0)
			}
		}
	}
}

// bypassed counts the calls of a size that TUNING lines gave to kernels that no tuner chooses.
func (l *logs) bypassed(key workload.Key, bytes uint64) (calls uint64) {
	for _, bypass := range []string{"symmetric", "copy engine", "hierarchical ce"} {
		key.Bypass = bypass
		if other := l.byKey[key]; other != nil && other.entries[bytes] != nil {
			calls += other.entries[bytes].rows[selected]
		}
	}
	return calls
}

// linesPerCall is how many ranks of one communicator the logs hold. One node's
// GPUs may each be in another communicator, or be seen in several runs.
func (l *loggers) linesPerCall(ranks int) int {
	lines := min(len(l.gpus), ranks)
	if !l.commRanks[unknownRank] {
		lines = min(lines, len(l.commRanks))
	}
	return max(lines, 1)
}

// countHosts is 0 unless the GPUs are those of one whole communicator, in one
// run or in several.
func countHosts(gpus map[gpu]bool, ranks int) int {
	type place struct {
		host   string
		device int
	}
	hosts := map[string]bool{}
	places := map[place]bool{}
	for g := range gpus {
		hosts[g.host] = true
		places[place{g.host, g.device}] = true
	}
	if len(gpus) != ranks && len(places) != ranks {
		return 0
	}
	return len(hosts)
}
