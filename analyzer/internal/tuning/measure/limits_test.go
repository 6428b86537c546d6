package measure

import (
	"crypto/md5"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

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

func TestFilesAreCountedTogether(t *testing.T) {
	half := header + "latency_us\n" + strings.Repeat("1\n", MaxSamples/2+200)
	enterSweep(t, map[string]string{"a.csv": half, "b.csv": half})
	require.NoError(t, os.Truncate("sweep/b.csv", 32<<20))
	assert.ErrorContains(t, new(Set).Read("sweep", Labels{}), "b.csv:999902: there are more than the limit")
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

// BenchmarkRefusal gives the time to refuse made-up rows from a pipe, as a ratio to that of their MD5 sum.
func BenchmarkRefusal(b *testing.B) {
	const rows = MaxSamples + 100_000
	for name, text := range map[string]string{
		"table": header + "latency_us\n" + strings.Repeat("allreduce,1048576,ring,simple,-1,2,16,-1,-1,105.25\n", rows),
		"log":   plainLog + strings.Repeat("     1048576        262144     float     sum      -1    72.44   14.48   21.71       0\n", rows),
		"json":  `{"results": [` + strings.Repeat(`{"size":8,"in_place":{"time":10.5,"alg_bw":0.1,"bus_bw":0.15}},`, rows),
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				require.ErrorContains(b, new(Set).ReadStream("-", strings.NewReader(text), Labels{}), "limit of 2000000")
			}
			start := time.Now()
			_, err := io.Copy(md5.New(), strings.NewReader(text))
			require.NoError(b, err)
			b.ReportMetric(b.Elapsed().Seconds()/float64(b.N)/time.Since(start).Seconds(), "x-md5")
		})
	}
}
