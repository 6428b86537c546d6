package kineto

import (
	"bytes"
	"hash/maphash"
	"strconv"

	"github.com/nccltune/nccltune/analyzer/internal/input/jsonscan"
	"github.com/nccltune/nccltune/internal/lists"
)

// events is what is kept of a trace until its end, since a kernel, its launch
// and its callers come in any order.
type events struct {
	count, untimed int
	computeKernels int
	position       int32 // of the event that is being read
	kernels        []kernelEvent
	work           []workEvent
	pieces         []piece
	launches       []launch
	callers        [callerKinds][]caller
	cpu            map[thread]*threadTimeline
	cpuEvents      int // in all of those
	steps          []stepEvent
	pids           map[id]string // of the processes that launch
	ranks          map[id]int    // of the processes that record theirs

	gpu                        gpu // of the first GPU event, which is at firstPosition
	firstPosition              int32
	severalGPUs, unnumberedGPU bool
}

func (e *events) reset() {
	for i := range e.callers {
		e.callers[i] = e.callers[i][:0]
	}
	*e = events{
		kernels: e.kernels[:0], work: e.work[:0], launches: e.launches[:0], callers: e.callers,
		pieces: e.pieces[:0], cpu: map[thread]*threadTimeline{}, pids: map[id]string{}, ranks: map[id]int{},
	}
}

// An id stands for a pid or a tid, which may be a number or text.
type id uint32

var idSeed = maphash.MakeSeed()

func idOf(v jsonscan.Value) id { return id(maphash.Bytes(idSeed, v.Bytes())) }

type thread struct{ process, number id }

// A gpuEvent is anything that a GPU ran.
type gpuEvent struct {
	Span
	correlation int64
	gpu         gpu
	position    int32 // among the file's events, from 1
}

// A kernelEvent communicates.
type kernelEvent struct {
	gpuEvent
	metadata
}

// A workEvent is any kernel or copy. One that communicates has no name here, and is a kernelEvent too.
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
	collective   string // that the name gives

	lastGrid   []byte
	lastBlocks int64
}

// A launch is the CPU's call into CUDA or HIP.
type launch struct {
	Span
	correlation int64
	thread      thread
	position    int32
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
	return fields{jsonscan.NewRecord("ph", "cat", "name", "pid", "tid", "ts", "dur", "args",
		"args/correlation", "args/device", "args/grid", "args/bytes", "args/Collective name")}
}

func (f fields) ph() jsonscan.Value   { return f.Value(0) }
func (f fields) cat() jsonscan.Value  { return f.Value(1) }
func (f fields) name() jsonscan.Value { return f.Value(2) }
func (f fields) pid() jsonscan.Value  { return f.Value(3) }
func (f fields) tid() jsonscan.Value  { return f.Value(4) }
func (f fields) ts() jsonscan.Value   { return f.Value(5) }
func (f fields) dur() jsonscan.Value  { return f.Value(6) }
func (f fields) args() jsonscan.Value { return f.Value(7) }

func (f fields) correlation() int64    { return count(f.Value(8), maxTime) }
func (f fields) device() int32         { return int32(count(f.Value(9), MaxRanks)) }
func (f fields) grid() jsonscan.Value  { return f.Value(10) }
func (f fields) size() int64           { return count(f.Value(11), maxElements) }
func (f fields) namesCollective() bool { return len(f.Value(12)) > 0 }

func (f fields) thread() thread { return thread{idOf(f.pid()), idOf(f.tid())} }

func (f fields) span() (Span, bool) {
	duration, hasDuration := f.dur().Scaled(3)
	s, ok := f.spanLasting(duration)
	return s, ok && hasDuration
}

func (f fields) spanLasting(duration int64) (Span, bool) {
	start, hasStart := f.ts().Scaled(3)
	return Span{start, start + duration}, hasStart && plausibleSpan(start, duration)
}

func (r *Reader) readEvent(f fields) {
	if ph := f.ph(); len(ph) > 0 {
		r.events.count++
		if len(ph) == len(`"X"`) && ph[1] != 'X' {
			return
		}
	}
	r.events.position++
	switch string(f.cat().Bytes()) {
	case "kernel", "Kernel":
		r.readKernel(f)
	case "gpu_memcpy", "gpu_memset", "Memcpy", "Memset":
		r.readCopy(f)
	case "cuda_runtime", "cuda_driver", "Runtime":
		r.readLaunch(f)
		r.noteOnCPU(f, runtimeLayer)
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

func (r *Reader) readLaunch(f fields) {
	if name := f.name(); !bytes.Contains(name, []byte("Launch")) && !bytes.Contains(name, []byte("Mem")) {
		return
	}
	correlation := f.correlation()
	start, timed := f.ts().Scaled(3)
	if !timed || !plausibleSpan(start, 0) || correlation == Unknown {
		return
	}
	duration, _ := f.dur().Scaled(3) // a launch without one still links its kernel
	duration = min(max(duration, 0), maxDuration)
	l := launch{Span{start, start + duration}, correlation, f.thread(), r.events.position}
	if n := len(r.events.launches); n == 0 || r.events.launches[n-1].thread.process != l.thread.process {
		r.events.pids[l.thread.process] = r.text(f.pid())
	}
	r.events.launches = lists.Push(r.events.launches, l)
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
		if kind == paramComms {
			r.noteRank(f.thread().process, m.call)
		}
	}
}
