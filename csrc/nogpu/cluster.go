package nogpu

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nccltune/nccltune/csrc/nogpu/kernel"
	"github.com/nccltune/nccltune/csrc/nogpu/machine"
)

// A cluster plays the kernels of all the GPUs of a run.
type cluster struct {
	machine *machine.Machine
	layout  *kernel.Layout
	truth   *truthFile
	stderr  io.Writer

	failed       atomic.Bool
	sawSymmetric sync.Once

	mutex         sync.Mutex
	communicators map[uint64]*communicator
}

func newCluster(m *machine.Machine, layout *kernel.Layout, truth *truthFile, stderr io.Writer) *cluster {
	return &cluster{machine: m, layout: layout, truth: truth, stderr: stderr, communicators: map[uint64]*communicator{}}
}

// fail ends the processes that a GPU would have hung or crashed, and makes the run fail.
// That a process has ended under its kernel is no fault of the kernel's.
func (c *cluster) fail(err error, processes ...*kernel.Process) {
	if errors.Is(err, unix.ESRCH) || errors.Is(err, context.Canceled) {
		return
	}
	c.failed.Store(true)
	fmt.Fprintln(c.stderr, "nccl-nogpu:", err)
	if conflict, ok := errors.AsType[*disagreement](err); ok {
		processes = conflict.processes
	}
	for _, p := range processes {
		_ = unix.Kill(p.PID, unix.SIGKILL) // it may have ended already
	}
}

func (c *cluster) communicatorOf(l *kernel.Launch) *communicator {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.communicators[l.Comm] == nil {
		c.communicators[l.Comm] = newCommunicator(l, c.machine, uint64(len(c.communicators)))
	}
	return c.communicators[l.Comm]
}

// play runs one kernel on one rank, and returns the simulated time of its end.
func (c *cluster) play(alive context.Context, p *kernel.Process, r request, arguments []byte) (uint64, error) {
	if r.Symmetric != 0 {
		c.sawSymmetric.Do(func() {
			fmt.Fprintln(c.stderr, "nccl-nogpu: symmetric-memory kernels are not played: they move no data and take no time")
		})
		return r.StartNS, nil
	}
	launch, err := p.Identify(r.Comm)
	if err != nil {
		return 0, err
	}
	if err := launch.Decode(arguments); err != nil {
		return 0, err
	}
	k := &running{Launch: launch, startNS: r.StartNS, meetings: map[*kernel.Operation]*meeting{}}
	comm := c.communicatorOf(launch)
	defer comm.leave(k)
	complete, err := comm.arrive(k)
	if err != nil {
		return 0, err
	}
	for _, m := range complete {
		if err := c.hold(m); err != nil {
			return 0, err
		}
	}
	if err := k.publishFirstStarts(); err != nil {
		return 0, err
	}
	aborted, err := k.awaitMeetings(alive)
	if aborted || err != nil {
		return k.startNS, err
	}
	timeline := k.schedule()
	c.truth.add(k, timeline)
	return timeline.endNS, k.publish(timeline)
}

// awaitMeetings waits, as a kernel does, for the other ranks or for ncclCommAbort.
func (k *running) awaitMeetings(alive context.Context) (aborted bool, err error) {
	poll := time.NewTicker(5 * time.Millisecond)
	defer poll.Stop()
	for next := 0; next < len(k.Operations) && !aborted && err == nil; {
		select {
		case <-k.meetings[k.Operations[next]].done:
			next++
		case <-alive.Done():
			err = alive.Err()
		case <-poll.C:
			aborted, err = k.Aborted()
		}
	}
	return aborted, err
}
