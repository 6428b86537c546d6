package rules

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/corpus"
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
		Evidence: VariableEvidence{Evidence{Gain: 0.2, GainLow: 0.1, GainHigh: 0.3}, 12, JudgedOnJob, "", "NCCL read it"},
	}
	const tables = `
[[variable]]
name = "MY_FLAGS"
value = "a \"b\" # $(c) '''"
judged_on = "job"
log = "NCCL read it"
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

func variableTable(name, rest string) string {
	return "[[variable]]\nname = '" + name + "'\n" + rest + "\n"
}

func TestDigestsKeepTheirValues(t *testing.T) {
	for path, released := range map[string]string{"rules.conf": "4c2a7e2389ab22a8", "rules.toml": "554ec7d6c0298a23"} {
		c, err := Load(filepath.Join(corpus.Checkout(t), "examples", path))
		require.NoError(t, err)
		assert.Equal(t, released, c.Digest(), path)
	}
	a, b := variableTable("NCCL_A", "value = 8"), variableTable("NCCL_B", "unset = true")
	for _, text := range []string{a + b, b + a, variableTable("NCCL_A", "value = '8'\nreplaces = 1\ngain = 0.5") + b} {
		assert.Equal(t, "285c5db1ebfe1d04", configOf(t, text).Digest(), text)
	}
	digests := map[string]bool{}
	for _, text := range []string{"", a, b, a + b, a + treeRule, treeRule, variableTable("NCCL_B", "value = ''")} {
		digests[configOf(t, text).Digest()] = true
	}
	assert.Len(t, digests, 7)
}

func TestAFileCannotChooseWhatAJobRuns(t *testing.T) {
	for _, name := range strings.Fields(`LD_PRELOAD ld_audit PATH PYTHONPATH PYTHONSTARTUP BASH_ENV HOME CC https_proxy
		NCCL_TUNER_CONFIG_FILE NCCL_TUNER_STRICT NCCL_PROFILER_PLUGIN NCCL_NET_PLUGIN NCCL_DEBUG_FILE NCCL_CONF_FILE
		NCCL_IBVERBS_LIB SU_ALGO FI_PROVIDER_PATH CUDA_INJECTION64_PATH OMPI_MCA_plm_rsh_agent SLURM_TASK_PROLOG RANK`) {
		for _, rest := range []string{"value = 'x'", "unset = true"} {
			c := configOf(t, variableTable(name, rest))
			assert.Empty(t, c.Variables, name)
			require.Len(t, c.Faults, 1, name)
			assert.ErrorContains(t, c.Faults[0], "rules.toml:2: a rules file may not set "+name)
		}
	}
	for _, entry := range []string{
		"NCCL_NET_GDR_LEVEL=PHB", "NCCL_ALGO=ring;allreduce:^tree", "FI_EFA_USE_HUGE_PAGE=0", "NCCL_IB_ADDR_RANGE=10.0.0.0/8",
		"XLA_FLAGS=--a=1 --b", "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True", "CUDA_DEVICE_MAX_CONNECTIONS=1",
	} {
		name, value, _ := strings.Cut(entry, "=")
		assert.NoError(t, CheckVariable(nccl.Variable{Name: name, Value: value}))
	}
}

func TestAFaultyVariableCostsOnlyItself(t *testing.T) {
	for table, want := range map[string]string{
		variableTable("A", ""):                         "needs either a value or unset",
		variableTable("A", "value = 1\nunset = true"):  "needs either a value or unset",
		variableTable("A", "value = 0.5"):              "neither text nor a whole number",
		variableTable("A", "valeu = 1"):                "a [[variable]] has name",
		variableTable("A", "value = '--to=/tmp/x'"):    "its value names a file",
		variableTable("A", `value = "a\nb"`):           "not one line of text",
		variableTable("A;B", "value = 1"):              "not the name of a variable",
		variableTable("GOOD", "value = 2"):             "already given at line 1",
		variableTable("A", "value = 1\njudged_on='x'"): `write "benchmark" or "job"`,
	} {
		c := configOf(t, variableTable("GOOD", "value = 1")+table+treeRule)
		assert.Equal(t, "1 rule and 1 variable", c.Contents(), table)
		require.Len(t, c.Faults, 1, table)
		assert.ErrorContains(t, c.Faults[0], want)
	}
	var many strings.Builder
	for i := range MaxVariables + 1 {
		many.WriteString(variableTable(fmt.Sprint("A", i), "value = 1"))
	}
	_, err := Read("many", strings.NewReader(many.String()))
	assert.ErrorContains(t, err, "limit of 100 variables")
}

func TestRulesSayWhatTheyWereMeasuredUnder(t *testing.T) {
	rule := configOf(t, treeRule).Rules[0]
	rule.Evidence = Evidence{Gain: 0.25, MeasuredUnder: `A="x # y" NCCL_B=1`}
	for _, path := range []string{"rules.toml", "rules.conf"} {
		d := NewDocument(path)
		d.Append([]Rule{rule})
		text := withVariables(t, d)
		assert.Equal(t, rule.Evidence, configOf(t, text).Rules[0].Evidence, text)
		assert.NotContains(t, text, "\nmeasured_under", "earlier releases would refuse the key")
		assert.NotContains(t, text, "version = 2")
	}
}
