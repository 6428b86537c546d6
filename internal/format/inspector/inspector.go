// Package inspector streams the output of NCCL's Inspector plugin: JSON
// objects one after another, each on a line or indented.
package inspector

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/textfile"
	"github.com/nccltune/nccltune/internal/nccl"
)

// MaxRecord is the size of the largest record that is read. A file may have any number.
const MaxRecord = 1 << 20

// maxName bounds the names that a caller may keep for each rank.
const maxName = 256

// A Record is one operation on one rank.
type Record struct {
	Host               string
	PID                int
	Comm               string
	Rank, Nodes, Ranks int
	DumpedUnixMicro    int64
	Collective         nccl.Collective
	// Sequence is alike on all ranks, except for sends and receives.
	Sequence uint64
	// Bytes is as a tuner counts them, where the Inspector gives one rank's share.
	Bytes uint64
	// Micros is 0 if all that the Inspector timed was the enqueuing.
	Micros float64
}

type record struct {
	Header     *header         `json:"header"`
	Metadata   metadata        `json:"metadata"`
	Collective operation       `json:"coll_perf"`
	Transfer   transfer        `json:"p2p_perf"`
	Stats      *dumpStats      `json:"dump_stats"`
	ProxyTrace json.RawMessage `json:"proxy_trace"`
}

type header struct {
	ID    string `json:"id"`
	Rank  int32  `json:"rank"`
	Ranks int32  `json:"n_ranks"`
	Nodes int32  `json:"nnodes"`
}

type metadata struct {
	Dumped int64  `json:"dump_timestamp_us"`
	Host   string `json:"hostname"`
	PID    int    `json:"pid"`
}

type operation struct {
	Name     string  `json:"coll"`
	Sequence uint64  `json:"coll_sn"`
	Bytes    *uint64 `json:"coll_msg_size_bytes"`
	Micros   float64 `json:"coll_exec_time_us"`
	Source   string  `json:"coll_timing_source"`
}

type transfer struct {
	Name     string  `json:"p2p"`
	Sequence uint64  `json:"p2p_sn"`
	Bytes    *uint64 `json:"p2p_msg_size_bytes"`
	Micros   float64 `json:"p2p_exec_time_us"`
	Source   string  `json:"p2p_timing_source"`
}

// Recognize reports whether a file that starts so is the Inspector's.
func Recognize(head []byte) bool {
	hasKey := func(key string) bool { return bytes.Contains(head, []byte(key)) }
	return bytes.HasPrefix(bytes.TrimSpace(head), []byte("{")) &&
		slices.ContainsFunc([]string{`"n_ranks"`, `"coll_perf"`, `"p2p_perf"`, `"proxy_trace"`}, hasKey)
}

// A Reader streams records like bufio.Scanner, and skips those it cannot read.
type Reader struct {
	name    string
	lines   *textfile.Lines
	text    []byte // of a record that is not complete yet
	start   int    // its line
	record  Record
	dump    dump
	dropped uint64
	skipped diag.Tally
}

// NewReader reads r, which messages call name.
func NewReader(name string, r io.Reader) *Reader {
	return &Reader{name: name, lines: textfile.NewLines(name, r, MaxRecord)}
}

// Next advances to the next record. One starts at a brace in the first column
// and ends at one that ends its first line or starts a later one, so a record
// that was cut short costs no other.
func (r *Reader) Next() bool {
	for r.lines.Scan() {
		line := bytes.TrimRight(r.lines.Bytes(), " \t")
		if len(line) == 0 {
			continue
		}
		if line[0] == '{' || len(r.text) > MaxRecord {
			r.abandon()
		}
		first := len(r.text) == 0
		if first {
			r.start = r.lines.Number()
		}
		r.text = append(r.text, line...)
		if line[len(line)-1] != '}' || !first && line[0] != '}' {
			continue
		}
		isOperation, err := r.parse()
		r.text = r.text[:0]
		if err != nil {
			r.skip(err)
		} else if isOperation {
			return true
		}
	}
	r.abandon()
	return false
}

func (r *Reader) abandon() {
	if len(r.text) > 0 {
		r.dump.noteUnreadable()
		r.skip(errors.New("it is cut short, or is not JSON"))
		r.text = r.text[:0]
	}
}

func (r *Reader) skip(err error) {
	r.skipped.Add(diag.Problem{File: r.name, Line: r.start, Cause: "skipped a record: " + err.Error()})
}

func (r *Reader) parse() (isOperation bool, err error) {
	var in record
	if err := json.Unmarshal(r.text, &in); err != nil {
		r.dump.noteUnreadable()
		return false, err
	}
	if in.Stats != nil {
		r.beginDump(&in)
		return false, nil
	}
	r.dump.due--
	if in.ProxyTrace != nil { // a step of an operation that has a record of its own
		return false, nil
	}
	if in.Header == nil {
		in.Header = r.dump.header
		in.Metadata = r.dump.metadata
	}
	return true, r.takeOperation(&in)
}

func (r *Reader) takeOperation(in *record) error {
	h := in.Header
	if h == nil {
		return errNoMarker
	}
	if max(len(h.ID), len(in.Metadata.Host)) > maxName {
		return errors.New("its communicator or its host has too long a name")
	}
	op := in.Collective
	if op.Name == "" {
		op = operation(in.Transfer)
	}
	if op.Bytes == nil || h.Ranks < 1 || h.Rank < 0 || h.Rank >= h.Ranks || h.Nodes < 0 {
		return errors.New("it lacks a size, a rank or the number of ranks")
	}
	collective, err := nccl.ParseCollective(op.Name)
	if err != nil {
		return fmt.Errorf("unknown collective %s", diag.Quote(op.Name))
	}
	if *op.Bytes > math.MaxUint64/uint64(h.Ranks) || op.Micros < 0 || op.Micros > 1e15 {
		return errors.New("its size or time is out of range")
	}
	if op.Source == "collective_cpu" {
		op.Micros = 0
	}
	r.record = Record{
		Host: in.Metadata.Host, PID: in.Metadata.PID, Comm: h.ID, DumpedUnixMicro: in.Metadata.Dumped,
		Rank: int(h.Rank), Nodes: int(h.Nodes), Ranks: int(h.Ranks),
		Collective: collective, Sequence: op.Sequence,
		Bytes: collective.TunerBytes(*op.Bytes, int(h.Ranks)), Micros: op.Micros,
	}
	return nil
}

// Record is the current one, and is overwritten by Next.
func (r *Reader) Record() *Record { return &r.record }

// Skipped accounts for the records so far that could not be read, or that the Inspector lost.
func (r *Reader) Skipped() []diag.Problem { return append(r.skipped.Problems(), r.loss()...) }

// Err is what ended the reading early, or nil.
func (r *Reader) Err() error { return r.lines.Err() }
