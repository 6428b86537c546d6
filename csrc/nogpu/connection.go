package nogpu

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/nccltune/nccltune/csrc/nogpu/kernel"
	"github.com/nccltune/nccltune/internal/format/calllog"
)

// The messages of cuda/launch.c. A request is followed by the kernel's arguments.
type (
	greeting struct {
		Library   uint64
		Host      [64]byte
		Recording [unix.PathMax]byte
	}
	request struct {
		Stream, StartNS, Comm    uint64
		Symmetric, ArgumentBytes uint32
	}
	ending struct{ Stream, EndNS uint64 }
)

const maxMessageBytes = 64 << 10

// serve plays the kernels of every process that connects, until the listener is closed.
func (c *cluster) serve(listener *net.UnixListener) {
	for {
		connection, err := listener.AcceptUnix()
		if err != nil {
			return
		}
		go c.serveProcess(connection)
	}
}

func (c *cluster) serveProcess(connection *net.UnixConn) {
	defer connection.Close()
	process, err := c.greet(connection)
	if err != nil {
		c.fail(err)
		return
	}
	defer process.Close()
	alive, ended := context.WithCancel(context.Background())
	defer ended()
	buffer := make([]byte, maxMessageBytes)
	for {
		size, err := connection.Read(buffer)
		if err != nil {
			return
		}
		var r request
		headerBytes, err := binary.Decode(buffer[:size], binary.LittleEndian, &r)
		if err != nil {
			c.fail(err)
			return
		}
		arguments := bytes.Clone(buffer[headerBytes:size])
		go func() {
			end, err := c.play(alive, process, r, arguments)
			if err != nil {
				c.fail(err, process)
				return
			}
			// If the process has ended, the loop above finds out.
			_ = binary.Write(connection, binary.LittleEndian, ending{r.Stream, end})
		}()
	}
}

func (c *cluster) greet(connection *net.UnixConn) (*kernel.Process, error) {
	pid, err := peerPID(connection)
	if err != nil {
		return nil, err
	}
	var g greeting
	if err := binary.Read(connection, binary.LittleEndian, &g); err != nil {
		return nil, unix.ESRCH // it was killed as it connected
	}
	if recording := unix.ByteSliceToString(g.Recording[:]); recording != "" {
		markSimulated(recording, pid)
	}
	return kernel.Attach(c.layout, pid, unix.ByteSliceToString(g.Host[:]), g.Library)
}

func peerPID(connection *net.UnixConn) (int, error) {
	raw, err := connection.SyscallConn()
	if err != nil {
		return 0, err
	}
	var peer *unix.Ucred
	controlErr := raw.Control(func(socket uintptr) {
		peer, err = unix.GetsockoptUcred(int(socket), unix.SOL_SOCKET, unix.SO_PEERCRED)
	})
	if err = errors.Join(controlErr, err); err != nil {
		return 0, err
	}
	return int(peer.Pid), nil
}

// markSimulated labels the folder that a process records into. A folder that takes no mark takes no recording.
func markSimulated(folder string, pid int) {
	if !filepath.IsAbs(folder) {
		folder = fmt.Sprintf("/proc/%d/cwd/%s", pid, folder)
	}
	_ = os.MkdirAll(folder, 0o777)
	_ = os.WriteFile(folder+"/"+calllog.SimulatedMark, nil, 0o666)
}
