//go:build realnccl

package realnccl

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/host"
	"github.com/nccltune/nccltune/internal/host/hosttest"
	"github.com/nccltune/nccltune/internal/nccl"
)

const kib, mib = 1 << 10, 1 << 20

// plugin names the library in the way that works in every release.
func plugin(t *testing.T, rules string) []string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "rules")
	require.NoError(t, os.WriteFile(path, []byte(rules), 0o600))
	return []string{"NCCL_TUNER_CONFIG_FILE=" + path, "NCCL_TUNER_PLUGIN=" + host.Library, "LD_LIBRARY_PATH=" + filepath.Dir(hosttest.Path(t, host.Library))}
}

func grid(p *process) map[string]string {
	choices := map[string]string{}
	for _, m := range machines {
		c := p.communicator(m)
		for collective := range nccl.Collective(nccl.NumTunable) {
			for bytes := uint64(64); bytes <= 16<<30; bytes *= 4 {
				choices[fmt.Sprint(m, collective, bytes)] = c.choose(collective, bytes, int8Type).String()
			}
		}
	}
	return choices
}

func TestLoaderFindsUs(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		p := r.start(t, append(plugin(t, ""), "NCCL_DEBUG_SUBSYS=ALL")...)
		comm := p.create("ncclComm")
		p.must("ncclTunerPluginLoad", comm.address)
		assert.NotZero(t, comm.field("tuner").get())
		assert.Regexp(t, `TUNER/Plugin: Using (tuner plugin )?nccltune`, p.log())
	})
}

func TestNoRuleMeansNoChange(t *testing.T) {
	eachModel(t, func(t *testing.T, r release) {
		alone := grid(r.start(t))
		loaded := r.start(t, plugin(t, "allreduce,0,-1,tree,ll,1,3,24\n")...)
		assert.Equal(t, alone, grid(loaded))
		assert.Equal(t, len(machines), strings.Count(loaded.log(), "loaded: 1 rule from"), "shown at NCCL's default mask")
	})
}

func TestUnofferedPairsAreNeverChosen(t *testing.T) {
	eachModel(t, func(t *testing.T, r release) {
		const never = `allreduce,0,-1,pat,simple,1,-1,-1
allreduce,0,-1,collnet_chain,default,1,-1,-1
allreduce,0,-1,nvls_tree,simple,1,1,-1
allreduce,0,-1,nvls,simple,1,2,-1
allreduce,0,-1,default,ll128,1,1,2
broadcast,0,-1,tree,default,1,-1,-1
allgather,0,-1,pat,simple,1,1,-1`
		assert.Equal(t, grid(r.start(t)), grid(r.start(t, plugin(t, never)...)))

		const excluded = "allreduce,0,-1,tree,simple,1,-1,-1\nallreduce,0,-1,ring,ll,1,-1,-1"
		user := []string{"NCCL_ALGO=Ring", "NCCL_PROTO=^LL"}
		assert.Equal(t, grid(r.start(t, user...)), grid(r.start(t, append(user, plugin(t, excluded)...)...)))
	})
}

func TestEachKindOfRuleTakesEffect(t *testing.T) {
	for _, c := range []struct {
		rules      string
		machine    machine
		collective nccl.Collective
		bytes      uint64
		want       string
	}{
		{"allreduce,0,-1,tree,simple,-1,1,8", h100x8, nccl.AllReduce, 256 * mib, "tree/simple, 24 channels"},
		{"allreduce,0,-1,tree,ll,4,-1,-1", h100x16, nccl.AllReduce, 256 * mib, "tree/ll, 4 channels"},
		{"allreduce,0,-1,tree,default,-1,-1,-1", h100x8, nccl.AllReduce, mib, "tree/ll128, 24 channels"},
		{"allreduce,0,-1,default,simple,-1,-1,-1", h100x8, nccl.AllReduce, mib, "nvls/simple, 16 channels"},
		{"allreduce,0,-1,default,default,6,-1,-1", h100x8, nccl.AllReduce, mib, "ring/ll, 6 channels"},
		{"allreduce,0,-1,tree,ll128,-1,-1,-1\nallreduce,0,-1,tree,ll,1,-1,-1", t4x2, nccl.AllReduce, 64 * mib, "tree/ll, 1 channel"},
		{"allreduce,0,-1,tree,ll,2,-1,-1,2,-1\nallreduce,0,-1,tree,ll,3,-1,-1,1,1\nallreduce,0,-1,tree,ll,4,-1,-1,1,0", h100x8, nccl.AllReduce, mib, "tree/ll, 4 channels"},
		{"allreduce,4G,-1,ring,simple,8,-1,-1", h100x8, nccl.AllReduce, 8 << 30, "ring/simple, 8 channels"},
		{"allgather,16M,16M,nvls,simple,-1,-1,-1", h100x8, nccl.AllGather, 16 * mib, "nvls/simple, 16 channels"},
		{"reducescatter,16M,16M,ring,ll,2,-1,-1", h100x16, nccl.ReduceScatter, 16 * mib, "ring/ll, 2 channels"},
		{"reduce,0,-1,ring,simple,1,-1,-1", h100x8, nccl.Reduce, kib, "ring/simple, 1 channel"},
		{"[[rule]]\ncollective = 'broadcast'\nranks = '4-16'\nprotocol = 'll'", h100x8, nccl.Broadcast, 16 * mib, "ring/ll, 24 channels"},
	} {
		eachModel(t, func(t *testing.T, r release) {
			assert.NotEqual(t, c.want, r.start(t).communicator(c.machine).choose(c.collective, c.bytes, int8Type).String(), c.rules)
			assert.Equal(t, c.want, r.start(t, plugin(t, c.rules)...).communicator(c.machine).choose(c.collective, c.bytes, int8Type).String(), c.rules)
		})
	}
}

func TestFP8GuardHolds(t *testing.T) {
	eachModel(t, func(t *testing.T, r release) {
		alone := r.start(t)
		tuned := r.start(t, plugin(t, "allreduce,0,-1,ring,simple,-1,-1,-1\nallreduce,0,-1,ring,default,-1,-1,-1")...)
		for _, m := range machines {
			before, after := alone.communicator(m), tuned.communicator(m)
			for bytes := uint64(64); bytes <= 16<<30; bytes *= 4 {
				assert.Equal(t, nccl.Ring, after.choose(nccl.AllReduce, bytes, int8Type).Algorithm)
				if got := after.choose(nccl.AllReduce, bytes, fp8Type); m.nodes*m.perNode > 8 {
					assert.NotEqual(t, nccl.Ring, got.Algorithm, "%v %d", m, bytes)
					assert.Equal(t, before.choose(nccl.AllReduce, bytes, fp8Type), got)
				}
			}
		}
	})
}

func TestStrictModeFailsTheCommunicator(t *testing.T) {
	eachModel(t, func(t *testing.T, r release) {
		p := r.start(t, append(plugin(t, "allreduce,0,-1,rign,simple,-1,-1,-1"), "NCCL_TUNER_STRICT=1")...)
		assert.Equal(t, 5, p.tune(p.layOut(h100x8), h100x8))
		assert.Regexp(t, `NCCL WARN .*rules:1: unknown algorithm "rign"`, p.log())
	})
}
