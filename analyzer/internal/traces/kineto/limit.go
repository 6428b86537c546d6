package kineto

import (
	"fmt"
	"sync/atomic"

	"github.com/nccltune/nccltune/internal/diag"
)

// DefaultMaxKernels is as many as an analysis holds in about 2 GiB.
const DefaultMaxKernels = 4_000_000

const (
	// workPerKernel is how much Work takes the memory of one Kernel in an analysis.
	workPerKernel = 50
	// eventsPerKernel is how many of one file's events are kept, for each kernel of the limit.
	eventsPerKernel = 2
)

// A Limit bounds the kernels of all the traces that its Readers read. It is safe for concurrent use.
type Limit struct {
	Kernels int64
	// EachFile says that a trace is let go before the next is read.
	EachFile bool

	used atomic.Int64 // in units of Work
}

const limitCure = "profile fewer steps or give fewer ranks; with the memory for it, raise `report --max_kernels`"

// charge counts what a file has been found to hold since the last call.
func (r *Reader) charge(kernels, work int) error {
	if r.Limit == nil {
		return nil
	}
	total := int64(kernels)*workPerKernel + int64(work)
	used := total
	if !r.Limit.EachFile {
		used = r.Limit.used.Add(total - r.charged)
	}
	r.charged = total
	if used/workPerKernel <= r.Limit.Kernels {
		return nil
	}
	const text = "the traces hold more than %d communication kernels, where %d other kernels count as one"
	return diag.Problem{Cause: fmt.Sprintf(text, r.Limit.Kernels, workPerKernel), Cure: limitCure}
}

// chargeEvents also bounds the events that wait for the end of their file.
func (r *Reader) chargeEvents() error {
	e := &r.events
	kept := len(e.work) + len(e.launches) + e.cpuEvents + len(e.steps)
	for _, callers := range e.callers {
		kept += len(callers)
	}
	if err := r.charge(len(e.kernels), len(e.work)-len(e.kernels)); err != nil || r.Limit == nil {
		return err
	}
	if most := eventsPerKernel * max(r.Limit.Kernels, DefaultMaxKernels); int64(kept) > most {
		cause := fmt.Sprintf("the trace holds more than %d kernels, copies, launches and CPU operations", most)
		return diag.Problem{Cause: cause, Cure: limitCure}
	}
	return nil
}

func (r *Reader) chargeExtract(t *Trace) error {
	work := 0
	for _, gpu := range append([]*Trace{t}, t.Others...) {
		if gpu.Activity == nil {
			continue
		}
		for w := range gpu.Activity.Work() {
			if gpu.Activity.Labels[w.Label].Kind != LateLaunch {
				work++
			}
		}
	}
	return r.charge(t.KernelsInFile(), work)
}
