//go:build linux

package analyzer

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/ranks/torchtrace/tracetest"
	"github.com/nccltune/nccltune/internal/corpus"
	"github.com/nccltune/nccltune/internal/host/hosttest"
)

// writeManyLogs grows a real log to 2 MB by repeating its trace events, and
// gives each rank its own cache keys, output code and estimates, so that
// nothing is parsed once for all that a real job would have to parse for each.
func writeManyLogs(b *testing.B, dir, sample string, ranks int) (paths []string) {
	const size = 2_000_000
	context := regexp.MustCompile(`, "(rank": \d+|has_payload": "\w+")`)
	type record struct{ members, payload string }
	var records []record
	for line := range strings.Lines(gunzip(b, sample)) {
		line = strings.TrimSuffix(line, "\n")
		if _, envelope, ok := strings.Cut(line, "] {"); ok && line[0] == 'V' {
			records = append(records, record{members: context.ReplaceAllString(strings.TrimSuffix(envelope, "}"), "")})
		} else if line != "" {
			records[len(records)-1].payload += "\n" + line[1:]
		}
	}
	for rank := range ranks {
		own := strings.NewReplacer(`"key": "`, fmt.Sprintf(`"key": "%d`, rank), "import math", fmt.Sprintf("import math # %d", rank),
			`"estimated_runtime_ns": 0,`, fmt.Sprintf(`"estimated_runtime_ns": %d,`, rank))
		log := tracetest.New(rank)
		for i := 0; i < len(records) || log.Len() < size; i++ {
			if r := records[i%len(records)]; i < len(records) || strings.HasPrefix(r.members, `"chromium_event"`) {
				log.Record(r.members, own.Replace(strings.TrimPrefix(r.payload, "\n")))
			}
		}
		paths = append(paths, filepath.Join(dir, log.Name()))
		require.NoError(b, os.WriteFile(paths[rank], []byte(log.String()), 0o600))
	}
	return paths
}

// BenchmarkRanks holds the whole command, pages and traces included, against
// md5sum over the same 512 logs. The targets are 2x its time and 300 MiB.
func BenchmarkRanks(b *testing.B) {
	program := hosttest.Path(b, "nccltune")
	for name, sample := range map[string]string{
		"gpu-log": "multi_rank_runtime/dedicated_log_torch_trace_rank_0.log.gz",
		"cpu-log": "cpu_recompile/dedicated_log_torch_trace_rank_1_tq79gnf3.log.gz",
	} {
		b.Run(name, func(b *testing.B) {
			dir, out := b.TempDir(), filepath.Join(b.TempDir(), "report")
			logs := writeManyLogs(b, dir, corpus.Path(b, "ranks", sample), 512)
			var md5sum, ranks cost
			for b.Loop() {
				syscall.Sync() // or the last command's writing is charged to the next
				md5sum.run(b, "md5sum", logs...)
				ranks.run(b, program, "ranks", dir, "-o", out)
				require.NoError(b, os.RemoveAll(out))
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(middle(ranks.wall), "s")
			b.ReportMetric(middle(ranks.wall)/middle(md5sum.wall), "wall/md5sum")
			b.ReportMetric(middle(ranks.cpu)/middle(md5sum.cpu), "cpu/md5sum")
			b.ReportMetric(ranks.peakMiB, "peak-MiB")
		})
	}
}
