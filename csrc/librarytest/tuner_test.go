package librarytest

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/host"
	"github.com/nccltune/nccltune/internal/host/hosttest"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
	"github.com/nccltune/nccltune/internal/version"
)

func config(t testing.TB, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "100%s.conf")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func start(t *testing.T, abi int, text string, env ...string) *host.Host {
	t.Helper()
	return hosttest.Start(t, abi, append(env, "NCCL_TUNER_CONFIG_FILE="+config(t, text))...)
}

func open(t *testing.T, h *host.Host, nodes, ranks int) host.Communicator {
	t.Helper()
	c, err := h.Init(1, nodes, ranks)
	require.NoError(t, err)
	return c
}

// h100 is what NCCL offers for a 1 MiB all-reduce on eight H100s.
func h100() nccl.Costs {
	costs := nccl.Offer()
	costs[nccl.Tree] = [3]float32{63.32, 45.07, 77.06}
	costs[nccl.Ring] = [3]float32{28.01, 46.14, 61.10}
	costs[nccl.NVLS][nccl.Simple] = 28.86
	return costs
}

// changes spells all that the tuner did, and checks that it only zeroed a cell.
func changes(t require.TestingT, c host.Communicator, q host.Query) nccl.Setting {
	a, err := c.Ask(q)
	require.NoError(t, err)
	s := nccl.Setting{Pair: nccl.DefaultPair, Channels: a.Channels}
	for algorithm, row := range a.Costs {
		for protocol, cost := range row {
			if cost != q.Costs[algorithm][protocol] {
				require.Zero(t, cost)
				require.Equal(t, nccl.DefaultPair, s.Pair, "two cells changed")
				s.Pair = nccl.Pair{Algorithm: nccl.Algorithm(algorithm), Protocol: nccl.Protocol(protocol)}
			}
		}
	}
	return s
}

func allReduce(t *testing.T, c host.Communicator, costs nccl.Costs) string {
	t.Helper()
	return changes(t, c, host.Query{Collective: nccl.AllReduce, Bytes: 1 << 20, PipeOps: 1, Costs: costs}).String()
}

func warnings(h *host.Host) (texts []string) {
	for _, line := range h.Log {
		if line.Warning {
			texts = append(texts, line.Text)
		}
	}
	return texts
}

func TestEveryVersionAppliesARuleAndNothingElse(t *testing.T) {
	for abi := 2; abi <= host.NewestABI; abi++ {
		h := start(t, abi, "allreduce,1M,1M,tree,simple,4,1,8\nallreduce,0,-1,ring,simple,-1,2,16\n")
		assert.Equal(t, "tree/simple, 4 channels", allReduce(t, open(t, h, 1, 8), h100()), abi)
		assert.Equal(t, "ring/simple", allReduce(t, open(t, h, 2, 16), h100()), abi)
		c := open(t, h, 1, 4)
		assert.Equal(t, "default", allReduce(t, c, h100()), abi)
		require.NoError(t, c.Finalize())
		assert.Len(t, h.Log, 3, "one line for each communicator, and none for a call")
	}
}

func TestDecisions(t *testing.T) {
	noLL128, fp8, collnet := h100(), h100(), h100()
	for _, a := range []nccl.Algorithm{nccl.Tree, nccl.Ring} {
		noLL128[a][nccl.LL128] = nccl.NotOffered
	}
	for p := range fp8[nccl.Ring] {
		fp8[nccl.Ring][p] *= 1024
	}
	collnet[nccl.CollNetChain][nccl.Simple] = 5
	for name, c := range map[string]struct {
		rules string
		abi   int
		costs nccl.Costs
		env   string
		want  string
	}{
		"first match":             {"tree,ll128,2;ring,simple,4", 6, h100(), "", "tree/ll128, 2 channels"},
		"fallback":                {"tree,ll128,2;ring,simple,4", 6, noLL128, "", "ring/simple, 4 channels"},
		"unoffered sets nothing":  {"tree,ll128,2", 6, noLL128, "", "default"},
		"cheapest of a row":       {"tree,default,-1", 6, h100(), "", "tree/ll128"},
		"cheapest of a column":    {"-1,simple,-1", 6, h100(), "", "nvls/simple"},
		"channels alone":          {"default,default,8", 6, h100(), "", "default, 8 channels"},
		"a rule that keeps":       {"default,default,-1;tree,ll,2", 6, h100(), "", "default"},
		"fp8 guard":               {"ring,ll,4;ring,default,4;tree,simple,-1", 6, fp8, "", "tree/simple"},
		"fp8 guard, 6 algorithms": {"ring,ll,4", 3, fp8, "", "default"},
		"CollNet is uncapped":     {"collnet_chain,simple,64", 6, collnet, "", "collnet_chain/simple"},
		"so is NCCL's own pick":   {"default,default,64", 6, collnet, "", "default"},
		"so is NVLS across nodes": {"nvls,simple,64", 6, h100(), "", "nvls/simple"},
		"v2 never picks LL128":    {"ring,ll128,2;tree,default,2;pat,simple,2;ring,ll,-1", 2, h100(), "", "ring/ll"},
		"v2 needs NVLS support":   {"nvls_tree,simple,2", 2, nccl.Offer(nccl.Pair{Algorithm: nccl.Ring}), "", "default"},
		"v2 yields to NCCL_ALGO":  {"tree,ll,2", 2, h100(), "NCCL_ALGO=Ring", "default"},
		"v2 yields to NCCL_PROTO": {"tree,ll,2", 2, h100(), "NCCL_PROTO=Simple", "default"},
	} {
		text := ""
		for setting := range strings.SplitSeq(c.rules, ";") {
			text += "allreduce,0,-1," + setting + ",-1,-1\n"
		}
		assert.Equal(t, c.want, allReduce(t, open(t, start(t, c.abi, text, strings.Fields(c.env)...), 2, 16), c.costs), name)
	}
}

func TestGreetingAndWarnings(t *testing.T) {
	const text = "AllGather,0,1G,rng,LL,-1,-1,-1\nbroadcast,0,1G,tree,ll,-1,-1,-1\nallreduce,0,1G,tree,ll,-1,1,8\n"
	parsed, err := rules.Read("", strings.NewReader(text))
	require.NoError(t, err)
	h := start(t, 6, text)
	assert.Equal(t, "tree/ll", allReduce(t, open(t, h, 1, 8), h100()))
	open(t, h, 1, 4)
	require.Len(t, h.Log, 4, "warnings come once")
	assert.Contains(t, warnings(h)[0], `100%s.conf:1: unknown algorithm "rng"`)
	assert.Contains(t, warnings(h)[1], "100%s.conf:2: tree/ll is an impossible pair for broadcast")
	assert.Contains(t, h.Log[2].Text, version.Number+" loaded: 2 rules from ")
	assert.Contains(t, h.Log[2].Text, "digest "+parsed.Digest())
}

func TestUnusableConfig(t *testing.T) {
	pipe := filepath.Join(t.TempDir(), "pipe")
	require.NoError(t, syscall.Mkfifo(pipe, 0o600))
	for _, path := range []string{"absent.conf", t.TempDir(), pipe, "/dev/zero", config(t, "\x00\x00\x00\x01"), config(t, "allreduce,1\n")} {
		h := hosttest.Start(t, 6, "NCCL_TUNER_CONFIG_FILE="+path)
		assert.Equal(t, "default", allReduce(t, open(t, h, 1, 8), h100()))
		require.Len(t, warnings(h), 1)
		assert.Contains(t, warnings(h)[0], path)

		require.NoError(t, h.Setenv("NCCL_TUNER_STRICT", "1"))
		_, err := h.Init(2, 1, 8)
		assert.Equal(t, host.Result(5), err, path)
		assert.Contains(t, warnings(h)[1], "NCCL_TUNER_STRICT is set")
	}
}

func TestDigestAndReadingOnce(t *testing.T) {
	path := config(t, "allreduce,0,-1,tree,ll,-1,-1,-1\n")
	parsed, err := rules.Load(path)
	require.NoError(t, err)
	env := []string{"NCCL_TUNER_CONFIG_FILE=" + path, "NCCL_TUNER_STRICT=1", "NCCL_TUNER_CONFIG_DIGEST=" + parsed.Digest()}
	running := hosttest.Start(t, 6, env...)
	open(t, running, 1, 8)

	require.NoError(t, os.WriteFile(path, []byte("allreduce,0,-1,ring,simple,-1,-1,-1\n"), 0o600))
	assert.Equal(t, "tree/ll", allReduce(t, open(t, running, 1, 4), h100()))
	late := hosttest.Start(t, 4, env...)
	_, err = late.Init(1, 1, 8)
	require.Error(t, err)
	assert.Contains(t, warnings(late)[0], "but NCCL_TUNER_CONFIG_DIGEST is")
}

func TestDefaultPath(t *testing.T) {
	hosttest.Path(t, host.Library)
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile(rules.DefaultPath, []byte("[[rule]]\ncollective = 'allreduce'\nranks = '4+'\nchannels = 3\n"), 0o600))
	assert.Equal(t, "default, 3 channels", allReduce(t, open(t, hosttest.Start(t, 6), 1, 8), h100()))
}
