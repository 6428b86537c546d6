package process

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// markVariable has another value for each launch, and all that the launch starts inherits it.
const markVariable = "NCCLTUNE_LAUNCH"

// A process is what /proc/PID/stat says of one.
type process struct {
	id, parent, group int
	// started tells it from an earlier process of the same id.
	started uint64
	isDead  bool
}

func readProcess(id int) (p process, found bool) {
	text, err := os.ReadFile(filepath.Join("/proc", strconv.Itoa(id), "stat"))
	if err != nil {
		return p, false
	}
	// These count from the end of the program's name, which may hold anything.
	const state, parent, group, threads, started = 0, 1, 2, 17, 19
	fields := strings.Fields(string(text[bytes.LastIndexByte(text, ')')+1:]))
	if len(fields) <= started {
		return p, false
	}
	p.id = id
	p.parent, _ = strconv.Atoi(fields[parent])
	p.group, _ = strconv.Atoi(fields[group])
	p.started, _ = strconv.ParseUint(fields[started], 10, 64)
	p.isDead = fields[state] == "Z" && fields[threads] == "1"
	return p, true
}

// descendants are the processes of one launch on this node. Its process group
// is not enough: mpirun and torchrun put each rank in a group of its own, and a
// rank whose launcher has died has no parent to be found by.
type descendants struct {
	leader process
	mark   string
	// known has the start of each that has been seen, by its id.
	known map[int]uint64
}

// trackDescendants needs a group's leader that has not been waited for, and the mark in its environment.
func trackDescendants(leaderID int, mark string) *descendants {
	leader, _ := readProcess(leaderID)
	leader.id = leaderID
	return &descendants{leader: leader, mark: mark, known: map[int]uint64{}}
}

// living finds those that are in the group, have the mark, were found before, or are children of any of these.
func (d *descendants) living() map[int]process {
	entries, _ := os.ReadDir("/proc")
	children := map[int][]process{}
	var pending []process
	for _, entry := range entries {
		id, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		p, found := readProcess(id)
		if !found || p.isDead || p.started < d.leader.started {
			continue
		}
		children[p.parent] = append(children[p.parent], p)
		if p.group == d.leader.id || d.known[id] == p.started || d.hasMark(id) {
			pending = append(pending, p)
		}
	}
	living := map[int]process{}
	for len(pending) > 0 {
		p := pending[0]
		pending = append(pending[1:], children[p.id]...)
		delete(children, p.id)
		living[p.id] = p
		d.known[p.id] = p.started
	}
	return living
}

func (d *descendants) hasMark(id int) bool {
	environment, _ := os.ReadFile(filepath.Join("/proc", strconv.Itoa(id), "environ")) // another user's cannot be read
	return slices.Contains(strings.Split(string(environment), "\x00"), d.mark)
}

// end asks them to stop, kills what is left after a time, and waits as long again
// for that to let go of its GPUs. A rank is asked by its launcher while that lives.
// None is asked twice, since mpirun then quits without ending its ranks on other nodes.
func (d *descendants) end(patience time.Duration) {
	asked := map[int]bool{}
	start := time.Now()
	for living := d.living(); len(living) > 0 && time.Since(start) < 2*patience; living = d.living() {
		for id, p := range living {
			_, hasParent := living[p.parent]
			switch {
			case time.Since(start) >= patience:
				_ = syscall.Kill(id, syscall.SIGKILL) // it may have ended by now
			case !asked[id] && (p.group == d.leader.id || !hasParent):
				asked[id] = true
				_ = syscall.Kill(id, syscall.SIGTERM)
			}
		}
		time.Sleep(20 * time.Millisecond)
	}
}
