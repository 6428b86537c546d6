package analyzer

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/host/hosttest"
	"github.com/nccltune/nccltune/internal/nccl"
)

// writeLargeSweep writes 4,000 made-up rows for each of some shapes: 10 settings, 40 sizes, 5 runs and 2 placements.
func writeLargeSweep(b *testing.B, shapes int) string {
	path := filepath.Join(b.TempDir(), "performance.csv")
	file, err := os.Create(path)
	require.NoError(b, err)
	w := bufio.NewWriter(file)
	fmt.Fprintln(w, "collective,size_bytes,algorithm,protocol,channels,nodes,ranks,latency_us,run,placement")
	random := rand.New(rand.NewPCG(1, 2))
	pairs := slices.Concat(nccl.AllReduce.Pairs()[:9], []nccl.Pair{nccl.DefaultPair})
	for nodes := 1; nodes <= shapes; nodes++ {
		for _, pair := range pairs {
			latency := 10 + 20*random.Float64()
			bandwidth := 50e3 + 100e3*random.Float64()
			for row := range 400 {
				bytes := (2 + row/2%2) << (8 + row/4%20)
				micros := (latency + float64(bytes)/bandwidth) * (1 + 0.02*random.NormFloat64())
				fmt.Fprintf(w, "allreduce,%d,%s,%s,-1,%d,%d,%.2f,run%d,%s\n", bytes, pair.Algorithm, pair.Protocol,
					nodes, 8*nodes, micros, row/80, []string{"in-place", "out-of-place"}[row%2])
			}
		}
	}
	require.NoError(b, w.Flush())
	require.NoError(b, file.Close())
	return path
}

// BenchmarkOptimizeLargeTable optimizes 400,000 rows. With OTHER naming another build of
// nccltune, it runs the two in turn, and reports the least CPU time of each.
func BenchmarkOptimizeLargeTable(b *testing.B) {
	path := writeLargeSweep(b, 100)
	programs := []string{hosttest.Path(b, "nccltune")}
	if other := os.Getenv("OTHER"); other != "" {
		programs = append(programs, other)
	}
	seconds := make([][]float64, len(programs))
	for b.Loop() {
		for i, program := range programs {
			cmd := exec.Command(program, "optimize", "--dry-run", path)
			require.NoError(b, cmd.Run())
			seconds[i] = append(seconds[i], (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds())
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(slices.Min(seconds[0]), "cpu-s")
	if len(programs) > 1 {
		b.ReportMetric(slices.Min(seconds[0])/slices.Min(seconds[1]), "of-other")
	}
}
