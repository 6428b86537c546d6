package kernel

import (
	"encoding/binary"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/nccltune/nccltune/internal/nccl"
)

// A Process has libnccl loaded. Its memory is read and written from outside, as a GPU does.
type Process struct {
	PID  int
	Host string

	layout        *Layout
	library       uint64 // where libnccl is loaded
	functions     map[uint64]Function
	pagemap       *os.File
	communicators sync.Map // of *communicator, by communicatorKey
}

// An address can be used again, so a communicator is known by its id too.
type communicatorKey struct{ id, address uint64 }

// A communicator is what is remembered of one in a process. Its kernels run one at a time.
type communicator struct {
	// workCounts are the channels'. NCCL keeps them on the GPU, where only its kernel looks.
	workCounts [nccl.MaxChannels]uint64
	hops       sync.Map // of Hop, by hopKey
}

// Attach takes hold of a process that has libnccl loaded at an address.
func Attach(layout *Layout, pid int, host string, library uint64) (*Process, error) {
	p := &Process{PID: pid, Host: host, layout: layout, library: library}
	var err error
	p.functions, err = layout.functions.byID(p)
	if err != nil {
		return nil, err
	}
	p.pagemap, err = os.Open(fmt.Sprintf("/proc/%d/pagemap", pid))
	return p, err
}

// Close lets go of the process.
func (p *Process) Close() error { return p.pagemap.Close() }

// Read fills data from an address.
func (p *Process) Read(address uint64, data []byte) error {
	return p.move("read", unix.ProcessVMReadv, address, data)
}

// Write puts data at an address.
func (p *Process) Write(address uint64, data []byte) error {
	return p.move("write", unix.ProcessVMWritev, address, data)
}

type memoryCall func(int, []unix.Iovec, []unix.RemoteIovec, uint) (int, error)

func (p *Process) move(verb string, call memoryCall, address uint64, data []byte) error {
	if len(data) == 0 {
		return nil
	}
	local := unix.Iovec{Base: &data[0]}
	local.SetLen(len(data))
	moved, err := call(p.PID, []unix.Iovec{local}, []unix.RemoteIovec{{Base: uintptr(address), Len: len(data)}}, 0)
	if err == nil && moved < len(data) {
		err = unix.EFAULT
	}
	if err != nil {
		return fmt.Errorf("a kernel of process %d cannot %s %d bytes at %#x: %w", p.PID, verb, len(data), address, err)
	}
	return nil
}

// A walker follows pointers through a process, and keeps the first failure. After one, it reads zeros.
type walker struct {
	*Process
	err error
}

func (w *walker) bytes(address, size uint64) []byte {
	data := make([]byte, size)
	if w.err == nil {
		w.err = w.Read(address, data)
	}
	return data
}

func (w *walker) number(address, size uint64) uint64 {
	var word [8]byte
	copy(word[:], w.bytes(address, size))
	return binary.LittleEndian.Uint64(word[:])
}

// get reads a field, but no bit field, of the struct at an address.
func (w *walker) get(record uint64, f field) uint64 { return w.number(record+f.Offset, f.Size) }

func (w *walker) getInt(record uint64, f field) int { return int(int32(w.get(record, f))) }

func (w *walker) put(address, size, value uint64) {
	if w.err == nil {
		w.err = w.Write(address, binary.LittleEndian.AppendUint64(nil, value)[:size])
	}
}

// at is the address of an element of an array in a struct.
func at(record uint64, array field, index int) uint64 {
	return record + array.Offset + uint64(index)*array.Size
}
