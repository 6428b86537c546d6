package collectives

import (
	"github.com/nccltune/nccltune/analyzer/internal/traces/kineto"
)

// A Breakdown is where a GPU's time went. Each instant counts once, for the first
// of these that ran then: a compute kernel, a transfer, communication that cannot
// be split, waiting, a copy.
type Breakdown struct {
	// Duration is the sum of the six parts that follow.
	Duration float64
	Compute  float64 // kernels that do not communicate, and copies
	// Transfer, Waiting and Unsplit are as in Time, but only where exposed.
	Transfer, Waiting, Unsplit float64
	Idle                       float64
	// Unseen is compute or idle time in an extract that kept no Activity. All its
	// exposed communication is Unsplit.
	Unseen float64

	Copies     float64 // the part of Compute in which only copies ran
	LateLaunch float64 // the part of Idle in which the CPU had yet to launch what came next
}

// Exposed is the time in which the GPU did nothing but communicate.
func (b Breakdown) Exposed() float64 { return b.Transfer + b.Waiting + b.Unsplit }

func (b *Breakdown) add(other Breakdown, weight float64) {
	b.Duration += weight * other.Duration
	b.Compute += weight * other.Compute
	b.Transfer += weight * other.Transfer
	b.Waiting += weight * other.Waiting
	b.Unsplit += weight * other.Unsplit
	b.Idle += weight * other.Idle
	b.Unseen += weight * other.Unseen
	b.Copies += weight * other.Copies
	b.LateLaunch += weight * other.LateLaunch
}

// A gpuUse is when a GPU did what, in its trace's own time. The unions do not overlap.
type gpuUse struct {
	Compute, Transfer, Unsplit, Waiting, Copies, LateLaunch kineto.Union
}

// use takes the Unions of r's Activity.
func (r *Rank) use(work kineto.Unions) gpuUse {
	var transfer, unsplit, waiting []kineto.Span
	for i := range r.Members {
		m := &r.Members[i]
		if wait, rest, known := m.waitAndTransfer(); known {
			waiting = append(waiting, wait)
			transfer = append(transfer, rest)
		} else {
			unsplit = append(unsplit, m.Span())
		}
	}
	u := gpuUse{Compute: work.Compute, LateLaunch: work.LateLaunch}
	u.Transfer = kineto.UnionOf(transfer).Without(u.Compute)
	u.Unsplit = kineto.UnionOf(unsplit).Without(u.Compute, u.Transfer)
	u.Waiting = kineto.UnionOf(waiting).Without(u.Compute, u.Transfer, u.Unsplit)
	u.Copies = work.Copy.Without(u.Compute, u.Transfer, u.Unsplit, u.Waiting)
	return u
}

// waitAndTransfer cuts the kernel's Span in two, if the traces tell where.
func (m *Member) waitAndTransfer() (wait, transfer kineto.Span, known bool) {
	waited, known := m.Wait()
	wait = kineto.Span{Start: m.Start, End: m.Start + waited}
	return wait, kineto.Span{Start: wait.End, End: m.End()}, known
}

func (u gpuUse) breakdown(span kineto.Span) Breakdown {
	inside := func(part kineto.Union) float64 { return float64(part.Inside(span)) }
	b := Breakdown{
		Duration: float64(span.Length()), Copies: inside(u.Copies), LateLaunch: inside(u.LateLaunch),
		Transfer: inside(u.Transfer), Waiting: inside(u.Waiting), Unsplit: inside(u.Unsplit),
	}
	b.Compute = inside(u.Compute) + b.Copies
	b.Idle = b.Duration - b.Compute - b.Exposed()
	return b
}

// extent runs from the GPU's first work in a window to its last.
func (u gpuUse) extent(window kineto.Span) (extent kineto.Span) {
	for _, part := range []kineto.Union{u.Compute, u.Transfer, u.Unsplit, u.Waiting, u.Copies} {
		part = part.Meeting(window)
		if len(part) == 0 {
			continue
		}
		if extent.Length() == 0 {
			extent = part[0]
		}
		extent = extent.Including(part[0]).Including(part[len(part)-1])
	}
	return extent
}
