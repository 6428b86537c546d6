package librarytest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/baseline"
	"github.com/nccltune/nccltune/internal/host"
	"github.com/nccltune/nccltune/internal/host/hosttest"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// vendor is a build of csrc/host/vendor.c with some ABI versions, such as "236".
func vendor(t *testing.T, versions string) string {
	t.Helper()
	return hosttest.Path(t, "test/libnccl-tuner-v"+versions+".so")
}

func TestBaselineAnswersUnderEveryABI(t *testing.T) {
	t.Parallel()
	const newer = "tree/ll, 1 channel"
	answers := map[int]string{2: "tree/simple, 2 channels", 3: "tree/ll, 3 channels", 4: newer, 5: newer, 6: newer}
	for abi := 2; abi <= host.NewestABI; abi++ {
		trace := filepath.Join(t.TempDir(), "trace")
		h := start(t, abi, "allreduce,0,-1,ring,simple,-1,2,-1\nallreduce,0,-1,default,default,-1,3,-1", "VENDOR_TRACE="+trace)
		for _, versions := range []string{"2", "3", "4", "5", "6", "236"} {
			want := nccl.DefaultSetting.String() // NCCL alone would not ask a tuner that is too new
			asked := 0
			for _, digit := range versions {
				if version := int(digit - '0'); version <= abi {
					want = answers[version]
					asked = 2
				}
			}
			require.NoError(t, h.Setenv("NCCL_TUNER_BASELINE", vendor(t, versions)))
			require.NoError(t, os.WriteFile(trace, nil, 0o600))
			for nodes, want := range map[int]string{1: want, 2: "ring/simple", 3: want} {
				c := open(t, h, nodes, 24)
				assert.Equal(t, want, allReduce(t, c, h100()), "v%s under v%d on %d nodes", versions, abi, nodes)
				require.NoError(t, c.Finalize())
			}
			calls, err := os.ReadFile(trace)
			require.NoError(t, err)
			assert.Equal(t, asked, strings.Count(string(calls), "choose "), "not where a rule sets something")
			assert.Equal(t, strings.Count(string(calls), "init "), strings.Count(string(calls), "finalize "))
		}
		assert.Empty(t, warnings(h))
	}
}

func TestRankWithoutTheBaselineFails(t *testing.T) {
	t.Parallel()
	digest, err := baseline.Digest(vendor(t, "3"))
	require.NoError(t, err)
	plain := rules.Digest(nil)
	joined := rules.JoinDigests(plain, digest)
	h := start(t, host.NewestABI, "")
	for _, c := range []struct{ library, digest, failing, want string }{
		{vendor(t, "3"), strings.ToUpper(joined), "", ""},
		{vendor(t, "3"), "", "", ""},
		{"none", plain, "", ""},
		{"/absent/100%s.so", "", "", "cannot load the baseline tuner /absent/100%s.so"},
		{hosttest.Path(t, host.EmptyLibrary), "", "", "exports no ncclTunerPlugin"},
		{baseline.LinkedIn, "", "", "exports no ncclTunerPlugin"},
		{hosttest.Path(t, host.Library), "", "", "it is nccltune itself"},
		{vendor(t, "3"), "", "init", "failed to start, with error 3"},
		{vendor(t, "6"), joined, "", "this rank has the baseline tuner " + vendor(t, "6")},
		{vendor(t, "3"), plain, "", "with digest " + digest},
		{"", joined, "", "this rank has no baseline tuner"},
	} {
		require.NoError(t, h.Setenv("NCCL_TUNER_BASELINE", c.library))
		require.NoError(t, h.Setenv("NCCL_TUNER_CONFIG_DIGEST", c.digest))
		require.NoError(t, h.Setenv("VENDOR_FAILS", c.failing))
		h.Log = nil
		communicator, err := h.Init(1, 1, 8)
		assert.Equal(t, c.want != "", err != nil, "%v: %v", c, err)
		assert.Contains(t, fmt.Sprint(warnings(h)), c.want)
		if err == nil {
			require.NoError(t, communicator.Finalize())
		}
	}
}

func TestBaselinesErrorIsPassedOn(t *testing.T) {
	t.Parallel()
	h := start(t, host.NewestABI, "", "NCCL_TUNER_BASELINE="+vendor(t, "6"), "VENDOR_FAILS=choose")
	c := open(t, h, 1, 8)
	_, err := c.Ask(host.Query{Collective: nccl.AllReduce, PipeOps: 1, Costs: h100()})
	assert.Equal(t, host.Result(3), err)
	require.NoError(t, c.Finalize())
}
