package analyzer

import (
	"bufio"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/format/calllog"
	"github.com/nccltune/nccltune/internal/host/hosttest"
)

// BenchmarkWorkloadAgainstAwk reads 10 million rows, in turn with each awk
// summing their bytes column. It reports the least CPU time of each.
func BenchmarkWorkloadAgainstAwk(b *testing.B) {
	const rows = 10_000_000
	few := func(r *rand.Rand) int { return 1024 << r.IntN(20) }
	distinct := func(r *rand.Rand) int { return 1 + r.IntN(1<<30) }
	call := func(rank, i, size int) string {
		return fmt.Sprintf("1766640000.%06d,1,gpu-node-01,%d,c51b18968bc16a20,0x5585320ccf10abc%d,%[3]d,1,8,%s,%d,1,0,"+
			"tree/ll tree/ll128 tree/simple ring/ll ring/ll128 ring/simple nvls/simple,ring,ll,%s,%d.25,0\n",
			i/10, rank, i%2, []string{"allreduce", "allgather", "reducescatter"}[i%3], size, []string{"0,default,default,0", "3,ring,simple,8"}[min(size>>24, 1)], 20+size>>18)
	}
	timing := func(rank, i, size int) string {
		return fmt.Sprintf("1766640000.%06d,1,gpu-node-01,%d,0x5585320ccf10abc0,%[2]d,1,8,allreduce,%d,bfloat16,ring,simple,16,%d,%d.125,0\n", i/10, rank, size, i, 20+size>>18+(i+rank)%7)
	}
	launchTiming := func(rank, i, size int) string {
		return fmt.Sprintf("%s,%d.500,%d,,0\n", strings.TrimSuffix(timing(rank, i, size), ",0\n"), 50*i, i)
	}
	communication := func(_, _, size int) string { return fmt.Sprintf("NCCL_LL,32,512,%d\n", size) }
	for _, c := range []struct {
		name, header  string
		files, column int
		size          func(*rand.Rand) int
		row           func(rank, i, size int) string
	}{
		{"calls", calllog.CallsHeader, 8, 11, few, call},
		{"calls-distinct-sizes", calllog.CallsHeader, 1, 11, distinct, call},
		{"timings", calllog.LaunchTimingsHeader, 8, 10, few, launchTiming},
		{"timings-of-0.1.0", calllog.TimingsHeader, 8, 10, few, timing},
		{"timings-of-one-rank", calllog.LaunchTimingsHeader, 1, 10, distinct, launchTiming},
		{"communication", calllog.CommunicationHeader, 1, 4, few, communication},
		{"communication-distinct-sizes", calllog.CommunicationHeader, 1, 4, distinct, communication},
	} {
		b.Run(c.name, func(b *testing.B) {
			dir, paths := b.TempDir(), []string{}
			for rank := range c.files {
				f, err := os.Create(filepath.Join(dir, fmt.Sprint(rank, ".csv")))
				require.NoError(b, err)
				w, r := bufio.NewWriter(f), rand.New(rand.NewPCG(1, 2))
				fmt.Fprintln(w, c.header)
				for i := range rows / c.files {
					fmt.Fprint(w, c.row(rank, i, c.size(r)))
				}
				require.NoError(b, w.Flush())
				require.NoError(b, f.Close())
				paths = append(paths, f.Name())
			}
			sum := append([]string{"-F,", fmt.Sprintf("{ s += $%d } END { print s }", c.column)}, paths...)
			raceAwk(b, []string{hosttest.Path(b, "nccltune"), "workload", dir}, sum)
		})
	}
}

func raceAwk(b *testing.B, ours, awkArgs []string) {
	commands := map[string][]string{"workload": ours}
	for _, awk := range []string{"gawk", "mawk"} {
		if _, err := exec.LookPath(awk); err == nil {
			commands[awk] = append([]string{awk}, awkArgs...)
		}
	}
	least, peak := map[string]float64{}, 0.0
	for b.Loop() {
		for name, argv := range commands {
			cmd := exec.Command(argv[0], argv[1:]...)
			cmd.Env = append(os.Environ(), "LC_ALL=C") // awk at its best
			require.NoError(b, cmd.Run())
			if seconds := (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds(); least[name] == 0 || seconds < least[name] {
				least[name] = seconds
			}
			if name == "workload" {
				peak = math.Max(peak, float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)/1024)
			}
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(peak, "peak-MiB")
	b.ReportMetric(least["workload"], "cpu-s")
	for name, seconds := range least {
		if name != "workload" {
			b.ReportMetric(seconds/least["workload"], "x-"+name)
		}
	}
}
