package measure

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/workload"
	"github.com/nccltune/nccltune/internal/nccl"
)

// logOf is a run at one size. A word with = is a variable that NCCL logs, without its
// NCCL_; "quiet" leaves NCCL's log out; any other word goes on the line of parameters.
func logOf(words string) string {
	parameters := "# nThread 1 nGpus 2"
	info := "a:1:1 [0] NCCL INFO NCCL version 2.27.5+cuda12.9\n"
	for word := range strings.FieldsSeq(words) {
		if name, value, isVariable := strings.Cut(word, "="); isVariable {
			info += "a:1:1 [0] NCCL INFO NCCL_" + name + " set by environment to " + value + "\n"
		} else if word == "quiet" {
			info = ""
		} else {
			parameters += " " + word
		}
	}
	return "# Collective test starting: all_reduce_perf\n" + parameters + "\n" + info +
		"#  size count type redop root time algbw busbw #wrong time algbw busbw #wrong\n" +
		"  8 2 float sum -1 10.0 0.00 0.00 0 11.0 0.00 0.00 0\n"
}

// compared gives the runs that are kept, the variables that they share, and the warnings.
func compared(t *testing.T, set *Set, c Comparison) (kept, under, warnings string) {
	t.Helper()
	set.Warnings = nil
	variables, err := set.KeepComparable(c)
	require.NoError(t, err)
	var runs []string
	for _, s := range set.Samples {
		runs = union(runs, s.Run)
	}
	return strings.Join(runs, ""), variables[set.Samples[0].Shape].String(), fmt.Sprint(set.Warnings)
}

func TestOnlyLikeRunsAreCompared(t *testing.T) {
	for _, c := range []struct{ runs, kept, under, warning string }{
		{", ALGO=Ring MIN_NCHANNELS=32, ALGO=Tree", "02", "", "with NCCL_MIN_NCHANNELS=32 where the runs that are kept have no NCCL_MIN"},
		{"P2P_DISABLE=1, ALGO=Tree", "0", "NCCL_P2P_DISABLE=1", "with no NCCL_P2P_DISABLE where"},
		{"BUFFSIZE=1, BUFFSIZE=2, BUFFSIZE=2 ALGO=Tree", "12", "NCCL_BUFFSIZE=2", "1 run of default (0), measured with NCCL_BUFFSIZE=1"},
		{"graph: 0, ALGO=Tree graph: 20", "0", "", "the option graph=20"},
		{", ALGO=Tree nGpus 1", "0", "", "the option gpus=1"},
		{"PROTO=^LL128, ALGO=Tree", "0", "NCCL_PROTO=^LL128", "no NCCL_PROTO"},
		{"quiet, ALGO=Tree CROSS_NIC=1", "01", "NCCL_CROSS_NIC=1", "a gain may be that of NCCL_CROSS_NIC=1"},
		{"quiet, ALGO=Tree CROSS_NIC=1, ALGO=Ring", "02", "", "NCCL_CROSS_NIC=1 where"},
		{", ALGO=NVLSTree NVLSTREE_MAX_CHUNKSIZE=1", "01", "NCCL_NVLSTREE_MAX_CHUNKSIZE=1", "a gain may be that of"},

		{"IB_HCA=a P2P_LEVEL=nvl, IB_HCA=a P2P_LEVEL=NVL ALGO=Tree PROTO=LL", "01", "NCCL_P2P_LEVEL=nvl", ""},
		{"PROTO=^LL128, PROTO=LL, PROTO=^LL128 ALGO=Tree", "012", "NCCL_PROTO=^LL128", ""},
		{"MIN_NCHANNELS=4, MIN_NCHANNELS=8 MAX_NCHANNELS=8", "01", "NCCL_MIN_NCHANNELS=4", ""},
		{"ALGO=broadcast:ring COMM_ID=a, ALGO=Tree COMM_ID=b TUNER_PLUGIN=x", "01", "", ""},
		{"iters: 5 graph: 1, ALGO=Tree iters: 50 graph: 20 validation: 0", "01", "", ""},
	} {
		logs := &Set{}
		for i, run := range strings.Split(c.runs, ",") {
			var labels Labels
			if strings.Contains(run, "PROTO=^") { // which names no protocol
				labels.Protocol = new(nccl.DefaultProtocol)
			}
			require.NoError(t, logs.ReadLog(fmt.Sprint(i), strings.NewReader(logOf(run)), labels))
		}
		var text strings.Builder
		require.NoError(t, table.WriteCSV(&text, Table(logs.Samples)))
		imported, err := read(text.String())
		require.NoError(t, err)
		for _, set := range []*Set{logs, imported} {
			kept, under, warnings := compared(t, set, Comparison{})
			assert.Equal(t, c.kept, kept, c.runs)
			assert.Equal(t, c.under, under, c.runs)
			assert.Contains(t, warnings, c.warning, c.runs)
			assert.Equal(t, c.warning == "", warnings == "[]", warnings)
		}
	}
}

func TestWhichVariablesAreChosen(t *testing.T) {
	const rows = header + "latency_us,run,variables,wrong\n" +
		"allreduce,8,default,default,-1,1,8,-1,-1,5,a,\n" +
		"allreduce,8,tree,ll,-1,1,8,-1,-1,4,b,\n" +
		"allreduce,8,ring,ll,-1,1,8,-1,-1,4,c,\n" +
		"allreduce,8,default,default,-1,1,8,-1,-1,3,d,NCCL_B=1 NCCL_A=unset\n" +
		"allreduce,8,tree,ll,-1,1,8,-1,-1,2,e,NCCL_A=unset NCCL_B=1\n" +
		"allreduce,8,tree,simple,-1,1,8,-1,-1,2,f,NCCL_B=2,1\n" +
		"allreduce,8,default,default,-1,1,8,-1,-1,2,g,NCCL_B=2 NCCL_C=1,1\n"
	for want, c := range map[string]Comparison{
		"abcf":   {},
		"def":    {Wanted: nccl.Variables{{Name: "NCCL_A", Unset: true}}},
		"abcdef": {Ignored: []string{"NCCL_A", "NCCL_B"}},
	} {
		set, err := read(rows)
		require.NoError(t, err)
		kept, _, _ := compared(t, set, c)
		assert.Equal(t, want, kept, "f stays, to disqualify its setting")
	}
}

func TestAColumnOfNotesIsNoFault(t *testing.T) {
	set, err := read(header + "latency_us,variables\nallreduce,8,ring,ll,-1,1,8,-1,-1,5,see the wiki\n")
	require.NoError(t, err)
	assert.Equal(t, UnknownVariables, set.Samples[0].Variables)
	assert.ErrorContains(t, set.Warnings[0], "f:2: the variables of the row cannot be read")
}

func TestARecordingHasTheVariablesOfItsRules(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(workload.RulesCopy(dir, "ab"), []byte("[[variable]]\nname = 'NCCL_A'\nvalue = 1\n"), 0o600))
	assert.Equal(t, "NCCL_A=1", recordedVariables(dir, "ab"))
	assert.Empty(t, recordedVariables(dir, "cd"))
}
