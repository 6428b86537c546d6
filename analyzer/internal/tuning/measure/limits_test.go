package measure

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTooManyRowsAreRefusedBeforeTheyAreParsed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "big.csv")
	require.NoError(t, os.WriteFile(path, []byte(header+"latency_us\n"+strings.Repeat("1\n", MaxSamples+200)), 0o600))
	err := new(Set).Read(path, Labels{})
	assert.ErrorContains(t, err, "more than the limit of 2000000 measurements")
	assert.NotContains(t, err.Error(), "unknown collective")
}

func TestAPipeIsCountedAndKeepsItsText(t *testing.T) {
	text, rows, err := new(Set).countAhead("standard input", strings.NewReader(plainLog+tableLine), logRows)
	require.NoError(t, err)
	assert.Equal(t, 2, rows)
	kept, err := io.ReadAll(text)
	require.NoError(t, err)
	assert.Equal(t, plainLog+tableLine, string(kept))
}

func TestATableEndsAtItsLimit(t *testing.T) {
	_, err := io.ReadAll(&boundedTable{Reader: strings.NewReader("more"), read: MaxTable - 1})
	assert.ErrorContains(t, err, "over the limit of 1 GiB")
}

func TestATableFromAPipeKeepsItsOrder(t *testing.T) {
	const rows = 6000
	set, err := read(header + "latency_us\n" + strings.Repeat("allreduce,8,ring,ll,-1,1,8,-1,-1,5\n", rows))
	require.NoError(t, err)
	require.Len(t, set.Samples, rows)
	assert.Equal(t, "1", set.Samples[0].Run)
	assert.Equal(t, "6000", set.Samples[rows-1].Run)
}

func TestTextsArePaidForOnce(t *testing.T) {
	known := newTexts()
	known.budget.Spend(512<<20 - 1000)
	for range 100 {
		known.keep("one name")
	}
	require.NoError(t, known.budget.Err())
	known.keep(strings.Repeat("x", 1000))
	assert.ErrorContains(t, known.budget.Err(), "past the limit of 512 MiB")
}
