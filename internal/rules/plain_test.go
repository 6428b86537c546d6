package rules

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/nccltune/nccltune/internal/format/tomlfile"
)

func plainEqualsDecoded(t require.TestingT, lines []string) (isPlain bool) {
	var plain tomlRule
	if !plain.readPlain(lines) {
		return false
	}
	var file tomlFile
	require.NoError(t, tomlfile.Decode(lines, &file, ""))
	require.Equal(t, []tomlRule{plain}, file.Rule)
	return true
}

func TestPlainTablesReadAsTheDecoderReadsThem(t *testing.T) {
	keys := strings.Fields(`collective min_bytes max_bytes nodes ranks pipe_ops reg_buff algorithm protocol channels
		gain gain_low gain_high provisional simulated hardware nccl_version hosts Gain version other`)
	values := []string{
		`"ring"`, `'4 MiB '`, `"a#b"`, `"é'"`, `'\n'`, `"\n"`, `""`, `"8.000000"`, `"true"`, `"0.5"`, "\"\xff\"",
		`0`, `-0`, `-1`, `01`, `1_024`, `1__0`, `0x10`, `999999999999999`, `9223372036854775808`,
		`0.142`, `-0.000`, `8.0`, `1.`, `1e3`, `true`, `false`, `True`, `[1]`, `"""a"""`, ``,
	}
	line := rapid.Custom(func(t *rapid.T) string {
		pick := func(choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "") }
		return pick("", "\t") + pick(keys...) + pick("=", " = ") + pick(values...) + pick("", "", ` # "=`, "#\x01")
	})
	plain := 0
	rapid.Check(t, func(t *rapid.T) {
		for range 30 {
			if plainEqualsDecoded(t, append([]string{"[[rule]]", "# c"}, rapid.SliceOfN(line, 1, 2).Draw(t, "")...)) {
				plain++
			}
		}
	})
	assert.Greater(t, plain, 50)
}

func TestEveryKeyOfEvidenceIsPlain(t *testing.T) {
	evidence := Evidence{0.5, 0.25, 0.75, true, true, "H100", "2.27.3", 4, BaselineTime{}, ""}
	assert.True(t, plainEqualsDecoded(t, tomlSyntax{}.formatRule(Rule{Evidence: evidence}, true)))
}

func FuzzPlainTable(f *testing.F) {
	f.Add("collective = 'reduce' # c\nranks = 1_6\ngain = -0.5\nsimulated = true\nhardware = \"x\"")
	f.Fuzz(func(t *testing.T, text string) { plainEqualsDecoded(t, strings.Split("[[rule]]\n"+text, "\n")) })
}

func TestCostlyTOMLIsNotDecoded(t *testing.T) {
	const rule = "[[rule]]\ncollective = 'reduce'\nchannels = 2\n"
	dotted := strings.Repeat("a.", 12_000) + "a"
	for name, table := range map[string]string{
		"a dotted key":           "[[rule]]\n" + dotted + " = 1",
		"a quoted dotted key":    "[[rule]]\n" + strings.Repeat(`"a" . `, 12_000) + "a = 1",
		"a dotted header":        "[" + dotted + "]",
		"a key in a table":       "[[rule]]\nx = {" + dotted + " = 1}",
		"a key behind quotes":    "[[rule]]\nx = {y = '''\n#'''', " + dotted + " = 1}",
		"a key behind an escape": "[[rule]]\n" + `x = {y = "\"#", ` + dotted + " = 1}",
		"nested tables":          "[[rule]]\nx = " + strings.Repeat("{a = ", 5000),
		"nested arrays":          "[[rule]]\nx = " + strings.Repeat("[", 50_000),
		"a long header":          "[" + strings.Repeat("a", 100_000) + "]\n" + strings.Repeat("k = 1\n", 1000),
	} {
		c := read(t, rule+rule+table+"\n")
		require.Len(t, c.Faults, 1, name)
		assert.Contains(t, c.Faults[0].Error(), "f:7: the table is past the limit", name)
		assert.Len(t, c.Rules, 2, name)
	}

	c := read(t, "# evidence = {gain = 0.5, "+dotted+" = 1}\nreduce,0,1,ring,ll,-1,-1,-1\n")
	assert.Empty(t, c.Faults)
	assert.Zero(t, c.Rules[0].Evidence)

	_, err := Read("f", strings.NewReader(strings.Repeat("[[rule]]\nx = ["+strings.Repeat("1,", 100_000)+"=]\n", 5)))
	assert.ErrorContains(t, err, "f:7: the file is past the limit")
}

func TestLongTextAndInlineRulesStillLoad(t *testing.T) {
	dots := strings.Repeat("a.[{", 10_000)
	c := read(t, "[[rule]] # "+dots+"\nCollective = 'reduce'\nchannels = 2\nhardware = \"\"\""+dots+"\"\"\"\n")
	assert.Empty(t, c.Faults)
	assert.Len(t, c.Rules, 1)

	const inline = "{collective = 'reduce', min_bytes = 1, max_bytes = 2, nodes = 1, ranks = 8, algorithm = 'ring'},\n"
	c = read(t, "version = 1\nrule = [\n"+strings.Repeat(inline, 9_999)+"]\n")
	assert.Empty(t, c.Faults)
	assert.Len(t, c.Rules, 9_999)
}
