package sim

import (
	"fmt"

	"github.com/nccltune/nccltune/internal/nccl"
)

// A Call is one kind of collective in a step of the simulated job.
type Call struct {
	Collective nccl.Collective
	Bytes      uint64
	Times      int
}

// Step is the traffic of a sharded model with some tensor parallelism.
var Step = []Call{
	{nccl.AllGather, 12 << 20, 4},
	{nccl.AllReduce, 16 << 10, 8},
	{nccl.AllReduce, 768 << 10, 6},
	{nccl.AllReduce, 25 << 20, 3},
	{nccl.ReduceScatter, 48 << 20, 2},
}

const (
	computeMicros = 1000
	// The first step sets connections up.
	firstStepSlowness = 5
)

// train plays a job's calls, and prints the mean time of its steps after the first.
func (r *run) train() error {
	fmt.Fprintln(r.out, "nccl-sim: these figures are SIMULATED; no GPU was involved")
	total := 0.0
	for step := range r.steps + 1 {
		start := r.seconds
		r.seconds += computeMicros / 1e6
		for _, call := range Step {
			if err := r.repeat(call, step == 0); err != nil {
				return err
			}
		}
		if step > 0 {
			total += r.seconds - start
		}
	}
	_, err := fmt.Fprintf(r.out, "step time: %.4f ms\n", 1000*total/float64(r.steps))
	return err
}

func (r *run) repeat(call Call, first bool) error {
	shares := call.Collective.TunerBytes(1, r.machine.Ranks())
	size := call.Bytes / shares * shares
	for range call.Times {
		chosen, err := r.choose(call.Collective, size)
		if err != nil {
			return err
		}
		micros := r.truth.sample(call.Collective, size, chosen.Setting, chosen.untouched)
		if first {
			micros *= firstStepSlowness
		}
		if err := r.plugin.play(call.Collective, size, chosen.Setting, micros); err != nil {
			return err
		}
		r.seconds += micros / 1e6
	}
	return nil
}
