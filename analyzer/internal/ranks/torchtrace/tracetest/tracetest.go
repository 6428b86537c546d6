// Package tracetest writes TORCH_TRACE logs, for tests.
package tracetest

import (
	"crypto/md5" //nolint:gosec // the format's checksum
	"fmt"
	"strconv"
	"strings"
)

// A Log is the text of one rank's log.
type Log struct {
	strings.Builder
	Rank  int    // left out of the records if negative
	Stamp string // of each record, as in "0822 14:00:51"

	frames   map[string]int
	compiles map[string]int
	context  string
}

// New starts a log.
func New(rank int) *Log {
	return &Log{Rank: rank, Stamp: "0822 14:00:51", frames: map[string]int{}, compiles: map[string]int{}}
}

// Name is the file's name, as PyTorch would choose it.
func (l *Log) Name() string {
	return fmt.Sprintf("dedicated_log_torch_trace_rank_%d_%s.log",
		l.Rank, strings.NewReplacer(" ", "_", ":", "").Replace(l.Stamp))
}

// Record adds a record whose envelope starts with the given members.
func (l *Log) Record(members, payload string) *Log {
	fmt.Fprintf(l, "V%s.546000 4242 torch/_logging/structured.py:27] {%s", l.Stamp, members)
	if l.Rank >= 0 {
		fmt.Fprintf(l, `, "rank": %d`, l.Rank)
	}
	fmt.Fprint(l, l.context)
	if payload == "" {
		fmt.Fprintln(l, "}")
		return l
	}
	sum := md5.Sum([]byte(payload)) //nolint:gosec // the format's checksum
	fmt.Fprintf(l, ", \"has_payload\": \"%x\"}\n\t%s\n", sum, strings.ReplaceAll(payload, "\n", "\n\t"))
	return l
}

// Artifact adds an artifact.
func (l *Log) Artifact(name, payload string) *Log {
	return l.Record(fmt.Sprintf(`"artifact": {"name": %q, "encoding": "json"}`, name), payload)
}

// Event adds a trace event.
func (l *Log) Event(payload string) *Log { return l.Record(`"chromium_event": {}`, payload) }

// Start begins the next compile of a function.
func (l *Log) Start(function string) *Log {
	if _, ok := l.frames[function]; !ok {
		l.frames[function] = len(l.frames)
	}
	l.context = ""
	l.Record(fmt.Sprintf(`"str": ["/host%d/model.py", 7]`, l.Rank), "")
	l.context = fmt.Sprintf(`, "frame_id": %d, "frame_compile_id": %d, "attempt": 0`,
		l.frames[function], l.compiles[function])
	l.compiles[function]++
	return l.Record(fmt.Sprintf(`"dynamo_start": {"stack": [{"line": 10, "name": %q, "filename": 7}]}`, function), "")
}

// Finish ends a compile, with the given members in its metrics.
func (l *Log) Finish(members string) *Log {
	l.Record(`"compilation_metrics": {`+members+`}`, "")
	l.context = ""
	return l
}

// Code adds output code that calls each collective and waits for it.
func (l *Log) Code(phase string, collectives ...string) *Log {
	code := "# AOT ID: ['0_" + phase + "']\ndef call(args):"
	for _, op := range collectives {
		code += "\n    buf = torch.ops._c10d_functional." + op +
			".default(arg, 'sum', '0')\n    torch.ops._c10d_functional.wait_tensor.default(buf)"
	}
	return l.Record(`"inductor_output_code": {"filename": "code.py"}`, code)
}

// Schedule adds the schedule that goes with Code.
func (l *Log) Schedule(collectives ...string) *Log {
	var names []string
	for _, op := range collectives {
		names = append(names, strconv.Quote("torch.ops._c10d_functional."+op+".default"),
			`"torch.ops._c10d_functional.wait_tensor.default"`)
	}
	if names == nil {
		return l
	}
	return l.Artifact("inductor_collective_schedule", "[\n"+strings.Join(names, ",\n")+"\n]")
}

// Estimate adds the metadata of one matrix product with so many rows.
func (l *Log) Estimate(ns float64, rows int) *Log {
	return l.Artifact("inductor_runtime_and_tensor_meta", fmt.Sprintf(
		`{"ops": [{"name": "mm", "estimated_runtime_ns": %v, `+
			`"outputs": [{"shape": [%d, 16], "stride": [16, 1], "dtype": "float16"}]}]}`, ns, rows))
}

// Compile adds a whole compile of one graph.
func (l *Log) Compile(function string, collectives ...string) *Log {
	return l.Start(function).Code("inference", collectives...).Schedule(collectives...).Finish("")
}

// Order adds the order in which graphs ran; "" is a graph from a cache.
func (l *Log) Order(ids ...string) *Log {
	items := make([]string, len(ids))
	for i, id := range ids {
		items[i] = `{"compile_id": ` + strings.Replace(strconv.Quote(id), `""`, "null", 1) + "}"
	}
	return l.Artifact("graph_execution", `{"graph_execution_order": [`+strings.Join(items, ", ")+"]}")
}
