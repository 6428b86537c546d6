package workload

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/output/progress"
	"github.com/nccltune/nccltune/analyzer/internal/traces/kineto"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/calllog"
	"github.com/nccltune/nccltune/internal/format/inspector"
	"github.com/nccltune/nccltune/internal/format/textfile"
	"github.com/nccltune/nccltune/internal/rules"
)

// Options may all be left out.
type Options struct {
	// Nodes and Ranks are for inputs that do not say.
	Nodes, Ranks int
	// Config is the rules to account for. A copy that `run` left among the
	// recordings is found without it.
	Config *rules.Config
	// Stdin is read for the path "-".
	Stdin io.Reader
	// Progress shows a bar if it is a terminal.
	Progress io.Writer
}

// An Input is a file that was read.
type Input struct {
	Path    string `json:"path"`
	Kind    string `json:"kind"`
	Rows    uint64 `json:"rows"`
	Dropped uint64 `json:"dropped_rows"`
}

// A format is a kind of input, which its first bytes tell. It is read at once,
// or is a stream of timings to be read beside others.
type format struct {
	kind      string
	recognize func(head []byte) bool
	read      func(*reading, *Input, io.Reader) error
	stream    func(*reading, *Input, io.Reader) (*stream, error)
}

// formats are tried in order. A log can start with anything, so it is last.
var formats = []format{
	{kind: "calls", recognize: hasColumns("ncclalgorithm", "regbuff"), read: (*reading).readCalls},
	{kind: "timings", recognize: hasColumns("gputimeus", "commrank"), stream: (*reading).timingsStream},
	{kind: "communication", recognize: isCommunication, read: (*reading).readCommunication},
	{kind: "trace", recognize: kineto.Recognize, read: (*reading).noteTrace},
	{kind: "inspector", recognize: inspector.Recognize, stream: (*reading).inspectorStream},
	{kind: "log", recognize: func(head []byte) bool { return !bytes.Contains(head[:min(len(head), 512)], []byte{0}) }, read: (*reading).readLog},
}

// hasColumns looks for a line that is little more than a header with those names.
func hasColumns(names ...string) func([]byte) bool {
	return func(head []byte) bool {
		const mostLines = 60
		lines := bytes.FieldsFunc(head, func(r rune) bool { return r == '\n' || r == '\r' })
		return slices.ContainsFunc(lines[:min(len(lines), mostLines)], func(line []byte) bool {
			cells := strings.FieldsFunc(string(line), func(r rune) bool { return strings.ContainsRune(",;\t|", r) })
			return !slices.ContainsFunc(names, func(name string) bool {
				return !slices.ContainsFunc(cells, func(cell string) bool { return strings.TrimSuffix(textfile.Fold(cell), "bytes") == name })
			})
		})
	}
}

// isCommunication lets one column be missing, so that the reader can name it.
func isCommunication(head []byte) bool {
	return hasColumns("algorithm", "batchsize", "sequencelength")(head) || hasColumns("communication", "batchsize")(head) || hasColumns("communication", "sequencelength")(head)
}

var errUnrecognized = errors.New("unrecognized")

// A reading is the state of one call of Read.
type reading struct {
	ledger
	options Options
	result  Workload
	inputs  []*Input
	configs map[string]*rules.Config // by digest
	bar     *progress.Bar

	members       []*member
	disagreements map[string]int // by kind
	peers         []*peer
	peerOf        map[peerKey]*peer
	joiner        joiner
	streams       []*stream
	logs          logs
	runs          runs
	traces        traces
}

// Read makes a workload of files and folders, in memory that does not grow with
// their length. It fails only if a named file is unusable, or there is no call
// in any; whatever else is wrong is in the Warnings.
func Read(paths []string, o Options) (*Workload, error) {
	r := &reading{
		options: o, configs: map[string]*rules.Config{}, disagreements: map[string]int{}, peerOf: map[peerKey]*peer{},
		joiner: joiner{series: map[seriesKey]*series{}},
		logs:   logs{processes: map[int][]*process{}, gpus: map[*account]map[gpu]bool{}, commRanks: map[*account]map[int]bool{}},
		runs:   runs{byLabel: map[calllog.Label]*run{}},
		result: Workload{Disagreements: []Disagreement{}, Warnings: []diag.Problem{}},
	}
	defer func() {
		for _, s := range r.streams {
			_ = s.close.Close() // it was only read
		}
	}()
	if err := r.readAll(paths); err != nil {
		return nil, err
	}
	r.finish()
	if len(r.result.Groups) == 0 {
		var all []error
		for _, w := range r.result.Warnings {
			all = append(all, w)
		}
		return nil, errors.Join(append(all, diag.Problem{Cause: "the inputs hold no call", Cure: "record the job with `nccltune run --record`; NCCL shows a tuner nothing of a one-rank job"})...)
	}
	return &r.result, nil
}

func (r *reading) readAll(paths []string) error {
	found, err := r.list(paths)
	if err != nil {
		return err
	}
	var size int64
	for _, f := range found {
		size += f.size
	}
	r.bar = progress.New(r.options.Progress, "reading", size)
	defer r.bar.Done()
	var passed diag.Tally
	for _, f := range found {
		err := r.readFile(f.path)
		if errors.Is(err, errUnrecognized) {
			err = diag.Problem{File: f.path, Cause: "this is not a recording, a communication CSV, an NCCL log, a PyTorch trace or Inspector output", Cure: "see `nccltune workload --help`"}
			if !f.named {
				passed.Add(diag.Problem{File: f.path, Cause: "skipped a file that is no workload"})
				continue
			}
		}
		if err == nil {
			err = r.pump(maxStreams - 1)
		} else if !f.named {
			passed.Add(diag.At(f.path, 0, err))
			continue
		}
		if err != nil {
			return diag.At(f.path, 0, err)
		}
	}
	r.warn(passed.Problems()...)
	return errors.Join(r.pump(0), r.readTraces())
}

func (r *reading) readFile(path string) error {
	text, closer, err := r.open(path)
	if err != nil {
		return err
	}
	head, _ := text.Peek(16 << 10) // an error comes again when the file is read
	i := slices.IndexFunc(formats, func(f format) bool { return f.recognize(head) })
	in := &Input{Path: path}
	switch {
	case i < 0:
		err = errUnrecognized
	case formats[i].stream == nil:
		err = r.ended(in, formats[i].read(r, in, text))
	default:
		var s *stream
		if s, err = formats[i].stream(r, in, text); err == nil {
			s.input, s.close, closer = in, closer, io.NopCloser(nil)
			r.streams = append(r.streams, s)
		}
	}
	if err == nil {
		in.Kind, r.inputs = formats[i].kind, append(r.inputs, in)
	}
	return errors.Join(err, closer.Close())
}

// ended keeps what was read of a file that breaks off, as a crash can leave one.
func (r *reading) ended(in *Input, err error) error {
	if err == nil || in.Rows == 0 {
		return err
	}
	p := diag.At(in.Path, 0, err)
	p.Cause = "the rest of the file is not read: " + p.Cause
	r.warn(p)
	return nil
}

func (r *reading) warn(problems ...diag.Problem) {
	r.result.Warnings = append(r.result.Warnings, problems...)
}

func (r *reading) finish() {
	w := &r.result
	r.finishTimings()
	r.finishLogs()
	w.Runs = r.finishRuns()
	r.compareDigests()
	r.warnOfAbsentRanks()
	for _, a := range r.accounts() {
		if len(a.members) > 0 {
			a.perRow[asked] = callsPerRow(a)
			r.compareDecisions(a)
		}
		if a.rounded {
			r.warn(diag.Problem{Cause: fmt.Sprintf("%s: sizes met after the first %d different ones are rounded, by 1.6%% at most", a.key, maxExactSizes)})
		}
	}
	w.Groups = r.groups()
	for i := range w.Groups {
		w.Groups[i].Hosts = r.hosts(w.Groups[i].Key)
	}
	w.Total, w.Untunable = totals(w.Groups)
	w.Rules = r.ruleUses()
	if w.Arrivals = r.arrivals(); len(w.Arrivals) == 0 {
		w.Arrivals = append(w.Arrivals, r.traces.arrivals...)
	}
	for _, in := range r.inputs {
		w.Inputs, w.Dropped = append(w.Inputs, *in), w.Dropped+in.Dropped
	}
}
