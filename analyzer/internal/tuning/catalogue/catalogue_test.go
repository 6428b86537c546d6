package catalogue

import (
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/nccl"
)

func TestEveryEntryIsWhole(t *testing.T) {
	features := []runner.Feature{
		runner.OneNode, runner.SeveralNodes, runner.SeveralGPUs, runner.NVLink, runner.PCIe, runner.NVLS, runner.RDMA,
		runner.Verbs, runner.RoCE, runner.Plugin, runner.Sockets, runner.NoGPUDirect, runner.Collectives, runner.Sends,
		runner.CheckedResults, runner.JobMetric,
	}
	figures := []runner.Figure{
		"", runner.Channels, runner.NVLSChannels, runner.P2PChannels, runner.ChannelsPerPeer, runner.P2PChunk, runner.GPUDirectUsed,
	}
	for _, e := range Entries() {
		assert.Regexp(t, `^2\.\d+$`, e.Since, e.Name)
		assert.NotEmpty(t, e.Risk, e.Name)
		assert.NotEmpty(t, e.Values, e.Name)
		assert.Subset(t, features, e.Where, e.Name)
		assert.Contains(t, figures, e.Figure, e.Name)
		for _, value := range e.Values {
			assert.NoError(t, Check(nccl.Variable{Name: e.Name, Value: value}))
		}
		for _, other := range []string{e.Needs.Name, e.Excludes} {
			_, listed := Find(other)
			assert.True(t, listed || other == "", e.Name)
		}
	}
}

func tries(s Situation) map[string][]string {
	all := map[string][]string{}
	for _, c := range Candidates(s) {
		for _, v := range c.Tries {
			all[c.Name] = append(all[c.Name], v.String()[len(c.Name)+1:])
		}
	}
	return all
}

func on(release string, features ...runner.Feature) Situation {
	return Situation{Catalogue: true, Setups: []runner.Setup{{Release: release, Features: features}}}
}

func TestOnlyWhatAppliesIsSearched(t *testing.T) {
	pcie := tries(on("2.27.3", runner.OneNode, runner.PCIe, runner.Collectives, runner.CheckedResults))
	assert.Contains(t, pcie, "NCCL_P2P_LEVEL")
	for _, name := range []string{"NCCL_NVLS_ENABLE", "NCCL_CROSS_NIC", "NCCL_SOCKET_NTHREADS", "NCCL_P2P_PCI_CHUNKSIZE"} {
		assert.NotContains(t, pcie, name)
	}
	assert.NotContains(t, tries(on("2.27.3", runner.PCIe)), "NCCL_P2P_LEVEL", "nothing would check the results")
	assert.Contains(t, tries(on("2.23.4", runner.RoCE)), "NCCL_IB_ECE_ENABLE")
	assert.NotContains(t, tries(on("2.22.3", runner.RoCE)), "NCCL_IB_ECE_ENABLE")
	assert.NotContains(t, tries(on("2.27.3", runner.RDMA, runner.Plugin)), "NCCL_IB_QPS_PER_CONNECTION", "EFA has no verbs")

	s := on("2.27.3", runner.JobMetric)
	s.Setups[0].Figures = map[runner.Figure]int{runner.Channels: 16}
	assert.Equal(t, []string{"32"}, tries(s)["NCCL_MIN_CTAS"])
	assert.Equal(t, []string{"4", "8"}, tries(s)["NCCL_MAX_CTAS"])
}

func TestTheUsersOwnAreTriedUnsetButNeverTheSitesFacts(t *testing.T) {
	s := on("2.27.3", runner.CheckedResults)
	s.Setups[0].Read = map[string][]string{}
	for _, name := range []string{
		"NCCL_NVLS_ENABLE", "NCCL_P2P_DISABLE", "NCCL_MAX_NCHANNELS", "NCCL_BUFFSIZE",
		"NCCL_PROTO", "NCCL_IB_HCA", "NCCL_SOCKET_IFNAME", "NCCL_TOPO_FILE", "NCCL_HOSTID", "NCCL_TUNER_PLUGIN",
	} {
		s.User = s.User.With(nccl.Variable{Name: name, Value: "1048576"})
		s.Setups[0].Read[name] = []string{"1048576"}
	}
	s.User = s.User.With(nccl.Variable{Name: "NCCL_VERSION", Value: "2.27"})
	unset := func() (names []string) {
		for name, values := range tries(s) {
			if slices.Contains(values, "unset") {
				names = append(names, name)
			}
		}
		return names
	}
	assert.ElementsMatch(t, []string{"NCCL_NVLS_ENABLE", "NCCL_P2P_DISABLE", "NCCL_MAX_NCHANNELS", "NCCL_BUFFSIZE"}, unset())
	assert.Equal(t, []string{"unset", "8388608", "16777216"}, tries(s)["NCCL_BUFFSIZE"])
	s.Setups[0].Features = nil
	assert.NotContains(t, unset(), "NCCL_P2P_DISABLE")
}

func TestAChunkNeedsEightTimesItsSizeInBuffer(t *testing.T) {
	all := Candidates(on("2.27.3", runner.SeveralNodes, runner.Sends))
	find := func(name string) Candidate {
		return all[slices.IndexFunc(all, func(c Candidate) bool { return c.Name == name })]
	}
	chunk, buffer := find("NCCL_P2P_NET_CHUNKSIZE"), find("NCCL_BUFFSIZE")
	assert.Equal(t, -1, chunk.NeededTry(chunk.Tries[0], buffer), "the default is enough for 512 KiB")
	for _, try := range chunk.Tries[1:] {
		needed := chunk.NeededTry(try, buffer)
		require.GreaterOrEqual(t, needed, 0)
		size, _ := strconv.Atoi(try.Value)
		assert.Equal(t, strconv.Itoa(8*size), buffer.Tries[needed].Value)
	}
}

func TestVariedValuesReplaceTheCatalogues(t *testing.T) {
	s := on("2.27.3")
	s.User = nccl.Variables{{Name: "MINE", Value: "a"}}
	s.Varied = [][]nccl.Variable{
		{{Name: "NCCL_BUFFSIZE", Value: "7"}, {Name: "NCCL_BUFFSIZE", Unset: true}},
		{{Name: "MINE", Value: "a"}, {Name: "MINE", Unset: true}},
	}
	s.Catalogue = false
	assert.Equal(t, map[string][]string{"NCCL_BUFFSIZE": {"7"}, "MINE": {"unset"}}, tries(s))
}

func TestABannedValueIsRefusedHoweverItIsSpelt(t *testing.T) {
	for value, isBanned := range map[string]bool{"0": true, "00": true, "0x0": true, "1": false} {
		err := Check(nccl.Variable{Name: "NCCL_GRAPH_MIXING_SUPPORT", Value: value})
		assert.Equal(t, isBanned, err != nil, value)
	}
	assert.ErrorContains(t, Check(nccl.Variable{Name: "NCCL_DEBUG", Value: "WARN"}), "never searched")
}
