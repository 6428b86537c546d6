// Package generate writes the standard collective algorithms as MSCCL programs.
//
// An algorithm only says which chunks go where, stage by stage. Blocks, channels
// and dependencies are derived from that, so that no algorithm can get them
// wrong on its own, and every program is verified before it is returned.
package generate

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/msccl"
	"github.com/nccltune/nccltune/internal/diag"
)

// A Spec asks for a program. Ranks are numbered node by node.
type Spec struct {
	Collective, Algorithm string // in any letter case; no algorithm means the collective's first
	Nodes, GPUsPerNode    int
	InterNode, IntraNode  string // the patterns of a hierarchical algorithm; by default ring and mesh
	Instances             int
	Channels              int // that each link is spread over at least
	Protocol              msccl.Protocol
	MinBytes, MaxBytes    int64 // both included; a MaxBytes of 0 is no limit
	InPlace, OutOfPlace   bool  // neither means all that the algorithm can serve
	Runtime               msccl.Runtime
	Root                  int     // of a broadcast
	Counts                [][]int // of an alltoallv, by sender and receiver, in any unit
}

const (
	maxGPUs     = 1024
	maxChannels = 128     // of any runtime
	maxChunks   = 1 << 15 // offsets have 16 bits
)

// A job is a Spec that has been checked and completed.
type job struct {
	Spec
	collective           msccl.Collective
	algorithm            algorithm
	interNode, intraNode pattern
	gpus, chunks         int
}

// Generate returns a program that is verified, and that the runtime loads.
func Generate(spec Spec) (*msccl.Program, error) {
	j, err := newJob(spec)
	if err != nil {
		return nil, err
	}
	p, err := j.fit()
	if err != nil {
		return nil, err
	}
	options := msccl.VerifyOptions{Runtime: j.Runtime}
	switch j.collective {
	case msccl.Broadcast:
		options.Root = &j.Root
	case msccl.AllToAllV:
		options.Counts = j.Counts
	}
	report, err := p.Verify(options)
	if err != nil {
		return nil, err
	}
	if err := report.Err(); err != nil {
		return nil, fmt.Errorf("the generated program is wrong, which is a bug in nccltune: %w", err)
	}
	return p, nil
}

// maxTries ends the search where more channels do not make a block shorter.
const maxTries = 16

// fit builds the program, spreading each wiring over more channels until its
// blocks are short enough, or another limit is met.
func (j *job) fit() (*msccl.Program, error) {
	lanes := map[wiringKey]int{}
	sketch := newFlow(j, lanes)
	sketch.estimate()
	if sketch.full != "" {
		return nil, j.tooLarge(sketch.full)
	}
	for try := 1; ; try++ {
		f := newFlow(j, lanes)
		j.algorithm.write(f)
		p, err := f.builder.Build(msccl.BuildOptions{Instances: j.Instances, Fuse: f.fused})
		if err != nil {
			return nil, j.tooLarge(causeOf(err.Error()))
		}
		if j.MaxBytes == 0 {
			p.MaxBytes = 0
		}
		obstacles, err := p.CheckRuntime(j.Runtime)
		if err != nil {
			return nil, err
		}
		obstacles = slices.DeleteFunc(obstacles, func(o msccl.Obstacle) bool { return o.Effect == msccl.Restricted })
		if len(obstacles) == 0 {
			return p, nil
		}
		lasting := slices.IndexFunc(obstacles, func(o msccl.Obstacle) bool { return o.Code != "steps" })
		if lasting < 0 && try < maxTries && f.widen(f.longest(p), j.Runtime.StepsPerBlock()) {
			continue
		}
		cause := obstacles[max(lasting, 0)].Message
		if len(lanes) > 0 && lasting >= 0 {
			cause = fmt.Sprintf("with its blocks cut to the limit of %d steps, %s", j.Runtime.StepsPerBlock(), cause)
		}
		return nil, j.tooLarge(cause)
	}
}

// causeOf drops the cure from a message of the library, which is for those who
// write programs by hand.
func causeOf(message string) string {
	cause, _, _ := strings.Cut(message, "; ")
	return cause
}

func (j *job) tooLarge(cause string) error {
	cure := "try another algorithm or runtime"
	switch {
	case j.collective == msccl.AllToAllV:
		cure = "use fewer instances, round the matrix to a coarser unit, or " + cure
	case j.Instances > 1 || j.Channels > 1:
		cure = "use fewer instances or channels, or " + cure
	}
	return diag.Problem{
		Cause: fmt.Sprintf("%s %s on %d GPUs does not fit the %s runtime: %s",
			j.algorithm.names[0], j.collective, j.gpus, j.Runtime, cause),
		Cure: cure,
	}
}

func (j *job) header() msccl.Header {
	h := msccl.Header{
		Name:       fmt.Sprintf("%s_%s_%dx%d", j.collective, j.algorithm.names[0], j.Nodes, j.GPUsPerNode),
		Collective: j.collective, Protocol: j.Protocol, Chunks: j.chunks,
		InPlace: j.InPlace, OutOfPlace: j.OutOfPlace,
		MinBytes: j.MinBytes, MaxBytes: cmp.Or(j.MaxBytes, math.MaxInt64),
	}
	if j.Runtime == msccl.MSCCL {
		h.MaxBytes = min(h.MaxBytes, math.MaxInt64-1) + 1
		switch j.collective {
		case msccl.ReduceScatter:
			h.Collective = msccl.LegacyReduceScatter
		case msccl.AllToAllV:
			h.Collective = msccl.Custom
		}
	}
	return h
}
