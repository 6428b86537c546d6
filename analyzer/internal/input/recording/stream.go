package recording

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

// MaxOpenFiles bounds the files that are read side by side, and their buffers.
const MaxOpenFiles = 64

// MaxPeers bounds the ranks of all communicators together.
const MaxPeers = 300_000

// A stream is a file of timings that is read a little at a time, beside others.
type stream struct {
	file *File
	rows interface {
		Next() bool
		Skipped() []diag.Problem
		Err() error
	}
	// take puts the current row into launches, and gives its time.
	take func() (unixMicro int64)
	// end is called after the last row, if it is set.
	end      func()
	closer   io.Closer
	launches launches
	time     int64
}

// AddTimings begins to read a timings_*.csv, and closes it when it ends.
func (r *Reader) AddTimings(file *File, text io.ReadCloser) error {
	rows, err := calllog.NewTimings(file.Path, text)
	if err != nil {
		_ = text.Close() // it was only read
		return err
	}
	s := &stream{file: file, rows: rows, closer: text}
	peers := map[*calllog.Origin]*Peer{}
	s.take = func() int64 {
		t := rows.Timing()
		peer := peers[t.Origin]
		if peer == nil {
			shape := nccl.Shape{Nodes: t.Nodes, Ranks: t.Ranks}
			peer = r.peer(PeerID{file.Path, t.Host, CommName(t.Comm), shape, t.Rank, t.CommRank})
			peers[t.Origin] = peer
		}
		file.Dropped += t.Dropped
		row := Operation{
			Peer: peer, Collective: t.Collective, Bypassed: t.Collective.Tunable() && !t.Exact(),
			Sequence: t.Sequence, Bytes: t.Bytes, Setting: t.Setting, Datatype: t.Datatype, Micros: t.Micros,
		}
		if t.Micros == 0 {
			row.Untimed = cmp.Or(t.Untimed, "not seen to finish")
		}
		if t.HasLaunch {
			row.Group = s.launches.numbered(peer, t.Launch)
		} else if !rows.MarksLaunches() {
			row.Group = r.legacy.addTiming(peer, t)
		}
		s.launches.push(row, t.Start)
		return t.UnixMicro
	}
	return r.add(s)
}

// AddInspector is AddTimings for the output of NCCL's Inspector.
func (r *Reader) AddInspector(file *File, text io.ReadCloser) error {
	records := inspector.NewReader(file.Path, text)
	s := &stream{file: file, rows: records, closer: text}
	s.take = func() int64 {
		c := records.Record()
		shape := nccl.Shape{Nodes: c.Nodes, Ranks: c.Ranks}
		row := Operation{
			Peer:       r.peer(PeerID{strconv.Itoa(c.PID), c.Host, c.Comm, shape, calllog.Unknown, c.Rank}),
			Collective: c.Collective, Sequence: c.Sequence, Bytes: c.Bytes, Setting: nccl.DefaultSetting,
			Micros: c.Micros,
		}
		if c.Micros == 0 {
			row.Untimed = "the Inspector timed only the enqueuing"
		}
		s.launches.push(row, 0)
		return c.DumpedUnixMicro
	}
	s.end = func() { file.Dropped = records.Dropped() }
	return r.add(s)
}

func (r *Reader) add(s *stream) error {
	r.streams = append(r.streams, s)
	return r.pump(MaxOpenFiles - 1)
}

// pump reads from whichever stream is furthest behind in time, until no more
// than leave are unfinished.
func (r *Reader) pump(leave int) error {
	for len(r.streams) > leave {
		s := slices.MinFunc(r.streams, func(a, b *stream) int { return cmp.Compare(a.time, b.time) })
		ended := s.readSome()
		s.launches.drain(ended, r.addRow)
		if len(r.peers) > MaxPeers {
			return diag.Problem{
				File: s.file.Path, Cure: "give the files of fewer ranks",
				Cause: fmt.Sprintf("the timings are past the limit of %d ranks, counted once for each communicator", MaxPeers),
			}
		}
		if !ended {
			continue
		}
		r.streams = slices.DeleteFunc(r.streams, func(other *stream) bool { return other == s })
		_ = s.closer.Close() // it was only read
		if s.end != nil {
			s.end()
		}
		r.warn(s.rows.Skipped()...)
		if err := r.KeepPartial(s.file, s.rows.Err()); err != nil {
			return diag.At(s.file.Path, 0, err)
		}
	}
	return nil
}

func (s *stream) readSome() (ended bool) {
	for range rowsPerTurn {
		if !s.rows.Next() {
			return true
		}
		s.file.Rows++
		s.time = max(s.time+1, s.take()) // so that files with one time take turns
	}
	return false
}

// addRow takes one rank's row, once all of its launch have been read.
func (r *Reader) addRow(row *Operation) {
	if launch := row.Group; launch != nil {
		if launch.Operations > 1 && (!launch.inferred || r.legacy.confirms(row)) {
			launch.shareOut(row)
		} else {
			row.Group = nil
		}
	}
	if IsTransfer(row.Collective) {
		r.emit(row)
	} else {
		r.join(row)
	}
}
