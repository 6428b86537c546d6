package plugin

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

func nested(n int, pipeOps func(int) int) (all []rules.Rule) {
	for i := range n {
		all = append(all, rules.Rule{Line: i + 1, Setting: nccl.DefaultSetting, Conditions: rules.Conditions{
			Bytes: rules.Range{Min: uint64(n - i), Max: uint64(n + i)}, Nodes: rules.All, Ranks: rules.All, PipeOps: pipeOps(i), RegBuff: rules.Any,
		}})
	}
	return all
}

func TestUnreachableRulesTakeNoRoom(t *testing.T) {
	table, fitting, err := compile(nested(20000, func(int) int { return rules.Any }), 1, 8)
	require.NoError(t, err)
	assert.Equal(t, 20000, fitting)
	assert.Len(t, table.Later, 1)
}

func TestEndlessOverlapIsRefused(t *testing.T) {
	table, _, err := compile(nested(2000, func(i int) int { return i }), 1, 8)
	require.ErrorContains(t, err, "overlap too much")
	assert.Len(t, table.Later, 1)
}

// C follows the table's indexes unchecked, so each must stay inside it.
func FuzzCompile(f *testing.F) {
	f.Add("allreduce,0,-1,tree,ll,4,-1,-1\nallreduce,1000,1001,ring,ll,4,-1,-1\nallreduce,1003,1003,ring,ll,4,-1,-1\n")
	f.Fuzz(func(t *testing.T, text string) {
		config, err := rules.Read("f", strings.NewReader(text))
		if err != nil {
			return
		}
		table, _, _ := compile(config.Rules, 1, 8)
		require.Len(t, table.First, len(table.Ends))
		for _, octaves := range table.Octaves {
			for length, o := range octaves {
				top := uint64(1)<<length - 1
				for _, size := range []uint64{top - top/2, top} {
					require.LessOrEqual(t, int(table.Buckets[o.Base+uint32(size>>o.Shift)])+1<<o.Steps, len(table.Ends))
				}
			}
		}
	})
}
