package kernel

import (
	"encoding/binary"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// An Extent is the bytes from Start up to End.
type Extent struct{ Start, End uint64 }

// Touched lists the parts of a buffer whose pages exist, as offsets into it. The rest has never been
// written or read, and is zero, so a benchmark's gigabytes need not be moved.
func (p *Process) Touched(address, size uint64) ([]Extent, error) {
	const entryBytes, presentOrSwapped = 8, 3 << 62
	page := uint64(os.Getpagesize())
	first := address / page
	entries := make([]byte, ((address+size+page-1)/page-first)*entryBytes)
	if read, _ := p.pagemap.ReadAt(entries, int64(first*entryBytes)); read < len(entries) {
		return nil, fmt.Errorf("the pages of process %d: %w", p.PID, unix.ESRCH)
	}
	var extents []Extent
	for i := range uint64(len(entries) / entryBytes) {
		if binary.LittleEndian.Uint64(entries[i*entryBytes:])&presentOrSwapped == 0 {
			continue
		}
		start := max((first+i)*page, address) - address
		end := min((first+i+1)*page-address, size)
		if last := len(extents) - 1; last >= 0 && extents[last].End == start {
			extents[last].End = end
		} else {
			extents = append(extents, Extent{start, end})
		}
	}
	return extents, nil
}
