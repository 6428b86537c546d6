package kineto

import (
	"bytes"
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
	kernels        []kernelEvent
	compute        []deviceSpan
	launches       []launch
	callers        [callerKinds][]caller
	steps          []Step
}

func (e *events) reset() {
	for i := range e.callers {
		e.callers[i] = e.callers[i][:0]
	}
	*e = events{kernels: e.kernels[:0], compute: e.compute[:0], launches: e.launches[:0], callers: e.callers}
}

// An id stands for a pid, or a pid and tid, which may be numbers or text.
type id uint64

var idSeed = maphash.MakeSeed()

func idOf(v jsonscan.Value) id { return id(maphash.Bytes(idSeed, v.Bytes())) }

type span struct{ start, end int64 }

type deviceSpan struct {
	span
	device id
}

type kernelEvent struct {
	deviceSpan
	metadata
	correlation int64
}

// A launch is the CPU's call into CUDA or HIP.
type launch struct {
	correlation, start int64
	thread             id
}

// A caller is a CPU event that says something of the launches inside it.
type caller struct {
	span
	metadata
	thread id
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

func (f fields) thread() id { return idOf(f.pid())*31 + idOf(f.tid()) }

func (f fields) span() (span, bool) {
	start, startOK := f.ts().Scaled(3)
	duration, durationOK := f.dur().Scaled(3)
	return span{start, start + duration}, startOK && durationOK && plausibleSpan(start, duration)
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
	case "cuda_runtime", "cuda_driver", "Runtime":
		r.readLaunch(f)
	case "gpu_user_annotation", "python_function":
		// The first mirror CPU events on the GPU's timeline, and would count twice.
	default:
		r.readCPUEvent(f)
	}
}

// commKernels are NCCL's, RCCL's, vLLM's own all-reduce and DeepEP's.
var commKernels = regexp.MustCompile(
	`(?i)[nr]ccl|cross_device_reduce|deep_ep::(intra|inter)node\w*::\w*(dispatch|combine|notify)`)

func (r *Reader) communicates(name []byte) bool {
	if yes, ok := r.isComm[string(name)]; ok {
		return yes
	}
	// Kernel names are long, and the expression is slow beside a search.
	lower := bytes.ToLower(name)
	has := func(part string) bool { return bytes.Contains(lower, []byte(part)) }
	yes := (has("ccl") || has("cross_") || has("deep_")) && commKernels.Match(name)
	yes = yes || slices.ContainsFunc(r.patterns, func(p *regexp.Regexp) bool { return p.Match(name) })
	return remember(r.isComm, string(name), yes)
}

func (r *Reader) readKernel(f fields) {
	s, timed := f.span()
	switch comm := r.communicates(f.name().Bytes()); {
	case comm && !timed:
		r.events.untimed++
	case comm:
		f.args().Split(&r.args)
		call, m := r.readMetadata(FromKernel)
		call.KernelName = r.text(f.name())
		call.Stream = stream(r.args.Get("stream"), f.tid())
		call.Channels = firstDimension(r.args.Get("grid"))
		call.Threads = firstDimension(r.args.Get("block"))
		m.call = r.share(&call)
		correlation := count(r.args.Get("correlation"), maxTime)
		r.events.kernels = append(r.events.kernels, kernelEvent{deviceSpan{s, idOf(f.pid())}, m, correlation})
	case timed:
		r.events.compute = append(r.events.compute, deviceSpan{s, idOf(f.pid())})
	}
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
	if !bytes.Contains(f.name(), []byte("Launch")) {
		return
	}
	f.args().Split(&r.args)
	correlation := count(r.args.Get("correlation"), maxTime)
	if start, ok := f.ts().Scaled(3); ok && correlation != Unknown {
		r.events.launches = append(r.events.launches, launch{correlation, start, f.thread()})
	}
}

func (r *Reader) readCPUEvent(f fields) {
	name := f.name().Bytes()
	var kind int
	switch {
	case string(name) == "record_param_comms":
		kind = paramComms
	case bytes.HasPrefix(name, []byte("nccl:")):
		kind = annotation
	case bytes.HasPrefix(name, []byte("c10d::")):
		kind = operator
	case bytes.HasPrefix(name, []byte(stepPrefix)):
		number, err := strconv.ParseInt(string(name[len(stepPrefix):]), 10, 64)
		if s, ok := f.span(); ok && err == nil {
			r.events.steps = append(r.events.steps, Step{number, s.start, s.end - s.start})
		}
		return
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

const stepPrefix = "ProfilerStep#"
