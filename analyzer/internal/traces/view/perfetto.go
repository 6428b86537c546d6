package view

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/traces/collectives"
	"github.com/nccltune/nccltune/analyzer/internal/traces/kineto"
)

// A traceEvent is one of the Trace Event Format, which Perfetto and chrome://tracing read.
type traceEvent struct {
	Phase    string     `json:"ph"`
	Name     string     `json:"name"`
	Category string     `json:"cat,omitempty"`
	Process  int        `json:"pid"`
	Thread   int        `json:"tid"`
	Start    float64    `json:"ts"`
	Duration *float64   `json:"dur,omitempty"`
	Args     *eventArgs `json:"args,omitempty"`
}

type eventArgs struct {
	Name      string   `json:"name,omitempty"`
	SortIndex *int     `json:"sort_index,omitempty"`
	Operation string   `json:"collective_id,omitempty"`
	Kernel    string   `json:"kernel,omitempty"`
	Bytes     int64    `json:"bytes,omitempty"`
	Waiting   *float64 `json:"waiting_us,omitempty"`
	LastRank  *int     `json:"last_rank,omitempty"`
	Flag      string   `json:"flag,omitempty"`
}

// A perfettoWriter keeps its first error, and then writes no more.
type perfettoWriter struct {
	out       io.Writer
	encoder   *json.Encoder
	err       error
	separator string
	origin    int64 // on the job's clock
	process   int
	threads   int
}

// WritePerfetto writes each rank's steps and communication on the job's clock,
// from the first of them. A rank is a process, and a stream a thread.
func (r *Report) WritePerfetto(out io.Writer) error {
	w := perfettoWriter{out: out, encoder: json.NewEncoder(out), origin: math.MaxInt64}
	steps := map[*collectives.Rank][]rankStep{}
	for step := range pointers(r.summary.Steps) {
		for rank := range pointers(step.Ranks) {
			steps[rank.Rank] = append(steps[rank.Rank], rankStep{step, rank})
			w.origin = min(w.origin, rank.Rank.OnJobClock(rank.Span.Start))
		}
	}
	for _, op := range r.job.Operations {
		w.origin = min(w.origin, op.FirstStart)
	}
	w.text(`{"displayTimeUnit":"ns","traceEvents":[` + "\n")
	for _, rank := range r.job.Ranks {
		w.beginProcess(rank)
		if r.marksSteps() {
			w.writeSteps(steps[rank])
		}
		w.writeKernels(rank)
	}
	w.text("]}\n")
	return w.err
}

func (w *perfettoWriter) text(s string) {
	if w.err == nil {
		_, w.err = io.WriteString(w.out, s)
	}
}

func (w *perfettoWriter) event(e traceEvent) {
	w.text(w.separator)
	w.separator = ","
	e.Process = w.process
	if w.err == nil {
		w.err = w.encoder.Encode(e)
	}
}

func (w *perfettoWriter) beginProcess(rank *collectives.Rank) {
	w.process = rank.Rank + 1 // Perfetto keeps 0 for the idle task
	name := fmt.Sprintf("rank %d", rank.Rank)
	if rank.Host != "" {
		name += " on " + rank.Host
	}
	if rank.Synthetic {
		name += " (simulated)"
	}
	// The brackets keep the rank apart from the pid, which Perfetto shows after it.
	w.event(traceEvent{Phase: "M", Name: "process_name", Args: &eventArgs{Name: "[" + name + "]"}})
	w.event(traceEvent{Phase: "M", Name: "process_sort_index", Args: &eventArgs{SortIndex: &rank.Rank}})
}

// A track is a thread whose slices do not overlap, as the format demands.
type track struct {
	name   string
	thread int
	end    int64
}

// place finds a track of that name that is free at the start of span, or opens another.
func (w *perfettoWriter) place(tracks *[]track, name string, span kineto.Span) (thread int) {
	i := slices.IndexFunc(*tracks, func(t track) bool { return t.end <= span.Start && t.name == name })
	if i < 0 {
		i = len(*tracks)
		w.threads++
		*tracks = append(*tracks, track{name: name, thread: kineto.MaxRanks + w.threads})
		w.event(traceEvent{Phase: "M", Name: "thread_name", Thread: (*tracks)[i].thread, Args: &eventArgs{Name: name}})
	}
	(*tracks)[i].end = span.End
	return (*tracks)[i].thread
}

func (w *perfettoWriter) slice(category, name string, thread int, span kineto.Span, args *eventArgs) {
	w.event(traceEvent{
		Phase: "X", Name: name, Category: category, Thread: thread, Args: args,
		Start: micros(span.Start - w.origin), Duration: new(micros(span.Length())),
	})
}

func (w *perfettoWriter) writeSteps(steps []rankStep) {
	var tracks []track
	for _, s := range steps {
		span := kineto.Span{Start: s.Rank.OnJobClock(s.Span.Start), End: s.Rank.OnJobClock(s.Span.End)}
		w.slice("step", fmt.Sprintf("step %d", s.step.Number), w.place(&tracks, "steps", span), span, nil)
	}
}

func (w *perfettoWriter) writeKernels(rank *collectives.Rank) {
	var tracks []track
	for _, m := range rank.MembersByStart() {
		op := m.Operation
		span := kineto.Span{Start: m.Arrival(), End: m.Departure()}
		stream := "stream"
		if m.Stream != collectives.Unknown {
			stream = fmt.Sprintf("stream %d", m.Stream)
		}
		thread := w.place(&tracks, stream, span)
		wait, known := m.Wait()
		w.slice("communication", op.Name(), thread, span, &eventArgs{
			Operation: op.ID(), Kernel: kineto.Function(m.KernelName), Bytes: max(op.Bytes, 0),
			Waiting: orNull(micros(wait), known), LastRank: orNull(op.Last.Rank.Rank, known), Flag: op.Flag.String(),
		})
		if wait > 0 {
			span.End = span.Start + wait
			w.slice("waiting", fmt.Sprintf("waiting for rank %d", op.Last.Rank.Rank), thread, span, nil)
		}
	}
}
