package measure

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/input"
	"github.com/nccltune/nccltune/internal/format/nccltests"
	"github.com/nccltune/nccltune/internal/format/textfile"
)

func TestLogsAreCountedOnlyOnceManyResultsAreParsed(t *testing.T) {
	enterSweep(t, map[string]string{"runs.log": strings.Repeat("# nThread \n", nccltests.MaxTests+1)})
	limit := NewLogLimit([]input.File{{Path: "sweep/runs.log"}})
	linesRead := func() int {
		lines := textfile.NewLines("f", strings.NewReader("# nThread 1\n"+strings.Repeat(tableLine, 10)), nccltests.MaxLine)
		feed := limit.Feed(nccltests.NewParser("f"), lines)
		for lines.Scan() {
			feed(lines.Number(), lines.Bytes())
		}
		return lines.Number()
	}
	assert.Equal(t, 11, linesRead())
	require.NoError(t, limit.Err())

	limit.parsed.Store(manyResults - 1)
	assert.Equal(t, 2, linesRead())
	assert.ErrorContains(t, limit.Begin("next"), "runs.log:100001: there are more than the limit of 100000 runs")
}

func TestTheLogsOfAManifestAreCountedTogether(t *testing.T) {
	enterSweep(t, map[string]string{
		"manifest.csv": "file,algorithm,protocol\na.log,tree,ll\nb.log,ring,ll\n",
		"a.log":        plainLog, "b.log": strings.Repeat("# nThread \n", nccltests.MaxTests+1),
	})
	require.NoError(t, os.Truncate("sweep/b.log", 32<<20))
	set := new(Set)
	require.ErrorContains(t, set.Read("sweep", Labels{}), "b.log:100001: there are more than the limit")
	assert.Empty(t, set.Samples, "no log was parsed")
}

func TestALogsRunsAndRanksAreCounted(t *testing.T) {
	const run = "0: # nThread 1 nGpus 1\n0: #  Rank  0 on a device 0 GPU\n0: #   Rank 1 on a device 1 GPU\n" + tableLine
	found, err := logRows.inText("f", strings.NewReader(run+run+run), 0)
	require.NoError(t, err)
	assert.Equal(t, counts{rows: 3, tests: 3, ranks: 6}, found)
}
