package kineto

import (
	"bytes"
	"fmt"
	"io"
	"regexp"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/klauspost/compress/gzip"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/input"
)

func event(cat, name string, tid int, ts, dur, args string) string {
	return fmt.Sprintf(`{"ph": "X", "cat": %q, "name": %q, "pid": 1, "tid": %d, "ts": %s, "dur": %s, "args": {%s}}`, cat, name, tid, ts, dur, args)
}

func document(events ...string) string {
	return `{"traceEvents": [` + strings.Join(events, ",\n") + `], "distributedInfo": {"rank": 3, "world_size": 4,
		"pg_config": [{"pg_name": "0", "pg_desc": "default_pg", "ranks": [0,1,2,3]}, {"pg_name": "1", "ranks": "[1, 3]"}]},
		"baseTimeNanoseconds": 1767189312000000000, "host_name": "n1", "deviceProperties": [{"name": "H100"}, {"name": "H100"}]}`
}

func read(t *testing.T, text string, patterns ...*regexp.Regexp) *Trace {
	t.Helper()
	trace, err := NewReader(patterns...).Read("t.json", strings.NewReader(text))
	require.NoError(t, err)
	return trace
}

// sample has a kernel for each way to learn what it does.
var sample = document(
	event("user_annotation", "ProfilerStep#7", 1, "0", "450", ""),
	event("kernel", "ncclDevKernel_Generic", 9, "110.001", "20.5", `"correlation": 1, "stream": 9, "grid": [16, 1, 1], "block": [640, 1, 1],
		"Collective name": "allreduce", "In msg nelems": 10, "Out msg nelems": "10", "dtype": "Half", "Group size": 2, "Process Group Name": 1, "Seq": 5`),
	event("cuda_driver", "cuLaunchKernelEx", 1, "101", "1", `"correlation": 1`),
	event("gpu_user_annotation", "nccl:all_reduce", 9, "110", "21", ""),

	event("cpu_op", "record_param_comms", 1, "200", "9", `"Collective name": "send", "In msg nelems": 6, "dtype": "Int", "Rank": 0, "Process Group Name": "1"`),
	event("cpu_op", "record_param_comms", 1, "200.5", "2", `"Collective name": "wait"`),
	event("cuda_runtime", "hipExtLaunchKernel", 1, "201", "1", `"correlation": 2`),
	event("kernel", "rcclGenericKernel", 9, "210", "5", `"correlation": 2`),

	event("cpu_op", "c10d::_allgather_base_", 2, "299", "12", `"Input Dims": [[8, 3], [2, 3], []], "Input type": ["c10::BFloat16", "c10::BFloat16", "Scalar"]`),
	event("user_annotation", "nccl:_all_gather_base", 2, "300", "9", `"Input Dims": [[2, 3]], "Input type": ["c10::BFloat16"]`),
	event("user_annotation", "nccl:broadcast", 1, "300.5", "9", ""),
	event("cuda_runtime", "cudaLaunchKernel", 2, "301", "1", `"correlation": 3`),
	event("kernel", "ncclKernel_SendRecv_RING_SIMPLE_Sum_int8_t", 9, "500", "5", `"correlation": 3, "External id": 3`),

	event("cpu_op", "record_param_comms", 1, "400", "9", `"External id": 77, "Collective name": "broadcast", "In msg nelems": 1, "dtype": "Long"`),
	event("kernel", "ncclDevKernel_Generic", 9, "600", "5", `"correlation": 4, "External id": 77`),
	event("kernel", "ncclDevKernel_ReduceScatter_Sum_f32_RING_LL", 9, "700", "5", `"correlation": 77, "External id": 77`),
	event("kernel", "ncclDevKernel_SendRecv", 9, "800", "5", ""),
)

func TestKernelsAreDescribedByEveryRoute(t *testing.T) {
	trace := read(t, sample)
	var got []string
	for _, k := range trace.Kernels {
		got = append(got, fmt.Sprintf("%s|%s|%s|%d|%d|%s|step %d", k.Origin, k.Collective, k.DType, k.In, k.Out, k.Group, k.Step))
	}
	assert.Equal(t, []string{
		"kernel|allreduce|Half|10|10|1|step 0",
		"cpu event|send|Int|6|-1|1|step 0",
		"annotation|_allgather_base|BFloat16|6|24||step 0",
		"cpu event|broadcast|Long|1|-1||step -1",
		"kernel name|reducescatter||-1|-1||step -1",
		"|||-1|-1||step -1",
	}, got)
	first := trace.Kernels[0]
	assert.Equal(t, []int64{110001, 20500, 5, 9, 16, 640}, []int64{first.Start, first.Duration, first.Seq, first.Stream, int64(first.Channels), int64(first.Threads)})
	assert.EqualValues(t, 0, trace.Kernels[1].PeerIndex)
	assert.Equal(t, Header{
		Source: "t.json", Rank: 3, WorldSize: 4, Host: "n1", GPU: "H100", Devices: 2, Base: 1767189312000000000, AllKernels: 6,
		Groups: []Group{{"0", "default_pg", "[0, 1, 2, 3]"}, {"1", "", "[1, 3]"}}, Steps: []Step{{7, 0, 450_000}},
	}, trace.Header)
}

func TestOldAndForeignForms(t *testing.T) {
	trace := read(t, `[
		{"args": {"correlation": 1, "stream": "0x10"}, "cat": "Kernel", "dur": "2", "name": "NCCLAllReduce", "ph": "X", "pid": "0", "tid": "stream 7", "ts": 1712195495520854.813},
		{"cat": "Runtime", "name": "cudaLaunchKernel", "ph": "X", "pid": 5, "tid": "1400", "ts": 1712195495520000, "dur": 1, "args": {"correlation": 1}},
		{"cat": "Operator", "name": "nccl:recv 2<-1", "ph": "X", "pid": 5, "tid": "5", "ts": 1712195495519999, "dur": 9, "args": {"Input dims": [[4]], "Input type": ["long int"]}},
		{"cat": "kernel", "name": "ncclKernel", "ph": "X", "tid": "stream 7", "ts": 1.7e15, "dur": 1},
		{"cat": "kernel", "name": "ncclKernel", "ph": "X", "ts": 5},
		{"cat": "kernel", "name": "ncclKernel", "ph": "f", "ts": 5, "dur": 1}]`)
	require.Len(t, trace.Kernels, 2)
	k := trace.Kernels[0]
	assert.Equal(t, "1712195495520854813 16 recv 1 32", fmt.Sprint(k.Start, k.Stream, " "+k.Collective+" ", k.PeerIndex, k.Bytes(k.In)))
	assert.EqualValues(t, 7, trace.Kernels[1].Stream)
	assert.Equal(t, Unknown, trace.Rank)
	assert.EqualError(t, trace.Problems[0], "t.json: left out 1 communication kernel whose ts or dur is missing or impossible")
}

func TestOtherLibrariesKernels(t *testing.T) {
	text := document(
		event("kernel", "void vllm::cross_device_reduce_1stage<half, 8>(int)", 7, "1", "1", ""),
		event("kernel", "void deep_ep::internode_ll::combine<7168>(void*)", 7, "2", "1", ""),
		event("kernel", "void deep_ep::layout::get_dispatch_layout<256>(int)", 7, "3", "1", ""),
		event("kernel", "my_exchange", 7, "4", "1", ""))
	trace := read(t, text)
	require.Len(t, trace.Kernels, 2)
	assert.Equal(t, "allreduce", trace.Kernels[0].Collective)
	assert.Equal(t, "deep_ep_combine", trace.Kernels[1].Collective)
	assert.Len(t, read(t, text, regexp.MustCompile("^my_")).Kernels, 3)
}

func TestOverlapCountsEachInstantOnce(t *testing.T) {
	otherGPU := strings.Replace(event("kernel", "gemm", 7, "0", "100", ""), `"pid": 1`, `"pid": 2`, 1)
	trace := read(t, document(
		event("kernel", "nccl", 2, "15", "15", ""), event("kernel", "nccl", 1, "10", "10", ""), event("kernel", "nccl", 3, "16", "2", ""),
		event("kernel", "gemm", 7, "5", "7", ""), event("kernel", "gemm", 8, "11", "2", ""), event("kernel", "gemm", 7, "19", "3", ""),
		event("gpu_memcpy", "Memcpy", 7, "25", "5", ""), otherGPU))
	var got [][2]int64
	for _, k := range trace.Kernels {
		got = append(got, [2]int64{k.Busy, k.Hidden})
	}
	assert.Equal(t, [][2]int64{{10_000, 2000}, {10_000, 4000}, {0, 0}}, got)
}

func TestSavedOnWindows(t *testing.T) {
	crlf := "\ufeff" + strings.ReplaceAll(sample, "\n", "\r\n")
	var wide []byte
	for _, unit := range utf16.Encode([]rune(crlf)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	assert.Equal(t, read(t, sample), read(t, crlf))
	assert.Equal(t, read(t, sample), read(t, string(wide)))
}

func TestWhatIsNoTrace(t *testing.T) {
	for _, text := range []string{"", "rank,ts\n", `{"nodes": []}`, `[1, {"a": 2}]`, `{"a": `} {
		_, err := NewReader().Read("t", strings.NewReader(text))
		assert.ErrorIs(t, err, ErrNotTrace, text)
	}
	early := read(t, `{"distributedInfo": {"rank": 2}, "traceEv`)
	assert.Equal(t, 2, early.Rank)
	assert.Contains(t, early.Problems[0].Cause, "truncated at offset 41")
}

func TestDamagedGzip(t *testing.T) {
	var packed bytes.Buffer
	z := gzip.NewWriter(&packed)
	_, _ = io.WriteString(z, sample)
	require.NoError(t, z.Close())
	readPacked := func(b []byte) *Trace {
		in, err := input.Decompress(bytes.NewReader(b))
		require.NoError(t, err)
		trace, err := NewReader().Read("t.gz", in)
		require.NoError(t, err)
		return trace
	}
	cut := readPacked(packed.Bytes()[:packed.Len()*3/4])
	assert.NotEmpty(t, cut.Kernels)
	assert.Contains(t, fmt.Sprint(cut.Problems), "truncated at offset")
	packed.Bytes()[packed.Len()-6] ^= 1
	assert.Contains(t, fmt.Sprint(readPacked(packed.Bytes()).Problems), "invalid checksum")
}

func TestElementSizes(t *testing.T) {
	for dtype, want := range map[string]int64{"Char": 3, "Float8_e5m2fnuz": 3, "UInt16": 6, "ComplexDouble": 48, "Float6": Unknown, "": Unknown} {
		assert.Equal(t, want, (&Call{DType: dtype}).Bytes(3), dtype)
	}
}

func FuzzParseList(f *testing.F) {
	for _, seed := range []string{"[]", "[1,2]", "[0, 1, ..., 31]", "[0, ...]", "[-1]", "[..., ...]"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		l, ok := ParseList(text)
		if !ok || l.Cut {
			return
		}
		var entries []int
		for _, v := range l.All(len(l.Head)) {
			entries = append(entries, int(v))
		}
		again, ok := ParseList(FormatList(entries, len(entries)))
		require.True(t, ok)
		require.Equal(t, l, again)
	})
}
