package workload

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/calllog"
	"github.com/nccltune/nccltune/internal/format/inspector"
	"github.com/nccltune/nccltune/internal/nccl"
)

// An Arrival is how one rank kept the others waiting.
type Arrival struct {
	// Rank is the launcher's if that is known, and otherwise the rank in its largest communicator.
	Rank int    `json:"rank"`
	Host string `json:"host"`
	// Collectives counts those it was timed in, and Last those it entered last.
	Collectives uint64 `json:"collectives"`
	Last        uint64 `json:"arrived_last"`
	// DelayMicros is how long the others waited for it then, on average over them.
	DelayMicros float64 `json:"delay_us"`
	GPUMicros   float64 `json:"gpu_time_us"`
}

// A peerKey is one rank of one communicator, as a profiler saw it.
type peerKey struct {
	process      string
	host, comm   string
	jobRank      int
	commRank     int
	nodes, ranks int
}

type peer struct {
	peerKey
	Arrival
	lanes [nccl.Gather + 1]lane
}

// A lane is where a peer's rows of one collective go.
type lane struct {
	account, bypassed *account
	series            *series
}

func (p *peer) name() string { return fmt.Sprintf("rank %d of the communicator", p.commRank) }

// A timing is a row of any profiler.
type timing struct {
	unixMicro  int64
	collective nccl.Collective
	sequence   uint64
	bytes      uint64
	micros     float64
	setting    nccl.Setting
	bypassed   bool
}

func (r *reading) peer(key peerKey) *peer {
	p := r.peerOf[key]
	if p == nil {
		p = &peer{peerKey: key}
		r.peerOf[key], r.peers = p, append(r.peers, p)
	}
	return p
}

func (r *reading) addTiming(p *peer, t *timing) {
	l := &p.lanes[t.collective]
	if l.account == nil {
		l.account = r.account(Key{Collective: t.collective, Nodes: p.nodes, Ranks: p.ranks})
		l.series = r.joiner.seriesOf(p.comm, l.account.key)
	}
	a := l.account
	if t.bypassed {
		if l.bypassed == nil {
			l.bypassed = r.account(Key{t.collective, p.nodes, p.ranks, "kernel with no algorithm"})
		}
		a = l.bypassed
	}
	if isTransfer(t.collective) {
		e := r.entry(a, t.bytes)
		e.rows[unjoined]++
		e.measured.add(t.micros, 1)
		return
	}
	r.join(l.series, p, a, t)
}

func commName(id uint64) string { return "0x" + strconv.FormatUint(id, 16) }

func isTransfer(c nccl.Collective) bool { return c >= nccl.SendRecv && c <= nccl.Recv }

// A stream is a file of timings that is read a row at a time, beside others.
type stream struct {
	input *Input
	next  func() (*peer, *timing) // nil at the end
	end   func() error
	time  int64
	close io.Closer
}

func (r *reading) timingsStream(in *Input, text io.Reader) (*stream, error) {
	rows, err := calllog.NewTimings(in.Path, text)
	if err != nil {
		return nil, err
	}
	var (
		origin *calllog.Origin
		p      *peer
		known  = map[*calllog.Origin]*peer{}
		t      timing
	)
	return &stream{
		next: func() (*peer, *timing) {
			if !rows.Next() {
				return nil, nil
			}
			row := rows.Timing()
			if row.Origin != origin {
				if origin, p = row.Origin, known[row.Origin]; p == nil {
					p = r.peer(peerKey{in.Path, row.Host, commName(row.Comm), row.Rank, row.CommRank, row.Nodes, row.Ranks})
					known[origin] = p
				}
			}
			in.Dropped += row.Dropped
			t = timing{row.UnixMicro, row.Collective, row.Sequence, row.Bytes, row.Micros, row.Setting, row.Collective.Tunable() && !row.Exact()}
			return p, &t
		},
		end: func() error { r.warn(rows.Skipped()...); return rows.Err() },
	}, nil
}

func (r *reading) inspectorStream(in *Input, text io.Reader) (*stream, error) {
	records := inspector.NewReader(in.Path, text)
	return &stream{
		next: func() (*peer, *timing) {
			if !records.Next() {
				return nil, nil
			}
			c := records.Record()
			return r.peer(peerKey{strconv.Itoa(c.PID), c.Host, c.Comm, calllog.Unknown, c.Rank, c.Nodes, c.Ranks}),
				&timing{c.DumpedUnixMicro, c.Collective, c.Sequence, c.Bytes, c.Micros, nccl.DefaultSetting, false}
		},
		end: func() error { r.warn(records.Skipped()...); return records.Err() },
	}, nil
}

// maxStreams bounds the files that are open at once, and their buffers.
const maxStreams = 64

// pump reads from whichever stream is furthest behind in time, until no more
// than leave are unfinished.
func (r *reading) pump(leave int) (err error) {
	const rowsPerTurn = 1024
	for len(r.streams) > leave && err == nil {
		s := slices.MinFunc(r.streams, func(a, b *stream) int { return cmp.Compare(a.time, b.time) })
		for range rowsPerTurn {
			p, t := s.next()
			if p == nil {
				r.streams = slices.DeleteFunc(r.streams, func(other *stream) bool { return other == s })
				err = r.ended(s.input, s.end())
				_ = s.close.Close() // it was only read
				break
			}
			s.input.Rows++
			s.time = max(s.time+1, t.unixMicro) // so that files with one time take turns
			r.addTiming(p, t)
		}
	}
	return err
}

func (r *reading) finishTimings() {
	for r.joiner.blocks.Len() > 0 {
		r.joiner.evictOldest()
	}
	if r.joiner.late > 0 {
		r.warn(diag.Problem{
			Cause: fmt.Sprintf("%d timings came too far apart from those of other ranks to be compared with them, so times may include waiting", r.joiner.late),
			Cure:  "record a shorter run",
		})
	}
	comms, members := map[*account]map[string]bool{}, map[*account]int{}
	for _, p := range r.peers {
		for _, l := range p.lanes[nccl.SendRecv : nccl.Recv+1] {
			if l.account == nil {
				continue
			}
			if members[l.account]++; comms[l.account] == nil {
				comms[l.account] = map[string]bool{}
			}
			comms[l.account][p.comm] = true
			l.account.perRow[unjoined] = float64(len(comms[l.account])) / float64(members[l.account])
		}
	}
}

// arrivals adds up the peers of each process, unless it drives several GPUs.
func (r *reading) arrivals() []Arrival {
	type place struct {
		process, host, comm string
		jobRank, commRank   int
	}
	seen, several := map[place]bool{}, map[place]bool{}
	for _, p := range r.peers {
		process, inComm := place{p.process, p.host, "", p.jobRank, 0}, place{p.process, p.host, p.comm, p.jobRank, 0}
		several[process] = several[process] || seen[inComm]
		seen[inComm] = true
	}
	all, index := []Arrival{}, map[place]int{}
	for _, p := range slices.SortedStableFunc(slices.Values(r.peers), func(a, b *peer) int { return cmp.Compare(b.ranks, a.ranks) }) {
		at, rank := place{p.process, p.host, "", p.jobRank, 0}, p.jobRank
		if several[at] {
			at.commRank, rank = p.commRank, p.commRank
		} else if rank == calllog.Unknown {
			rank = p.commRank
		}
		if _, ok := index[at]; !ok {
			index[at], all = len(all), append(all, Arrival{Rank: rank, Host: p.host})
		}
		a := &all[index[at]]
		a.Collectives, a.Last = a.Collectives+p.Collectives, a.Last+p.Last
		a.DelayMicros, a.GPUMicros = a.DelayMicros+p.DelayMicros, a.GPUMicros+p.GPUMicros
	}
	if !slices.ContainsFunc(all, func(a Arrival) bool { return a.Last > 0 }) {
		return []Arrival{}
	}
	slices.SortStableFunc(all, func(a, b Arrival) int {
		return cmp.Or(cmp.Compare(b.DelayMicros, a.DelayMicros), cmp.Compare(a.Rank, b.Rank))
	})
	return all
}
