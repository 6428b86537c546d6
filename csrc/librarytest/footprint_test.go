package librarytest

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// footprint is the memory that a rank keeps after reading some rules, in KiB.
func footprint(b *testing.B, text string) float64 {
	out, err := scenarioIn(b, "footprint", text).Output()
	require.NoError(b, err)
	kibibytes, err := strconv.ParseFloat(strings.TrimSpace(string(out)), 64)
	require.NoError(b, err)
	return kibibytes
}

// asTuneWrites gives rules with all their evidence, all for the scenario's one communicator.
func asTuneWrites(b *testing.B, name string, count int) string {
	var tuned []rules.Rule
	for i := range uint64(count) {
		tuned = append(tuned, rules.Rule{
			Conditions: rules.Conditions{
				Collective: nccl.AllReduce, Bytes: rules.Range{Min: (i+1)<<20 + 1, Max: (i + 2) << 20},
				Nodes: rules.Count(1), Ranks: rules.Count(8), PipeOps: rules.Any, RegBuff: rules.Any,
			},
			Setting: nccl.Setting{Pair: nccl.AllReduce.Pairs()[i%10], Channels: 16},
			Evidence: rules.Evidence{
				Gain: 0.142, GainLow: 0.098, GainHigh: 0.184, Provisional: true, Simulated: true,
				Hardware: "NVIDIA H100 80GB HBM3", NCCLVersion: "2.27.3",
			},
		})
	}
	document := rules.NewDocument(name)
	document.Append(tuned)
	text, err := document.Text()
	require.NoError(b, err)
	return text
}

// The target is 2 KiB a rule.
func BenchmarkFootprintOfARule(b *testing.B) {
	const count = 10_000
	for _, name := range []string{"rules.conf", "rules.toml"} {
		b.Run(name, func(b *testing.B) {
			text := asTuneWrites(b, name, count)
			for b.Loop() {
				b.ReportMetric((footprint(b, text)-footprint(b, ""))/count, "KiB/rule")
			}
		})
	}
}

// These are the costliest files that are known, each as large as the limits allow.
func BenchmarkFootprintOfBadFiles(b *testing.B) {
	repeat := func(count int, format string) string {
		var text strings.Builder
		for i := range count {
			text.WriteString(strings.ReplaceAll(format, "%d", strconv.Itoa(i)))
		}
		return text.String()
	}
	const table = "[[rule]]\n"
	var overlapping strings.Builder
	for i := range rules.MaxRules {
		fmt.Fprintf(&overlapping, "allreduce,%d,%d,ring,ll,-1,-1,-1,%d\n", i, 1_000_000+i, i)
	}
	for name, text := range map[string]string{
		"one-dotted-key":     table + strings.Repeat("a.", 12_000) + "a = 1\n",
		"dotted-keys":        repeat(10_000, table+strings.Repeat("a.", 300)+"a = 1\n"),
		"short-dotted-keys":  table + repeat(30_000, "k%d.a.a.a = 1\n"),
		"nested-tables":      repeat(5_000, table+"a = "+strings.Repeat("{a=", 60)+"1"+strings.Repeat("}", 60)+"\n"),
		"nested-arrays":      repeat(5_000, table+"a = "+strings.Repeat("[", 1000)+strings.Repeat("]", 1000)+"\n"),
		"long-header":        "version = 1\n[" + strings.Repeat("a", 100_000) + "]\n" + repeat(100_000, "k%d = 1\n"),
		"many-keys":          table + repeat(199_000, "k%d = 1\n"),
		"empty-inline-rules": "version = 1\nrule = [\n" + repeat(399_000, "{},\n") + "]\n",
		"faulty-tables":      repeat(rules.MaxRules, table+"a = =\n"),
		"long-strings":       repeat(15, table+"collective = \"\\t"+strings.Repeat("x", 1_000_000)+"\"\n"),
		"rows-of-commas":     repeat(15, strings.Repeat("a,", 500_000)+"\n"),
		"commented-rows":     repeat(999_000, "#,1\n"),
		"faulty-rows":        repeat(rules.MaxRules, "x,x,x,x,x,x,x,x,x,x\n"),
		"impossible-pairs":   repeat(rules.MaxRules, "allgather,%d,-1,tree,ll,-1,-1,-1\n"),
		"overlapping-rules":  overlapping.String(),
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				b.ReportMetric(footprint(b, text)/1024, "MiB")
			}
		})
	}
}
