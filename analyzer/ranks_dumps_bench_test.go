//go:build linux

package analyzer

import (
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/rankset"
	"github.com/nccltune/nccltune/internal/host/hosttest"
)

// A pickler writes as PyTorch's does, which remembers strings and stack frames and nothing else.
type pickler struct {
	data []byte
	memo map[string]int
}

func (p *pickler) ops(codes string) *pickler {
	p.data = append(p.data, codes...)
	return p
}

// once writes a value, or a reference to the one that was written under that name.
func (p *pickler) once(name string, write func()) *pickler {
	index, known := p.memo[name]
	short, long := "h", "j"
	if !known {
		write()
		index = len(p.memo)
		p.memo[name] = index
		short, long = "q", "r"
	}
	if index < 256 {
		p.ops(short)
		p.data = append(p.data, byte(index))
	} else {
		p.data = binary.LittleEndian.AppendUint32(p.ops(long).data, uint32(index))
	}
	return p
}

func (p *pickler) text(s string) *pickler {
	return p.once(s, func() { p.data = append(binary.LittleEndian.AppendUint32(p.ops("X").data, uint32(len(s))), s...) })
}

func (p *pickler) int(n int) *pickler {
	switch {
	case n < 1<<8:
		p.ops("K")
		p.data = append(p.data, byte(n))
	case n < 1<<16:
		p.data = binary.LittleEndian.AppendUint16(p.ops("M").data, uint16(n))
	case n <= math.MaxInt32:
		p.data = binary.LittleEndian.AppendUint32(p.ops("J").data, uint32(n))
	default:
		p.data = binary.LittleEndian.AppendUint64(p.ops("\x8a\x08").data, uint64(n))
	}
	return p
}

// A dumpStyle is what the entries of a job's dumps hold.
type dumpStyle struct {
	name   string
	frames int
	sizes  int  // different ones, in turn
	timed  bool // as under TORCH_NCCL_ENABLE_TIMING
}

// pickledDump is that of a rank which takes turns in the default group and in its host's,
// with 10 call sites. Its last collective is unfinished, or for an idle rank not issued.
func pickledDump(style dumpStyle, rank, world, entries int, idle bool) []byte {
	p := &pickler{memo: map[string]int{}}
	host := rank / 8
	names := []string{fmt.Sprint(1 + host), "0"}
	descriptions := []string{"tp", "default_pg"}
	members := []rankset.Set{rankset.Through(8*host + 7)[8*host:], rankset.Through(world - 1)}
	p.ops("\x80\x02}(").text("version").text("2.10").text("pg_config").ops("}(")
	for g, name := range names {
		p.text(name).ops("}(").text("desc").text(descriptions[g]).text("ranks").text(strings.ReplaceAll(members[g].Key(), " ", ", ")).ops("u")
	}
	p.ops("u").text("entries").ops("](")
	for i := range entries {
		state, retired := "completed", "\x88"
		if i == entries-1 && idle {
			break
		} else if i == entries-1 {
			state, retired = "scheduled", "\x89"
		}
		p.ops("}(").text("frames").ops("](")
		for line := range style.frames {
			if line == style.frames/2 {
				line = 1000 + i%10
			}
			p.once(fmt.Sprint("frame ", line), func() {
				p.ops("}(").text("name").text("step").text("filename").text("/job/train.py").text("line").int(line).ops("u")
			})
		}
		g := i % 2
		p.ops("e").text("record_id").int(i).text("pg_id").int(1 - g).text("process_group").text(names[g]).text(descriptions[g]).ops("\x86")
		p.text("thread_name").text("python").text("thread_id").text("139851527792448")
		p.text("collective_seq_id").int(1 + i/2).text("p2p_seq_id").int(0).text("op_id").int(1 + i/2).text("profiling_name").text("nccl:all_reduce")
		created := int(someTime.Add(time.Duration(i)*time.Millisecond).UnixNano()) + rank
		p.text("time_created_ns").int(created)
		if style.timed {
			p.data = binary.BigEndian.AppendUint64(p.text("duration_ms").ops("G").data, math.Float64bits(float64(i)/7))
		}
		for _, side := range []string{"input", "output"} {
			p.text(side + "_sizes").ops("](](").int(1024 * (1 + i%style.sizes)).ops("ee").text(side + "_dtypes").ops("](").text("BFloat16").ops("e")
		}
		p.text("state").text(state)
		for _, key := range []string{"time_discovered_started_ns", "time_discovered_completed_ns"} {
			p.text(key)
			if style.timed {
				p.int(created + 1000)
			} else {
				p.ops("N")
			}
		}
		p.text("retired").ops(retired).text("timeout_ms").int(600_000).text("is_p2p").ops("\x89u")
	}
	return p.ops("eu.").data
}

// BenchmarkRanksDumps holds the command against md5sum over the same 1,024 pickles
// of 2,000 entries, 293 MB or more. The targets are 4x its time and 441 MiB.
func BenchmarkRanksDumps(b *testing.B) {
	for _, style := range []dumpStyle{
		{name: "short-stacks", frames: 11, sizes: 50},
		{name: "deep-stacks", frames: 40, sizes: 50, timed: true},
		{name: "no-size-repeats", frames: 40, sizes: 2000, timed: true},
	} {
		b.Run(style.name, func(b *testing.B) { benchmarkDumps(b, style) })
	}
}

func benchmarkDumps(b *testing.B, style dumpStyle) {
	b.Helper()
	const world, idle = 1024, 700
	program, dir := hosttest.Path(b, "nccltune"), b.TempDir()
	var paths []string
	size := 0
	for rank := range world {
		dump := pickledDump(style, rank, world, 2000, rank == idle)
		size += len(dump)
		paths = append(paths, filepath.Join(dir, fmt.Sprint("rank_", rank)))
		require.NoError(b, os.WriteFile(paths[rank], dump, 0o600))
	}
	var md5sum, ranks cost
	for b.Loop() {
		md5sum.run(b, "md5sum", paths...)
		ranks.run(b, program, "ranks", dir)
	}
	verdict, err := exec.Command(program, "ranks", dir).Output()
	require.NoError(b, err)
	require.Contains(b, string(verdict), fmt.Sprintf("Missing rank: rank %d\n", idle))
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(size)/1e6, "MB")
	b.ReportMetric(middle(ranks.wall), "s")
	b.ReportMetric(middle(ranks.wall)/middle(md5sum.wall), "wall/md5sum")
	b.ReportMetric(middle(ranks.cpu)/middle(md5sum.cpu), "cpu/md5sum")
	b.ReportMetric(ranks.peakMiB, "peak-MiB")
}
