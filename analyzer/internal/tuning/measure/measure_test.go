package measure

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/output/table"
)

const header = "collective,size_bytes,algorithm,protocol,channels,nodes,ranks,pipeOps,regBuff,"

func read(text string) (*Set, error) {
	set := &Set{}
	return set, set.ReadStream("f", strings.NewReader(text), Labels{})
}

func TestRunsAreNumberedByRow(t *testing.T) {
	const row = "allreduce,8,ring,ll,-1,1,8,-1,-1,5,"
	set, err := read(header + "latency_us,placement\n" + row + "in\n" + row + "out\n" + row + "in\n")
	require.NoError(t, err)
	assert.Equal(t, []string{"1", "1", "2"}, []string{set.Samples[0].Run, set.Samples[1].Run, set.Samples[2].Run})

	require.NoError(t, set.ReadStream("g", strings.NewReader(header+"latency_us\n"+row), Labels{}))
	assert.Equal(t, "g#1", set.Samples[3].Run, "another file's run 1 is another run")
}

func TestMetricIsTheFirstPresent(t *testing.T) {
	set, err := read(header + "cost_metric,bandwidth_gbps,latency_us\nallreduce,8,ring,ll,-1,1,8,-1,-1,,2,5\nallreduce,16,ring,ll,-1,1,8,-1,-1,,2,\n")
	require.NoError(t, err)
	m, err := set.Metric(nil)
	require.NoError(t, err)
	assert.Equal(t, Latency, m)
	assert.EqualError(t, set.Warnings[0], "f: skipped 1 row whose latency_us is empty or 0")
	_, err = set.Metric(new(Cost))
	assert.ErrorContains(t, err, "there are no values of cost_metric")
}

func TestExcelsOwnEncoding(t *testing.T) {
	set, err := read(strings.ReplaceAll(header, ",", ";") + "Latency (\xb5s)\nallreduce;65\xa0536;ring;ll;-1;1;8;-1;-1;1\xa0451,2\n")
	require.NoError(t, err)
	assert.Equal(t, uint64(65536), set.Samples[0].Bytes)
	assert.InDelta(t, 1451.2, set.Samples[0].Values[Latency], 1e-9)
}

func TestAManifestMayListABandwidthLog(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"runs.csv":      "Latency sweep\nfile,collective,algorithm,protocol\nbandwidth.log,allreduce,tree,ll\n",
		"bandwidth.log": "1024 256 float sum -1 10.50 0.10 0.10 0\n",
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	set := &Set{}
	require.NoError(t, set.Read(filepath.Join(dir, "runs.csv"), Labels{}))
	assert.Equal(t, "tree/ll", set.Samples[0].Setting.String())
}

func TestBadTables(t *testing.T) {
	for text, want := range map[string]string{
		header + "note\n":       "f: the table has no metric",
		header + "latency_us\n": "f: the table has no measurements",
		header + "latency_us\nallreduce,8,rng,ll,-1,1,8,-1,-1,5":   `f:2: unknown algorithm "rng"`,
		header + "latency_us\nallreduce,8,ring,ll,-1,0,8,-1,-1,5":  "f:2: nodes 0 is out of range",
		header + "latency_us\nallreduce,8,ring,ll,-1,1,8,-1,-1,-5": "f:2: latency_us -5 is negative",
		"collective,size_bytes,algorithm,latency_us\n":             "f:1: the header has no column named protocol, channels, nodes, ranks",
	} {
		_, err := read(text)
		assert.ErrorContains(t, err, want)
	}
}

func FuzzCSVRoundTrip(f *testing.F) {
	f.Add("latency_us,run,wrong,ran\nallreduce,8,ring,default,-1,1,8,-1,-1,5.5,a,0,ring/ll/2\n")
	f.Fuzz(func(t *testing.T, text string) {
		set := &Set{}
		if set.readCSV("f", strings.NewReader(header+text)) != nil {
			return
		}
		var out strings.Builder
		require.NoError(t, table.WriteCSV(&out, Table(set.Samples)))
		again := &Set{}
		if again.readCSV("f", strings.NewReader(out.String())) == nil {
			require.Len(t, again.Samples, len(set.Samples))
			assert.Equal(t, set.Samples[0].Setting, again.Samples[0].Setting)
			assert.Equal(t, set.Samples[0].Shape, again.Samples[0].Shape)
		}
	})
}
