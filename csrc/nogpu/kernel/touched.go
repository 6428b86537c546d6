package kernel

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// An Extent is the bytes from Start up to End.
type Extent struct{ Start, End uint64 }

// Touched lists the parts of a buffer whose pages exist, as offsets into it. The rest has never been
// written or read, and is zero, so a benchmark's gigabytes need not be moved.
func (p *Process) Touched(address, size uint64) ([]Extent, error) {
	extents, err := p.scanPages(address, size)
	if err != nil {
		return p.listPages(address, size)
	}
	return extents, nil
}

// scanPages asks Linux 6.7 or later for whole runs of pages, which is many times as fast as listPages.
func (p *Process) scanPages(address, size uint64) ([]Extent, error) {
	const pagemapScan = 0xc0606610
	const presentOrSwapped = 1<<3 | 1<<4
	regions := make([]struct{ start, end, categories uint64 }, 128)
	var pinned runtime.Pinner
	pinned.Pin(&regions[0])
	defer pinned.Unpin()
	request := struct{ size, flags, start, end, walkEnd, regions, capacity, most, inverted, all, anyOf, report uint64 }{
		size: 96, start: address &^ uint64(os.Getpagesize()-1), end: address + size, anyOf: presentOrSwapped,
		regions:  uint64(uintptr(unsafe.Pointer(&regions[0]))), //nolint:gosec // the ioctl takes addresses
		capacity: uint64(len(regions)),
	}
	//nolint:gosec // as above
	found, _, errno := unix.Syscall(unix.SYS_IOCTL, p.pagemap.Fd(), pagemapScan, uintptr(unsafe.Pointer(&request)))
	if errno != 0 || request.walkEnd < request.end {
		return nil, cmp.Or(errno, unix.E2BIG)
	}
	var extents []Extent
	for _, r := range regions[:found] {
		extents = append(extents, Extent{max(r.start, address) - address, min(r.end-address, size)})
	}
	return extents, nil
}

func (p *Process) listPages(address, size uint64) ([]Extent, error) {
	const entryBytes = 8
	const presentOrSwapped = 3 << 62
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
