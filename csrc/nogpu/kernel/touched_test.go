package kernel

import (
	"os"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestTouchedPagesByEitherWay(t *testing.T) {
	page := os.Getpagesize()
	memory, err := unix.Mmap(-1, 0, 8*page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	require.NoError(t, err)
	defer func() { require.NoError(t, unix.Munmap(memory)) }()
	for _, touched := range []int{0, 3, 4, 7} {
		memory[touched*page] = 1
	}
	pagemap, err := os.Open("/proc/self/pagemap")
	require.NoError(t, err)
	p := &Process{pagemap: pagemap}
	defer p.Close()

	n := uint64(page)
	address := uint64(uintptr(unsafe.Pointer(&memory[16])))
	for _, find := range []func(address, size uint64) ([]Extent, error){p.Touched, p.listPages} {
		extents, err := find(address, 7*n)
		require.NoError(t, err)
		assert.Equal(t, []Extent{{0, n - 16}, {3*n - 16, 5*n - 16}, {7*n - 16, 7 * n}}, extents)
	}
}
