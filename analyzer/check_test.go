package analyzer

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/corpus"
)

func TestCheck(t *testing.T) {
	o := nccltune("check", corpus.Path(t, "tuning", "configs", "nvidia_example.conf"))
	assert.Equal(t, 1, o.status)
	assert.Contains(t, o.stdout, "nvidia_example.conf:30: tree/simple is an impossible pair for broadcast")
	assert.Regexp(t, `9 rules, 3 errors, 11 warnings\ndigest [0-9a-f]{16}\n$`, o.stdout)

	var got struct{ Findings []struct{ Kind string } }
	require.NoError(t, json.Unmarshal([]byte(succeed(t, "check", "--json", tempFile(t, "r", "reduce,0,9,ring,ll,-1,1,8,-1,1")).stdout), &got))
	require.Len(t, got.Findings, 1)
	assert.Equal(t, "regbuff", got.Findings[0].Kind)

	assert.Equal(t, 2, nccltune("check", "absent.conf").status)
}

func TestExplain(t *testing.T) {
	path := tempFile(t, "r", "allreduce,0,-1,ring,ll,-1,2,16\nallreduce,1M,1G,tree,ll128,-1,1,8\nallreduce,0,1G,ring,simple,4,-1,-1\n")
	explain := func(more ...string) string {
		return succeed(t, append([]string{"explain", path, "--collective", "all_reduce", "--nodes", "1", "--ranks", "8"}, more...)...).stdout
	}
	assert.Equal(t, path+`:2 decides: tree/ll128
  it is the first offered rule for allreduce, 1 MiB to 1 GiB, 1 node, 8 ranks
passed over, line 1 (allreduce, any size, 2 nodes, 16 ranks: ring/ll): the call differs in nodes
if NCCL withholds that, line 3: ring/simple, 4 channels
`, explain("--bytes", "4MiB"))
	assert.Contains(t, explain("--bytes=4M", "--withheld=LL128", "--pipe_ops=2"), ":3 decides: ring/simple, 4 channels")
	assert.Contains(t, explain("--bytes", "2G"), "No rule applies")
}

func TestExplainWarnsOfRulesThatThePluginRefuses(t *testing.T) {
	var text strings.Builder
	for i := range 1100 {
		fmt.Fprintf(&text, "allreduce,%d,%d,tree,ll,-1,2,16,%d\n", 2000-i, 2000+i, i+1)
	}
	explain := []string{"explain", tempFile(t, "rules.conf", text.String()), "--collective", "allreduce", "--bytes", "2000"}
	assert.Contains(t, succeed(t, append(explain, "--nodes", "2", "--ranks", "16")...).stderr, "the plugin would load none")
	assert.Empty(t, succeed(t, append(explain, "--nodes", "2", "--ranks", "8")...).stderr)
}
