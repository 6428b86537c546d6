package rules

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/nccl"
)

const treeRule = "# why\n[[rule]]\ncollective = \"allreduce\"\nalgorithm = \"tree\"\n"

func configOf(t *testing.T, text string) *Config {
	t.Helper()
	c, err := Read("rules.toml", strings.NewReader(text))
	require.NoError(t, err)
	return c
}

func withVariables(t *testing.T, d *Document, variables ...Variable) string {
	t.Helper()
	require.NoError(t, d.SetVariables(variables))
	text, err := d.Text()
	require.NoError(t, err)
	return text
}

func TestVariablesAreWrittenAndRead(t *testing.T) {
	nvls := Variable{Variable: nccl.Variable{Name: "NCCL_NVLS_ENABLE", Unset: true}, Replaces: "0"}
	own := Variable{
		Variable: nccl.Variable{Name: "MY_FLAGS", Value: `a "b" # $(c) '''`},
		Evidence: VariableEvidence{Evidence{Gain: 0.2, GainLow: 0.1, GainHigh: 0.3}, 12, JudgedOnJob},
	}
	const tables = `
[[variable]]
name = "MY_FLAGS"
value = "a \"b\" # $(c) '''"
judged_on = "job"
launches = 12
gain = 0.200
gain_low = 0.100
gain_high = 0.300

[[variable]]
name = "NCCL_NVLS_ENABLE"
unset = true
replaces = "0"
`
	text := withVariables(t, edit(configOf(t, "version = 1\n\n"+treeRule)), nvls, own)
	assert.Equal(t, "version = 2\n"+tables+"\n"+treeRule, text)
	back := configOf(t, text)
	require.Len(t, back.Variables, 2)
	assert.True(t, own.sameAs(back.Variables[0]) && nvls.sameAs(back.Variables[1]))
	assert.Equal(t, "20.0% less time (10.0% to 30.0%), on the job, in 12 launches", own.Evidence.String())
	assert.Equal(t, text, withVariables(t, edit(back), back.Variables...))
	assert.Equal(t, "version = 1\n\n"+treeRule, withVariables(t, edit(back)))

	alone := configOf(t, withVariables(t, NewDocument("rules.toml"), nvls))
	assert.Len(t, alone.Variables, 1)
	assert.Empty(t, alone.Review())
	assert.Contains(t, withVariables(t, edit(configOf(t, treeRule)), nvls), "version = 2\n")
	assert.ErrorContains(t, NewDocument("rules.conf").SetVariables([]Variable{nvls}), "CSV cannot hold variables")
}
