package kineto

import (
	"bytes"
	"cmp"
	"hash/maphash"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/input/jsonscan"
)

// events is what is kept of a trace until its end, since a kernel, its launch
// and its callers come in any order.
type events struct {
	count, untimed int
	computeKernels int
	kernels        []kernelEvent
	work           []workEvent
	launches       []launch
	callers        [callerKinds][]caller
	cpu            []cpuEvent
	steps          []stepEvent
	pids           map[id]string // of the processes that launch
}

func (e *events) reset() {
	for i := range e.callers {
		e.callers[i] = e.callers[i][:0]
	}
	*e = events{
		kernels: e.kernels[:0], work: e.work[:0], launches: e.launches[:0], callers: e.callers, cpu: e.cpu[:0],
		pids: map[id]string{},
	}
}

// An id stands for a pid or a tid, which may be a number or text.
type id uint32

var idSeed = maphash.MakeSeed()

func idOf(v jsonscan.Value) id { return id(maphash.Bytes(idSeed, v.Bytes())) }

type thread struct{ process, number id }

func (t thread) compare(u thread) int {
	return cmp.Or(cmp.Compare(t.process, u.process), cmp.Compare(t.number, u.number))
}

// A gpuEvent is anything that a GPU ran.
type gpuEvent struct {
	Span
	correlation int64
	device      id
}

// A kernelEvent communicates.
type kernelEvent struct {
	gpuEvent
	metadata
}

// A workEvent is a copy or a compute kernel. One with no name stands for a kernelEvent.
type workEvent struct {
	gpuEvent
	name   *workName
	blocks int64
}

// A workName is what is known of a kernel or a copy by its name.
type workName struct {
	text         string
	kind         WorkKind
	communicates bool
}

// A launch is the CPU's call into CUDA or HIP.
type launch struct {
	Span
	correlation int64
	thread      thread
}

// A caller is a CPU event that says something of the launches inside it.
type caller struct {
	Span
	metadata
	thread thread
}

type stepEvent struct {
	Step
	thread thread
}

// The kinds of caller.
const (
	paramComms = iota // record_param_comms
	annotation        // nccl:all_reduce
	operator          // c10d::allreduce_
	callerKinds
)

// fields are an event's, decoded only as needed.
type fields struct{ *jsonscan.Record }

func newFields() fields {
	return fields{jsonscan.NewRecord("ph", "cat", "name", "pid", "tid", "ts", "dur", "args")}
}

func (f fields) ph() jsonscan.Value   { return f.Value(0) }
func (f fields) cat() jsonscan.Value  { return f.Value(1) }
func (f fields) name() jsonscan.Value { return f.Value(2) }
func (f fields) pid() jsonscan.Value  { return f.Value(3) }
func (f fields) tid() jsonscan.Value  { return f.Value(4) }
func (f fields) ts() jsonscan.Value   { return f.Value(5) }
func (f fields) dur() jsonscan.Value  { return f.Value(6) }
func (f fields) args() jsonscan.Value { return f.Value(7) }

func (f fields) thread() thread { return thread{idOf(f.pid()), idOf(f.tid())} }

func (f fields) span() (Span, bool) {
	start, startOK := f.ts().Scaled(3)
	duration, durationOK := f.dur().Scaled(3)
	return Span{start, start + duration}, startOK && durationOK && plausibleSpan(start, duration)
}

func (r *Reader) readEvent(f fields) {
	if ph := f.ph(); len(ph) > 0 {
		r.events.count++
		if len(ph) == len(`"X"`) && ph[1] != 'X' {
			return
		}
	}
	switch string(f.cat().Bytes()) {
	case "kernel", "Kernel":
		r.readKernel(f)
	case "gpu_memcpy", "gpu_memset", "Memcpy", "Memset":
		r.readCopy(f)
	case "cuda_runtime", "cuda_driver", "Runtime":
		r.readLaunch(f)
		r.noteOnCPU(f, operatorLayer)
	case "python_function":
		r.noteOnCPU(f, pythonLayer)
	case "gpu_user_annotation", "Trace":
		// The first mirror CPU events on the GPU's timeline, and would count twice.
		// The second is the profile itself.
	case "user_annotation":
		r.readCPUEvent(f, annotationLayer)
	default:
		r.readCPUEvent(f, operatorLayer)
	}
}

// commKernels are NCCL's, RCCL's, vLLM's own all-reduce and DeepEP's.
var commKernels = regexp.MustCompile(
	`(?i)[nr]ccl|cross_device_reduce|deep_ep::(intra|inter)node\w*::\w*(dispatch|combine|notify)`)

func (r *Reader) nameOf(name []byte, kind WorkKind) *workName {
	if known := r.names[string(name)]; known != nil && known.kind == kind {
		return known
	}
	n := &workName{text: string(name), kind: kind}
	if kind == Compute {
		// Kernel names are long, and the expression is slow beside a search.
		lower := bytes.ToLower(name)
		has := func(part string) bool { return bytes.Contains(lower, []byte(part)) }
		n.communicates = (has("ccl") || has("cross_") || has("deep_")) && commKernels.Match(name) ||
			slices.ContainsFunc(r.patterns, func(p *regexp.Regexp) bool { return p.Match(name) })
	}
	return remember(r.names, n.text, n)
}

// readGPUEvent leaves the event's arguments in r.args.
func (r *Reader) readGPUEvent(f fields) (event gpuEvent, timed bool) {
	f.args().Split(&r.args)
	event.Span, timed = f.span()
	event.correlation = count(r.args.Get("correlation"), maxTime)
	event.device = idOf(f.pid())
	return event, timed
}

func (r *Reader) readKernel(f fields) {
	event, timed := r.readGPUEvent(f)
	switch name := r.nameOf(f.name().Bytes(), Compute); {
	case name.communicates && !timed:
		r.events.untimed++
	case name.communicates:
		call, m := r.readMetadata(FromKernel)
		call.KernelName = name.text
		call.Stream = stream(r.args.Get("stream"), f.tid())
		call.Channels = firstDimension(r.args.Get("grid"))
		call.Threads = firstDimension(r.args.Get("block"))
		m.call = r.share(&call)
		r.events.kernels = append(r.events.kernels, kernelEvent{event, m})
	case timed:
		r.events.computeKernels++
		r.events.work = append(r.events.work, workEvent{event, name, blocks(r.args.Get("grid"))})
	}
}

func (r *Reader) readCopy(f fields) {
	if event, timed := r.readGPUEvent(f); timed {
		size := max(count(r.args.Get("bytes"), maxElements), 0)
		r.events.work = append(r.events.work, workEvent{event, r.nameOf(f.name().Bytes(), Copy), size})
	}
}

// blocks is the size of a grid, or 0 if that is unknown.
func blocks(grid jsonscan.Value) (product int64) {
	for dimension := range grid.Elements() {
		n := count(dimension, maxElements)
		if n <= 0 || product > maxElements/n {
			return 0
		}
		product = max(product, 1) * n
	}
	return product
}

// stream reads 7, "0x7f00" (early ROCm) or, as a thread, "stream 7".
func stream(candidates ...jsonscan.Value) int64 {
	for _, v := range candidates {
		if n, ok := v.Int(); ok && n >= 0 {
			return n
		}
		if n, err := strconv.ParseInt(strings.TrimPrefix(v.String(), "stream "), 0, 64); err == nil && n >= 0 {
			return n
		}
	}
	return Unknown
}

func firstDimension(v jsonscan.Value) int32 {
	for e := range v.Elements() {
		return int32(count(e, 1<<30))
	}
	return Unknown
}

func (r *Reader) readLaunch(f fields) {
	if name := f.name(); !bytes.Contains(name, []byte("Launch")) && !bytes.Contains(name, []byte("Mem")) {
		return
	}
	f.args().Split(&r.args)
	correlation := count(r.args.Get("correlation"), maxTime)
	s, timed := f.span()
	if !timed {
		s.Start, timed = f.ts().Scaled(3)
		s.End = s.Start
	}
	if !timed || !plausibleSpan(s.Start, 0) || correlation == Unknown {
		return
	}
	l := launch{s, correlation, f.thread()}
	if n := len(r.events.launches); n == 0 || r.events.launches[n-1].thread.process != l.thread.process {
		r.events.pids[l.thread.process] = r.text(f.pid())
	}
	r.events.launches = append(r.events.launches, l)
}

// noteOnCPU keeps an event that may explain an idle GPU.
func (r *Reader) noteOnCPU(f fields, layer cpuLayer) {
	if duration, _ := f.dur().Scaled(3); duration < briefestOnCPU[layer] {
		return
	}
	if s, ok := f.span(); ok {
		r.events.cpu = append(r.events.cpu, cpuEvent{s, r.text(f.name()), f.thread(), layer})
	}
}

func (r *Reader) readCPUEvent(f fields, layer cpuLayer) {
	name := f.name().Bytes()
	if digits, isStep := bytes.CutPrefix(name, []byte("ProfilerStep#")); isStep {
		number, err := strconv.ParseInt(string(digits), 10, 64)
		if s, ok := f.span(); ok && err == nil {
			r.events.steps = append(r.events.steps, stepEvent{Step{number, s.Start, s.Length()}, f.thread()})
		}
		return
	}
	r.noteOnCPU(f, layer)
	var kind int
	switch {
	case string(name) == "record_param_comms":
		kind = paramComms
	case bytes.HasPrefix(name, []byte("nccl:")):
		kind = annotation
	case bytes.HasPrefix(name, []byte("c10d::")):
		kind = operator
	default:
		return
	}
	f.args().Split(&r.args)
	if m, useful := r.readCaller(kind, name); useful {
		if s, ok := f.span(); ok {
			r.events.callers[kind] = append(r.events.callers[kind], caller{s, m, f.thread()})
		}
	}
}
