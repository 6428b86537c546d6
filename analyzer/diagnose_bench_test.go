package analyzer

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/corpus"
	"github.com/nccltune/nccltune/internal/host/hosttest"
)

// widenLog makes the log of a job of 1,024 ranks from that of a smaller one, as copies on other hosts.
// It holds one at a time, since a child's peak memory starts at its parent's.
func widenLog(b *testing.B, sample, hostPrefix string, ranks int, write func(log string)) {
	const allRanks = 1024
	text, err := os.ReadFile(corpus.Path(b, "health", "init", sample))
	require.NoError(b, err)
	member := regexp.MustCompile(`rank (\d+) (n[rR]anks) \d+`)
	for first := 0; first < allRanks; first += ranks {
		moved := strings.ReplaceAll(string(text), hostPrefix, fmt.Sprintf("rack%d-%s", first, hostPrefix))
		write(member.ReplaceAllStringFunc(moved, func(place string) string {
			m := member.FindStringSubmatch(place)
			rank, _ := strconv.Atoi(m[1])
			return fmt.Sprintf("rank %d %s %d", first+rank, m[2], allRanks)
		}))
	}
}

// byProcess is the files that NCCL_DEBUG_FILE would have made of a log.
func byProcess(log string) map[string]string {
	process := regexp.MustCompile(`^[\w-]+:\d+:`)
	files := map[string]string{}
	for line := range strings.Lines(log) {
		if name := process.FindString(line); name != "" {
			files[name] += line
		}
	}
	return files
}

func inOneFile(log string) map[string]string { return map[string]string{"job.log": log} }

func appendTo(b *testing.B, path, text string) {
	file, err := os.OpenFile(path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	require.NoError(b, err)
	_, err = file.WriteString(text)
	require.NoError(b, errors.Join(err, file.Close()))
}

// BenchmarkDiagnoseLogs reads the logs of 1,024 ranks, in turn with md5sum.
func BenchmarkDiagnoseLogs(b *testing.B) {
	program := hosttest.Path(b, "nccltune")
	for _, c := range []struct {
		name, sample, hostPrefix string
		ranks                    int
		files                    func(log string) map[string]string
	}{
		{"training", "ib_healthy_2x8.log", "worker-", 16, inOneFile},
		{"every-subsystem", "nvlink_normal_a100x2.log", "mew", 2, inOneFile},
		{"a-file-a-rank", "ib_healthy_2x8.log", "worker-", 16, byProcess},
	} {
		b.Run(c.name, func(b *testing.B) {
			dir := b.TempDir()
			size := 0
			widenLog(b, c.sample, c.hostPrefix, c.ranks, func(log string) {
				for name, text := range c.files(log) {
					appendTo(b, filepath.Join(dir, name), text)
					size += len(text)
				}
			})
			paths, err := filepath.Glob(filepath.Join(dir, "*"))
			require.NoError(b, err)
			var md5sum, diagnose cost
			for b.Loop() {
				md5sum.run(b, "md5sum", paths...)
				diagnose.run(b, program, "diagnose", dir, "--fail-on-findings")
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(size)/1e6, "MB")
			b.ReportMetric(middle(diagnose.cpu), "cpu-s")
			b.ReportMetric(middle(diagnose.wall)/middle(md5sum.wall), "wall/md5sum")
			b.ReportMetric(middle(diagnose.cpu)/middle(md5sum.cpu), "cpu/md5sum")
			b.ReportMetric(diagnose.peakMiB, "peak-MiB")
		})
	}
}
