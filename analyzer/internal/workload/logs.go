package workload

import (
	"bytes"
	"cmp"
	"io"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/nccllog"
	"github.com/nccltune/nccltune/internal/format/textfile"
	"github.com/nccltune/nccltune/internal/nccl"
)

// maxLogLine is generous, since a job's own output shares the file.
const maxLogLine = 16 << 20

// recentCalls is how far a TUNING line may come after its COLL line.
const recentCalls = 512

// logs keeps a ledger apart, because how many nodes a communicator has may only
// be known at the end.
type logs struct {
	ledger
	processes map[int][]*process // by id, which hosts can share
	gpus      map[*account]map[gpu]bool
	commRanks map[*account]map[int]bool // has unknownRank if a call's INIT line is absent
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
	l.processes[line.PID] = append(l.processes[line.PID], p)
	return p
}

func (r *reading) readLog(in *Input, text io.Reader) error {
	var (
		lines   = textfile.NewLines(in.Path, text, maxLogLine)
		skipped diag.Tally
		isLog   bool
	)
	for lines.Scan() {
		if !bytes.Contains(lines.Bytes(), []byte(" NCCL ")) {
			continue
		}
		line, ok := nccllog.Parse(lines.Text())
		if !ok {
			continue
		}
		isLog = true
		used, fault := r.logs.take(line, r.options)
		if used {
			in.Rows++
		} else if fault != nil {
			skipped.Add(diag.At(in.Path, lines.Number(), fault))
		}
	}
	if !isLog {
		return errUnrecognized
	}
	r.warn(skipped.Problems()...)
	if in.Rows == 0 && skipped.Problems() == nil {
		r.warn(diag.Problem{File: in.Path, Cause: "this log has no COLL or TUNING line about a call", Cure: "run with NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=INIT,COLL,TUNING"})
	}
	return lines.Err()
}

func (l *logs) take(line nccllog.Line, o Options) (used bool, fault error) {
	if nccllog.IsCall(line.Message) {
		call, ok := nccllog.ParseCall(line.Message)
		if !ok {
			return false, diag.Problem{Cause: "skipped a COLL line that is cut short, or is of an unknown operation", Cure: "NCCL_DEBUG_FILE keeps lines whole"}
		}
		l.addCall(l.process(line), line.Device, call)
		return true, nil
	}
	if s, ok := nccllog.ParseSelection(line.Message); ok {
		fault = l.addSelection(l.process(line), line.Device, s, o)
		return fault == nil, fault
	}
	if c, ok := nccllog.ParseCommunicator(line.Message); ok {
		p := l.process(line)
		if old := p.comms[c.Comm]; c.Nodes == 0 && old.Ranks == c.Ranks {
			c.Nodes = old.Nodes
		}
		c.Comm = strings.Clone(c.Comm)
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
	a := l.account(Key{Collective: call.Collective, Nodes: comm.Nodes, Ranks: call.Ranks})
	size := wholeBytes(a.key, call.Bytes)
	l.entry(a, size).rows[logged]++
	if l.gpus[a] == nil {
		l.gpus[a], l.commRanks[a] = map[gpu]bool{}, map[int]bool{}
	}
	l.gpus[a][gpu{p, device}], l.commRanks[a][comm.Rank] = true, true
	if len(p.recent) < recentCalls {
		p.recent = append(p.recent, loggedCall{})
	}
	p.recent[p.calls%recentCalls] = loggedCall{a, size, int32(device), comm.Rank <= 0}
	p.calls++
}

// wholeBytes extends the tuner's convention as nccl-tests does.
func wholeBytes(key Key, share uint64) uint64 {
	if key.Collective >= nccl.AllToAll {
		return share * uint64(key.Ranks)
	}
	return key.Collective.TunerBytes(share, key.Ranks)
}

func selectedBytes(s nccllog.Selection, key Key) uint64 {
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
		if s.Named && key.Collective != s.Collective || !s.Named && !key.Collective.Tunable() || c.bytes != selectedBytes(s, key) {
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
func (p *process) soleShape() (key Key) {
	for _, c := range p.comms {
		switch {
		case c.Rank != 0 || c.Ranks == 1:
		case key.Ranks == 0:
			key = Key{Nodes: c.Nodes, Ranks: c.Ranks}
		case key.Ranks != c.Ranks || key.Nodes != c.Nodes:
			return Key{}
		}
	}
	return key
}

func (l *logs) addSelection(p *process, device int, s nccllog.Selection, o Options) error {
	a := p.callOf(s, device)
	wasLogged := a != nil
	if !wasLogged {
		key := p.soleShape()
		key.Collective, key.Ranks = s.Collective, cmp.Or(key.Ranks, o.Ranks)
		switch {
		case !s.Named && p.calls > 0, s.Bypass != "" && p.calls > 0:
			return diag.Problem{Cause: "skipped a TUNING line that fits no COLL line, as when NCCL merges a group"}
		case !s.Named:
			return diag.Problem{Cause: "skipped a TUNING line that names no collective", Cure: "add COLL to NCCL_DEBUG_SUBSYS"}
		case key.Ranks == 0 && selectedBytes(s, Key{Collective: s.Collective, Ranks: 2}) != s.Bytes:
			return diag.Problem{Cause: "skipped a TUNING line that gives one rank's share, of an unknown number of ranks", Cure: "add COLL to NCCL_DEBUG_SUBSYS, or give --ranks"}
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
func (r *reading) finishLogs() {
	l := &r.logs
	for _, a := range l.accounts() {
		plain := a.key
		plain.Bypass = ""
		gpus, key := l.gpus[l.account(plain)], a.key
		a.perRow[logged] = 1 / float64(l.linesPerCall(l.account(plain)))
		key.Nodes = cmp.Or(key.Nodes, countNodes(gpus, key.Ranks), min(r.options.Nodes, key.Ranks))
		into := r.account(key)
		into.rounded = into.rounded || a.rounded
		for _, e := range a.sorted() {
			calls := a.calls(e)
			for _, kind := range []string{"symmetric", "copy engine", "hierarchical ce"} {
				plain.Bypass = kind
				if other := l.byKey[plain]; other != nil && other != a && e.rows[logged] > 0 && other.entries[e.bytes] != nil {
					calls -= min(calls, other.entries[e.bytes].rows[selected])
				}
			}
			f := r.entry(into, e.bytes)
			f.rows[logged] += calls
			f.predicted.add(e.predicted.sum, e.predicted.n)
			for _, x := range e.ran {
				f.run(x.setting, x.rows, 0)
			}
		}
	}
}

// linesPerCall is how many ranks of one communicator the logs hold. One node's
// GPUs may each be in another communicator, or be seen in several runs.
func (l *logs) linesPerCall(a *account) int {
	lines := min(len(l.gpus[a]), a.key.Ranks)
	if !l.commRanks[a][unknownRank] {
		lines = min(lines, len(l.commRanks[a]))
	}
	return max(lines, 1)
}

// countNodes is 0 unless the GPUs are those of one whole communicator, in one
// run or in several.
func countNodes(gpus map[gpu]bool, ranks int) int {
	type place struct {
		host   string
		device int
	}
	hosts, places := map[string]bool{}, map[place]bool{}
	for g := range gpus {
		hosts[g.host], places[place{g.host, g.device}] = true, true
	}
	if len(gpus) != ranks && len(places) != ranks {
		return 0
	}
	return len(hosts)
}
