//go:build realnccl

package realnccl

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/corpus"
	"github.com/nccltune/nccltune/internal/costmodel"
	"github.com/nccltune/nccltune/internal/nccl"
)

var everySize = ladder("ar ag rs bc rd", 64, 1<<30, 4)

func TestNoRuleMeansNoChange(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		for _, shape := range []string{"0 4", "2 2"} {
			alone := r.run(t, setup{}, job(t, shape+everySize))
			loaded := r.run(t, plugin(t, "allreduce,0,-1,tree,ll,1,3,24\n").with("NCCL_DEBUG=INFO"), job(t, shape+everySize))
			assert.Equal(t, alone.ran(), loaded.ran())
			assert.Contains(t, loaded.stdout, "loaded: 1 rule from", "shown at NCCL's default mask")
		}
	})
}

func TestUnofferedPairsAreNeverChosen(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		const never = `allreduce,0,-1,pat,simple,1,-1,-1
allreduce,0,-1,collnet_chain,default,1,-1,-1
allreduce,0,-1,nvls_tree,simple,1,1,-1
broadcast,0,-1,tree,default,1,-1,-1
allgather,0,-1,pat,simple,1,1,-1`
		steps := job(t, "1 2"+everySize)
		assert.Equal(t, r.run(t, setup{}, steps).ran(), r.run(t, plugin(t, never), steps).ran())

		const excluded = "allreduce,0,-1,tree,simple,1,-1,-1\nallreduce,0,-1,ring,ll,1,-1,-1"
		user := []string{"NCCL_ALGO=Ring", "NCCL_PROTO=^LL"}
		assert.Equal(t, r.run(t, setup{}.with(user...), steps).ran(), r.run(t, plugin(t, excluded).with(user...), steps).ran())
	})
}

func TestEachKindOfRuleTakesEffect(t *testing.T) {
	cases := []struct{ step, rule, want string }{
		{"ar:268435456", "allreduce,256M,256M,tree,simple,-1,1,4", `tree simple \d\d`},
		{"ar:134217728", "allreduce,128M,128M,tree,ll,4,-1,-1", "tree ll 4"},
		{"ar:1048576", "allreduce,1M,1M,tree,default,-1,-1,-1", "tree ll"},
		{"ar:65536", "allreduce,64K,64K,default,simple,-1,-1,-1", "simple"},
		{"ar:4194304", "allreduce,4M,4M,default,default,6,-1,-1", " 6$"},
		{"ar:8388608", "allreduce,8M,8M,collnet_chain,simple,-1,-1,-1\nallreduce,8M,8M,tree,ll,1,-1,-1", "tree ll 1$"},
		{"ar:16777216", "allreduce,16M,16M,tree,ll,2,-1,-1,2,-1\nallreduce,16M,16M,tree,ll,3,-1,-1,1,-1", "tree ll 3$"},
		{"ar:4294967296", "allreduce,4G,-1,ring,ll128,8,-1,-1", "ring ll128 8$"},
		{"ag:16777216", "allgather,16M,16M,ring,ll,1,-1,-1", "ring ll 1$"},
		{"rs:16777216", "reducescatter,16M,16M,ring,ll,2,-1,-1", "ring ll 2$"},
		{"rd:1024", "reduce,0,-1,ring,simple,1,-1,-1", "ring simple 1$"},
		{"bc:16777216", "broadcast,0,-1,ring,ll,-1,-1,-1", "ring ll "},
	}
	steps, rules := "0 4", ""
	for _, c := range cases {
		steps += " " + c.step
		rules += c.rule + "\n"
	}
	eachRelease(t, func(t *testing.T, r release) {
		before := r.run(t, setup{}, job(t, steps)).ran()
		after := r.run(t, plugin(t, rules), job(t, steps)).ran()
		require.Len(t, after, len(cases))
		for i, c := range cases {
			assert.NotRegexp(t, c.want, before[i], c.rule)
			assert.Regexp(t, c.want, after[i], c.rule)
		}
	})
}

// NCCL 2.32 first asks about an all-gather by one rank's share, and 2.24 and later count a capture as registered.
func TestRulesSeeTheWholeBufferAndRegistration(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		const rules = `allgather,4M,4M,nvls,simple,-1,-1,-1
allreduce,0,-1,tree,simple,-1,-1,-1,-1,1
allreduce,0,-1,tree,ll128,-1,-1,-1,-1,0`
		ran := r.run(t, plugin(t, rules), job(t, "0 4 ag:4194304 ag:16777216 ar:65536 { ar:65536 } replay")).ran()
		require.Len(t, ran, 4)
		assert.Contains(t, ran[0], "nvls simple")
		assert.Contains(t, ran[1], "ring")
		assert.Contains(t, ran[2], "tree ll128")
		assert.Contains(t, ran[3], "tree simple")
	}, release.hasNVLS)
}

func TestNoChannelCountCrashesGroupedBroadcasts(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		const steps = "2 1 check [ bc:67108864:0 bc:67108864:1 ] [ bc:1048576:0 bc:1048576:1 ] ag:67108864"
		for channels, limit := range map[string]string{"64": "NCCL_DEBUG=WARN", "2": "NCCL_MAX_CTAS=1"} {
			rule := plugin(t, "allgather,0,-1,ring,simple,"+channels+",-1,-1").with(limit)
			o := r.run(t, rule, job(t, steps))
			assert.Contains(t, o.ran()[4], "allgather 67108864 ring simple")
			if channels == "64" {
				warned := strings.Contains(o.stdout, "all-gather rules set no channel count above 1")
				assert.Equal(t, r.hasAllGatherV() && r.miscounts(), warned)
			}
		}
	})
}

func TestAllGatherKeepsItsChannelCountWhereItIsSafe(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		o := r.run(t, plugin(t, "allgather,0,-1,ring,simple,3,-1,-1"), job(t, "0 4 ag:67108864"))
		assert.Equal(t, []string{"allgather 67108864 ring simple 3"}, o.ran())
	})
}

func TestFP8GuardHolds(t *testing.T) {
	r := newest(t)
	sizes := ladder("ar", 64, 1<<30, 16)
	ring := plugin(t, "allreduce,0,-1,ring,simple,-1,-1,-1\nallreduce,0,-1,ring,default,-1,-1,-1")
	ran := r.run(t, ring, job(t, "3 3 type:0"+sizes+"type:10"+sizes)).ran()
	require.Len(t, ran, 14)
	for i, operation := range ran {
		assert.Equal(t, i < 7, strings.Contains(operation, "ring"), operation)
	}
}

func TestStrictModeFailsTheCommunicator(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		faulty := plugin(t, "allreduce,0,-1,rign,simple,-1,-1,-1").with("NCCL_DEBUG=WARN")
		const warning = `NCCL WARN .*rules:1: unknown algorithm "rign"`
		assert.Regexp(t, warning, r.run(t, faulty, job(t, "1 2 check ar:1024")).stdout)
		o := r.try(t, faulty.with("NCCL_TUNER_STRICT=1"), job(t, "1 2 ar:1024"))
		assert.Regexp(t, warning, o.stdout)
		assert.Contains(t, o.stderr, "ncclGroupEnd gave 5")
		assert.Empty(t, o.truth)
	})
}

func TestDigestStopsARankWithOtherRules(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		rules := file(t, "rules.conf", "allreduce,0,-1,tree,simple,-1,-1,-1")
		run := append(nccltune(t, "run", "--config", rules, "--"), job(t, "2 1")...)
		assert.Equal(t, []string{"allreduce 1024 tree simple 1"}, r.run(t, setup{}, append(run, "check", "ar:1024")).ran())

		other := "env:1:NCCL_TUNER_CONFIG_FILE=" + file(t, "other.conf", "allreduce,0,-1,ring,simple,-1,-1,-1")
		o := r.try(t, setup{}.with("NCCL_DEBUG=WARN"), append(run, other, "ar:1024"))
		assert.Equal(t, 1, o.status, "the job's own failure, and no disagreement in a kernel")
		assert.Contains(t, o.stdout, "digest")
		assert.Empty(t, o.truth)
	})
}

func TestSimulatorsModelChoosesAsNCCLDoes(t *testing.T) {
	r := newest(t)
	for _, model := range []costmodel.Machine{{Nodes: 1, PerNode: 8}, {Nodes: 2, PerNode: 8}} {
		steps := fmt.Sprint(model.Nodes, model.PerNode) + ladder("ar ag rs bc rd", kib, 4<<30, 2)
		for _, ran := range where(r.run(t, setup{}, job(t, steps)).truth, "comm_rank", "0") {
			collective, err := nccl.ParseCollective(ran["collective"])
			require.NoError(t, err)
			costs := model.Costs(collective, uint64(ran.number("bytes")))
			pair, err := nccl.ParsePair(ran["algorithm"] + "/" + ran["protocol"])
			require.NoError(t, err)
			best, _ := costs.Cheapest(nccl.DefaultPair)
			// The model has one pattern of tree, where NCCL searches, so the two can part at a crossover.
			assert.InEpsilon(t, costs.Of(best), costs.Of(pair), 0.1, "%v %s", model, ran.join("collective", "bytes"))
		}
	}
}

// A real sweep, through the optimizer and the library, changes real NCCL's mind.
func TestSweepChangesNCCLsChoice(t *testing.T) {
	command := nccltune(t, "optimize", "--dry-run", corpus.Path(t, "tuning", "sweeps", "t4x2-pcie"))
	rules, err := exec.Command(command[0], command[1:]...).Output()
	require.NoError(t, err)
	eachRelease(t, func(t *testing.T, r release) {
		tuned := plugin(t, string(rules))
		tuned.machine = "base = 'pcie'\ncapability = 75\ngpus = 2\ninterconnect = 'host'"
		steps := job(t, "1 2"+ladder("ar", 8, 2*mib, 8)+ladder("ar", 8*mib, 512*mib, 4))
		before := r.run(t, setup{machine: tuned.machine}, steps).ran()
		after := r.run(t, tuned, steps).ran()
		require.Len(t, after, 11)
		assert.Equal(t, before[:7], after[:7])
		for i := 7; i < len(after); i++ {
			assert.Contains(t, before[i], "ring simple")
			assert.Contains(t, after[i], "tree simple")
		}
	})
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(text), &value), text)
	return value
}
