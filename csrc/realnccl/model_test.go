//go:build realnccl

package realnccl

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nccltune/nccltune/internal/costmodel"
	"github.com/nccltune/nccltune/internal/nccl"
)

func TestSimulatorsModelChoosesAsNCCLDoes(t *testing.T) {
	eachModel(t, func(t *testing.T, r release) {
		p := r.start(t)
		for _, m := range machines {
			if m.capability != 90 {
				continue
			}
			c, model := p.communicator(m), costmodel.Machine{Nodes: m.nodes, PerNode: m.perNode}
			for collective := range nccl.Collective(nccl.NumTunable) {
				for bytes := uint64(1024); bytes <= 4<<30; bytes *= 2 {
					costs := model.Costs(collective, bytes)
					best, _ := costs.Cheapest(nccl.DefaultPair)
					chosen := c.choose(collective, bytes, int8Type)
					if chosen.Algorithm == nccl.PAT { // whose count differs from release to release
						chosen.Channels = model.Channels(chosen.Pair, bytes)
					}
					modelled := nccl.Setting{Pair: best, Channels: model.Channels(best, bytes)}
					assert.Equal(t, chosen, modelled, "%v %s %d", m, collective, bytes)
				}
			}
		}
	})
}
