package msccl_test

import (
	"encoding/csv"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/input"
	"github.com/nccltune/nccltune/analyzer/msccl"
	"github.com/nccltune/nccltune/internal/corpus"
)

// verdicts gives the rows of the corpus's table, by column name.
func verdicts(t *testing.T) (rows []map[string]string) {
	t.Helper()
	f, err := os.Open(corpus.Path(t, "msccl", "verdicts.tsv"))
	require.NoError(t, err)
	defer f.Close()
	r := csv.NewReader(f)
	r.Comma = '\t'
	records, err := r.ReadAll()
	require.NoError(t, err)
	for _, record := range records[1:] {
		row := map[string]string{}
		for i, name := range records[0] {
			row[name] = record[i]
		}
		rows = append(rows, row)
	}
	require.GreaterOrEqual(t, len(rows), 30)
	return rows
}

func corpusText(t *testing.T, name string) string {
	t.Helper()
	f, err := input.Open(corpus.Path(t, "msccl", name))
	require.NoError(t, err)
	defer f.Close()
	text, err := io.ReadAll(f)
	require.NoError(t, err)
	return string(text)
}

func read(tb testing.TB, text string) *msccl.Program {
	tb.Helper()
	p, err := msccl.Read(strings.NewReader(text))
	require.NoError(tb, err)
	return p
}

func write(tb testing.TB, p *msccl.Program) string {
	tb.Helper()
	var text strings.Builder
	n, err := p.WriteTo(&text)
	require.NoError(tb, err)
	require.EqualValues(tb, text.Len(), n)
	return text.String()
}

func verify(tb testing.TB, p *msccl.Program) *msccl.Report {
	tb.Helper()
	report, err := p.Verify(msccl.VerifyOptions{})
	require.NoError(tb, err)
	return report
}

// class is that of the first fault, or "-".
func class(r *msccl.Report) msccl.Class {
	if len(r.Faults) == 0 {
		return "-"
	}
	return r.Faults[0].Class
}

// blockers lists the codes of the obstacles that keep a program from running.
func blockers(tb testing.TB, p *msccl.Program, runtime msccl.Runtime) (codes []string) {
	tb.Helper()
	obstacles, err := p.CheckRuntime(runtime)
	require.NoError(tb, err)
	for _, o := range obstacles {
		if o.Effect != msccl.Restricted {
			codes = append(codes, o.Code)
		}
	}
	return codes
}

var runtimes = []msccl.Runtime{msccl.MSCCL, msccl.Azure, msccl.RCCL}

func TestRealFiles(t *testing.T) {
	for _, row := range verdicts(t) {
		t.Run(row["file"], func(t *testing.T) {
			text := corpusText(t, row["file"])
			p := read(t, text)
			report := verify(t, p)
			assert.EqualValues(t, row["class"], class(report), report.Faults)
			assert.Equal(t, row["verdict"] == "correct", report.Err() == nil)
			for _, runtime := range runtimes {
				want := strings.FieldsFunc(row["blocked_on_"+string(runtime)], func(r rune) bool { return r == ',' })
				if want[0] == "-" {
					want = nil
				}
				assert.ElementsMatch(t, want, blockers(t, p, runtime), runtime)
			}
			assert.True(t, text == write(t, p), "a round trip changed the file") //nolint:testifylint // a diff of megabytes helps nobody
		})
	}
}
