package view

import (
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"math"

	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/divergence"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/torchtrace"
	"github.com/nccltune/nccltune/analyzer/internal/rankset"
)

func graphs(log *torchtrace.Log) iter.Seq[*torchtrace.Graph] {
	return func(yield func(*torchtrace.Graph) bool) {
		for _, c := range log.Compiles {
			for _, g := range c.Graphs {
				if !yield(g) {
					return
				}
			}
		}
	}
}

// addItem keeps the first error in l, so that a long run needs no checks.
func addItem[T any](l *list, item T) {
	text, err := json.MarshalIndent(item, "  ", "  ")
	if err != nil {
		l.err = err
	}
	_, _ = l.Write(append([]byte(",\n  "), text...))
}

func (r Report) writeSchedules(l *list) {
	type schedule struct {
		Rank   int      `json:"rank"`
		Graph  string   `json:"graph"`
		Ops    []string `json:"ops"`
		Source string   `json:"source,omitempty"`
	}
	for _, log := range r.Logs {
		for g := range graphs(log) {
			if ops, fromCode := divergence.Schedule(g); fromCode && len(ops) > 0 {
				addItem(l, schedule{log.Rank, g.ID.Graph(), ops, "output_code"})
			} else if len(ops) > 0 {
				addItem(l, schedule{log.Rank, g.ID.Graph(), ops, ""})
			}
		}
	}
}

func (r Report) writeEstimates(l *list) {
	type op struct {
		Name        string  `json:"name"`
		EstimatedNS float64 `json:"estimated_runtime_ns"`
	}
	type estimate struct {
		Rank  int    `json:"rank"`
		Graph string `json:"graph"`
		Ops   []op   `json:"ops"`
	}
	for _, log := range r.Logs {
		for g := range graphs(log) {
			e := estimate{Rank: log.Rank, Graph: g.ID.Graph()}
			for _, o := range g.Ops {
				e.Ops = append(e.Ops, op{o.Name, o.EstimatedNS})
			}
			if e.Ops != nil {
				addItem(l, e)
			}
		}
	}
}

// writeEstimatedTrace lays each graph's estimates end to end on a thread of
// its own. A forward graph and its backward get one each.
func (r Report) writeEstimatedTrace(l *list) {
	type spanArgs struct {
		Graph     string `json:"graph"`
		Rank      int    `json:"rank"`
		RuntimeNS int64  `json:"runtime_ns"`
	}
	type span struct {
		Name     string   `json:"name"`
		Phase    string   `json:"ph"`
		Category string   `json:"cat"`
		PID      int      `json:"pid"`
		TID      int      `json:"tid"`
		Start    int64    `json:"ts"`
		Duration int64    `json:"dur"`
		Args     spanArgs `json:"args"`
	}
	type labelArgs struct {
		Name      string `json:"name,omitempty"`
		SortIndex *int   `json:"sort_index,omitempty"`
	}
	type label struct {
		Name  string    `json:"name"`
		Phase string    `json:"ph"`
		PID   int       `json:"pid"`
		TID   int       `json:"tid,omitempty"`
		Args  labelArgs `json:"args"`
	}
	var processes, threads []label
	tid := rankset.MaxRank // Perfetto takes a thread whose id is a pid for that process's own
	for _, log := range r.Logs {
		n := 0
		for g := range graphs(log) {
			if len(g.Ops) == 0 {
				continue
			}
			tid++
			graph := g.ID.Graph()
			start := int64(0)
			for _, op := range g.Ops {
				duration := max(1, int64(math.Ceil(op.EstimatedNS/1000)))
				addItem(l, span{
					op.Name, "X", "runtime", log.Rank, tid, start, duration,
					spanArgs{graph, log.Rank, int64(op.EstimatedNS)},
				})
				start += duration
			}
			threads = append(threads,
				label{"thread_name", "M", log.Rank, tid, labelArgs{Name: "graph " + graph}},
				label{"thread_sort_index", "M", log.Rank, tid, labelArgs{SortIndex: new(n)}})
			n++
		}
		if n > 0 {
			processes = append(processes,
				label{"process_name", "M", log.Rank, 0, labelArgs{Name: fmt.Sprintf("Rank %d", log.Rank)}},
				label{"process_sort_index", "M", log.Rank, 0, labelArgs{SortIndex: &log.Rank}})
		}
	}
	for _, item := range append(processes, threads...) {
		addItem(l, item)
	}
}

func writeParity(w io.Writer, log *torchtrace.Log) error {
	type graph struct {
		Graph        string `json:"graph"`
		CompileID    string `json:"compile_id"`
		Offset       int    `json:"offset"`
		MissingWaits int    `json:"missing_waits"`
	}
	type parity struct {
		Description string  `json:"description"`
		Graphs      []graph `json:"graphs"`
	}
	const description = "Graphs whose output code has other collectives than their schedule (offset), " +
		"or fewer waits than collectives (missing_waits)"
	failed, _ := divergence.Parity(log)
	convert := func(d divergence.Disparity) graph { return graph{d.Graph, d.CompileID, d.Offset, d.MissingWaits} }
	return table.EncodeJSON(w, parity{description, table.Map(failed, convert)})
}
