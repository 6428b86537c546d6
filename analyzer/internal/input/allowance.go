package input

import "sync/atomic"

// An Allowance bounds what the readers of many files keep between them. It grows with the
// size of the files on disk, so a large job fits and a small file that expands hugely does
// not. It is safe for concurrent use, and nil allows everything.
type Allowance struct{ left atomic.Int64 }

// NewAllowance allows some items for any files, and one more for so many of their bytes.
func NewAllowance(items, bytesOnDisk, bytesEach int64) *Allowance {
	a := new(Allowance)
	a.left.Store(items + bytesOnDisk/bytesEach)
	return a
}

// Spend counts items, and reports whether all so far are allowed.
func (a *Allowance) Spend(items int) bool { return a == nil || a.left.Add(int64(-items)) >= 0 }
