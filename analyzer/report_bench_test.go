//go:build linux

package analyzer

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/traces/kineto/kinetotest"
	"github.com/nccltune/nccltune/internal/corpus"
	"github.com/nccltune/nccltune/internal/host/hosttest"
)

// These benchmarks run the program itself, so that its start and its peak
// memory count. What they compare, they run by turns.

// A cost lists the runs of one command.
type cost struct {
	wall, cpu []float64 // seconds
	peakMiB   float64
}

func (c *cost) run(b *testing.B, name string, args ...string) {
	b.Helper()
	cmd, start := exec.Command(name, args...), time.Now()
	require.NoError(b, cmd.Run())
	state := cmd.ProcessState
	c.wall, c.cpu = append(c.wall, time.Since(start).Seconds()), append(c.cpu, (state.UserTime()+state.SystemTime()).Seconds())
	c.peakMiB = max(c.peakMiB, float64(state.SysUsage().(*syscall.Rusage).Maxrss)/1024)
}

func middle(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func everySheet(b *testing.B, dir string) []string {
	b.Helper()
	return []string{"report", dir, "--detailed_analysis", "--all2allv_heatmap", "--output_csvs_dir", b.TempDir()}
}

func BenchmarkReportAgainstGzip(b *testing.B) {
	trace, err := os.ReadFile(corpus.Path(b, "traces", "v100-ddp-rank1of2", "rank1_trace.json.gz"))
	require.NoError(b, err)
	program, dir, inflate := hosttest.Path(b, "nccltune"), b.TempDir(), []string{"-dc"}
	for rank := range 8 {
		inflate = append(inflate, filepath.Join(dir, fmt.Sprintf("rank%d_trace.json.gz", rank)))
		require.NoError(b, os.WriteFile(inflate[rank+1], trace, 0o600))
	}
	var gzip, report cost
	for b.Loop() {
		gzip.run(b, "gzip", inflate...)
		report.run(b, program, everySheet(b, dir)...)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(middle(report.wall), "s")
	b.ReportMetric(middle(report.wall)/middle(gzip.wall), "wall/gzip")
	b.ReportMetric(middle(report.cpu)/middle(gzip.cpu), "cpu/gzip")
	b.ReportMetric(report.peakMiB, "peak-MiB")
}

var benchmarkDetails = []struct {
	name   string
	detail kinetotest.Detail
}{{"seq", kinetotest.WithSeq}, {"no-seq", kinetotest.WithoutSeq}, {"no-metadata", kinetotest.Annotations}}

// benchmarkJob gives each node its own clock, and loses a kernel in a thousand.
func benchmarkJob(b *testing.B, ranks, operations int, detail kinetotest.Detail) string {
	b.Helper()
	return kinetotest.Job{
		Ranks: ranks, Operations: operations, Detail: detail, Late: 5,
		Step: []kinetotest.Call{
			{Name: "_allgather_base", Elements: 1 << 16}, {Name: "allreduce", Elements: 1 << 20, Width: 8}, {Name: "allreduce", Elements: 1 << 22},
			{Name: "allreduce", Elements: 1 << 18}, {Name: "all_to_allv", Elements: 4096, Width: 8},
		},
		Clock: func(rank int, t int64) int64 { return t + int64(rank/8%7)*900_000 },
		Lost:  func(rank, op int) bool { return (rank*37+op)%1000 == 999 },
	}.Simulate().Dir(b)
}

func BenchmarkReportGrowth(b *testing.B) {
	const ranks, operations = 32, 1000
	program := hosttest.Path(b, "nccltune")
	for _, d := range benchmarkDetails {
		b.Run(d.name, func(b *testing.B) {
			dirs := []string{benchmarkJob(b, ranks, operations, d.detail), benchmarkJob(b, 10*ranks, operations, d.detail), benchmarkJob(b, ranks, 10*operations, d.detail)}
			var costs [3]cost
			for b.Loop() {
				for i, dir := range dirs {
					costs[i].run(b, program, everySheet(b, dir)...)
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(middle(costs[1].wall)/middle(costs[0].wall), "wall-at-10x-ranks")
			b.ReportMetric(middle(costs[2].wall)/middle(costs[0].wall), "wall-at-10x-collectives")
			b.ReportMetric(middle(costs[1].cpu)/middle(costs[0].cpu), "cpu-at-10x-ranks")
			b.ReportMetric(middle(costs[2].cpu)/middle(costs[0].cpu), "cpu-at-10x-collectives")
		})
	}
}

func BenchmarkReport1024Ranks(b *testing.B) {
	program := hosttest.Path(b, "nccltune")
	for _, d := range benchmarkDetails {
		b.Run(d.name, func(b *testing.B) {
			dir, html := benchmarkJob(b, 1024, 1000, d.detail), filepath.Join(b.TempDir(), "report.html")
			var workbook, csvs cost
			for b.Loop() {
				workbook.run(b, program, "report", dir, "--html", html)
				csvs.run(b, program, everySheet(b, dir)...)
			}
			page, err := os.Stat(html)
			require.NoError(b, err)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(middle(workbook.wall), "s-workbook+page")
			b.ReportMetric(middle(csvs.wall), "s-every-csv")
			b.ReportMetric(max(workbook.peakMiB, csvs.peakMiB), "peak-MiB")
			b.ReportMetric(float64(page.Size())/1024, "page-KiB")
		})
	}
}
