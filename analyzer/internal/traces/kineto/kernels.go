package kineto

import (
	"bytes"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/input/jsonscan"
	"github.com/nccltune/nccltune/internal/lists"
)

func (r *Reader) nameOf(name []byte, kind WorkKind) *workName {
	if known := r.names[string(name)]; known != nil && known.kind == kind {
		return known
	}
	n := &workName{text: string(name), kind: kind}
	if kind == Compute {
		n.collective, n.communicates = recognize(n.text)
		matches := func(p *regexp.Regexp) bool { return p.Match(name) }
		n.communicates = n.communicates || slices.ContainsFunc(r.patterns, matches)
	}
	return remember(r.names, n.text, n)
}

func (r *Reader) readGPUEvent(f fields) (event gpuEvent, timed bool) {
	event.Span, timed = f.span()
	event.correlation = f.correlation()
	event.gpu = gpu{idOf(f.pid()), f.device()}
	if len(f.pid()) == 0 {
		event.gpu.pid = r.events.gpu.pid
	}
	event.position = r.events.position
	if timed {
		r.events.noteGPU(event)
	}
	return event, timed
}

func (r *Reader) readKernel(f fields) {
	event, timed := r.readGPUEvent(f)
	switch name := r.nameOf(f.name().Bytes(), Compute); {
	case name.communicates && !timed:
		r.events.untimed++
	case name.communicates:
		f.args().Split(&r.args)
		call, m := r.readMetadata(FromKernel)
		call.KernelName = name.text
		call.Stream = stream(r.args.Get("stream"), f.tid())
		call.Channels = firstDimension(f.grid())
		call.Threads = firstDimension(r.args.Get("block"))
		m.call = r.share(&call)
		r.events.kernels = lists.Push(r.events.kernels, kernelEvent{event, m})
		r.events.work = lists.Push(r.events.work, workEvent{gpuEvent: event})
	case timed:
		r.events.computeKernels++
		r.keepWork(f, workEvent{event, name, name.blocksOf(f.grid())}, false)
	}
}

func (r *Reader) readCopy(f fields) {
	if event, timed := r.readGPUEvent(f); timed {
		name := r.nameOf(f.name().Bytes(), Copy)
		betweenGPUs := strings.Contains(name.text, "DtoD") || strings.Contains(name.text, "PtoP")
		r.keepWork(f, workEvent{event, name, max(f.size(), 0)}, betweenGPUs)
	}
}

// keepWork also notes what may be a piece of a collective. Kineto gives a
// collective's metadata to its kernels, but not to its copies.
func (r *Reader) keepWork(f fields, w workEvent, betweenGPUs bool) {
	r.events.work = lists.Push(r.events.work, w)
	if !betweenGPUs && !f.namesCollective() {
		return
	}
	f.args().Split(&r.args)
	call, m := r.readMetadata(FromKernel)
	if call.Collective != "" && call.Collective != "wait" {
		m.call = r.share(&call)
	}
	r.events.pieces = lists.Push(r.events.pieces, piece{w, m, stream(r.args.Get("stream"), f.tid())})
}

// blocksOf parses a grid only if it differs from the last of that kernel.
func (n *workName) blocksOf(grid jsonscan.Value) int64 {
	const longestKept = 64
	if len(grid) > longestKept {
		return blocks(grid)
	}
	if !bytes.Equal(grid, n.lastGrid) {
		n.lastGrid = append(n.lastGrid[:0], grid...)
		n.lastBlocks = blocks(grid)
	}
	return n.lastBlocks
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
