package nogpu

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"

	"github.com/nccltune/nccltune/csrc/nogpu/kernel"
	"github.com/nccltune/nccltune/csrc/nogpu/machine"
	"github.com/nccltune/nccltune/internal/nccl"
)

// A running kernel has reached its GPU.
type running struct {
	*kernel.Launch
	number   int // among the rank's kernels on the communicator
	startNS  uint64
	meetings map[*kernel.Operation]*meeting
}

// A party is one rank's side of a meeting.
type party struct {
	kernel    *running
	operation *kernel.Operation
}

// A meeting is one collective of all ranks, or one send with its receive.
type meeting struct {
	parties []party // by rank; or the sender, then the receiver
	missing int
	noise   float64 // multiplies the duration

	// These are set when done is closed.
	done       chan struct{}
	startNS    uint64
	durationNS uint64
	medium     machine.Medium
}

// A route names a sequence of meetings: the collectives, or the sends from one rank to another.
type route struct{ from, to int }

var collectives = route{-1, -1}

type appointment struct {
	route
	number int
}

type seat struct {
	route
	place int
}

// A communicator matches the operations of its ranks, in the order of their launch.
type communicator struct {
	mutex    sync.Mutex
	open     map[appointment]*meeting
	attended map[seat]int
	launches []int      // by rank, as is
	running  []*running // this

	random   *rand.Rand
	noise    float64
	runNoise float64
}

func newCommunicator(l *kernel.Launch, m *machine.Machine, number uint64) *communicator {
	random := rand.New(rand.NewPCG(m.Seed, number))
	return &communicator{
		open:     map[appointment]*meeting{},
		attended: map[seat]int{},
		launches: make([]int, l.Ranks),
		running:  make([]*running, l.Ranks),
		random:   random,
		noise:    m.Noise,
		runNoise: math.Exp(m.RunNoise * random.NormFloat64()),
	}
}

// arrive enters a kernel's operations, and returns the meetings that it was the last to reach.
func (c *communicator) arrive(k *running) ([]*meeting, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	k.number = c.launches[k.Rank]
	c.launches[k.Rank]++
	c.running[k.Rank] = k
	var complete []*meeting
	for _, o := range k.Operations {
		m, err := c.attend(party{k, o})
		if err != nil {
			return nil, err
		}
		k.meetings[o] = m
		if m.missing == 0 {
			complete = append(complete, m)
		}
	}
	if !slices.ContainsFunc(c.running, canProceed) {
		return nil, c.disagreement("wait for each other for ever", c.running...)
	}
	return complete, nil
}

func (c *communicator) leave(k *running) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.running[k.Rank] == k {
		c.running[k.Rank] = nil
	}
}

// canProceed reports whether a rank may yet launch another kernel. One communicator's run one at a time.
func canProceed(k *running) bool {
	return k == nil || !slices.ContainsFunc(k.Operations, func(o *kernel.Operation) bool {
		return k.meetings[o] == nil || k.meetings[o].missing > 0
	})
}

func (p party) seat() (s seat, seats int) {
	rank := p.kernel.Rank
	switch p.operation.Collective {
	case nccl.Send:
		return seat{route{rank, p.operation.Peer}, 0}, 2
	case nccl.Recv:
		return seat{route{p.operation.Peer, rank}, 1}, 2
	default:
		return seat{collectives, rank}, p.kernel.Ranks
	}
}

func (c *communicator) attend(p party) (*meeting, error) {
	s, seats := p.seat()
	key := appointment{s.route, c.attended[s]}
	c.attended[s]++
	m := c.open[key]
	if m == nil {
		m = &meeting{parties: make([]party, seats), missing: seats, done: make(chan struct{})}
		m.noise = c.runNoise * math.Exp(c.noise*c.random.NormFloat64())
		c.open[key] = m
	}
	earlier := slices.IndexFunc(m.parties, func(other party) bool { return other.kernel != nil })
	if earlier >= 0 && !agree(m.parties[earlier].operation.Signature, p.operation.Signature) {
		return nil, c.disagreement("launched different things", m.parties[earlier].kernel, p.kernel)
	}
	m.parties[s.place] = p
	m.missing--
	if m.missing == 0 {
		delete(c.open, key)
	}
	return m, nil
}

func agree(a, b kernel.Signature) bool {
	if a.IsTransfer() {
		a.Collective = b.Collective
	}
	return a == b
}

// A disagreement is what would hang a job, or corrupt its data.
type disagreement struct {
	text      string
	processes []*kernel.Process // of all the ranks that are in a kernel
}

func (d *disagreement) Error() string { return d.text }

func (c *communicator) disagreement(what string, kernels ...*running) *disagreement {
	lines := []string{fmt.Sprintf("the ranks of communicator %#x %s:", kernels[0].Comm, what)}
	for _, k := range kernels {
		lines = append(lines, fmt.Sprintf("  as its kernel %d, %s", k.number, k.Launch))
	}
	d := &disagreement{text: strings.Join(lines, "\n")}
	for _, k := range c.running {
		if k != nil {
			d.processes = append(d.processes, k.Process)
		}
	}
	return d
}
