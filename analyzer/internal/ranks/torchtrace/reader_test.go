package torchtrace

import (
	"encoding/json"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"time"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/ranks/torchtrace/tracetest"
)

func sample() *tracetest.Log {
	l := tracetest.New(3).Event("{\n\"name\": \"a\",\n\n\"args\": {\"pid\": 5},\n\"pid\": 0\n}").Start("step")
	l.Code("forward").Estimate(1500, 8).Artifact("fx_graph_cache_miss", `{"key": "k", "components": ["[h] gm: a\nb", "[i] x: 1"]}`)
	l.Finish(`"entire_frame_compile_time_s": 1.5, "fail_type": null`)
	return l.Compile("sync", "all_reduce_").Order("0/0", "", "1/0")
}

func read(t *testing.T, text string) (*Log, string) {
	t.Helper()
	var events strings.Builder
	log, err := new(Reader).Read("log", 3, strings.NewReader(text), &events)
	require.NoError(t, err)
	return log, "[" + strings.TrimPrefix(events.String(), ",") + "]"
}

func TestRead(t *testing.T) {
	log, events := read(t, sample().String())
	assert.JSONEq(t, `[{"name": "a", "args": {"pid": 5}, "pid": 3}]`, events)
	assert.Empty(t, log.Problems)
	assert.Equal(t, []string{"0/0", "", "1/0"}, log.Order)
	require.Len(t, log.Compiles, 2)
	step, sync := log.Compiles[0], log.Compiles[1]
	assert.Equal(t, Function{"step", "/host3/model.py", 10}, step.Function)
	assert.InDelta(t, 1.5, step.Seconds, 0)
	assert.Equal(t, []Op{{"mm", 1500, []string{"float16[8, 16] stride [16, 1]"}}}, step.Graphs[0].Ops)
	assert.Equal(t, []string{"[h] gm: a\nb", "[i] x: 1"}, step.Caches[0].Components())
	assert.Equal(t, []Call{{"all_reduce_", "sum"}, {"wait_tensor", ""}}, sync.Graphs[0].Calls)
	assert.Equal(t, "-_1_0_0", sync.Graphs[0].ID.Graph())
}

func prefixLines(text string, prefix func(n int) string) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		out.WriteString(prefix(out.Len()) + line)
	}
	return out.String()
}

func TestHoweverItWasSaved(t *testing.T) {
	text := sample().String()
	want, wantEvents := read(t, text)
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(text)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, saved := range map[string]string{
		"CRLF":            strings.ReplaceAll(text, "\n", "\r\n"),
		"empty lines":     strings.ReplaceAll(text, "\n", "\n\n"),
		"no last newline": strings.TrimSuffix(text, "\n"),
		"BOM":             "\ufeff" + text,
		"UTF-16":          string(wide),
		"prefixed header": strings.ReplaceAll(text, "V0822", "[rank3]:V0822"),
		"torchrun":        prefixLines(text, func(int) string { return "[default3]:" }),
		"srun":            prefixLines(text, func(int) string { return " 3: " }),
		"a tab":           prefixLines(text, func(int) string { return "node1\t" }),
		"times":           prefixLines(text, func(n int) string { return time.Unix(0, int64(n)).UTC().Format(time.RFC3339Nano) + " " }),
	} {
		got, events := read(t, saved)
		assert.Equal(t, want, got, name)
		assert.Equal(t, wantEvents, events, name)
	}
}

func TestDamageIsNotedAndSurvived(t *testing.T) {
	text := sample().String()
	for _, tc := range []struct{ old, new, want string }{
		{`"a",`, `"b",`, "log:1: a payload does not match its checksum"},
		{`"1/0"}]}`, `"2/0"}]}`, "does not match its checksum"},
		{"\t\"name\"", "other output\n\t\"name\"", "log:3: skipped a line"},
		{`{"chromium_event": {}`, `{"chromium_event": {`, "log:1: skipped a record with a damaged header"},
		{"V0822 14:00:51.546000 4242 torch/_logging/structured.py:27] {\"artifact\": {\"name\": \"inductor_runtime", "garbage", "skipped a line"},
		{`"graph_execution", "encoding": "json"}, "rank": 3`, `"graph_execution"}, "rank": 4`, "skipped a record of another rank"},
	} {
		log, _ := read(t, strings.Replace(text, tc.old, tc.new, 1))
		require.Len(t, log.Problems, 1, tc.want)
		assert.ErrorContains(t, log.Problems[0], tc.want)
		assert.Len(t, log.Compiles[1].Graphs[0].Schedule, 2)
		assert.False(t, log.Cut)
	}
}

func TestCutAnywhere(t *testing.T) {
	text := sample().String()
	for n := 1; n < len(text)-1; n++ {
		log, events := read(t, text[:n])
		between := text[n-1] == '\n' && text[n] == 'V' || strings.HasPrefix(text[n:], "\nV")
		require.Equal(t, !between, log.Cut, "cut after %q", text[max(0, n-40):n])
		require.True(t, json.Valid([]byte(events)))
	}
	log, err := new(Reader).Read("log", 3, io.MultiReader(strings.NewReader(text), iotest.ErrReader(io.ErrUnexpectedEOF)), nil)
	require.NoError(t, err)
	assert.True(t, log.Cut)
	assert.Len(t, log.Compiles, 2)
}

func TestOddPayloads(t *testing.T) {
	l := tracetest.New(3).Event(`{}`).Event(`{"x": NaN}`).Event("{\"x\": \"\xff\"}").Event(`[1]`).Event(`text`)
	l.Start("f").Artifact("recompile_reasons", "0/0: size mismatch").Artifact("inductor_collective_schedule", `[null]`).Finish("")
	log, events := read(t, l.String())
	assert.JSONEq(t, `[{"pid": 3}, {"x": null, "pid": 3}, {"x": "\ufffd", "pid": 3}]`, events)
	assert.ErrorContains(t, log.Problems[0], "not a JSON object (and 1 more)")
	assert.Equal(t, []string{unnamed}, log.Compiles[0].Graphs[0].Schedule)
	assert.Equal(t, []string{"0/0: size mismatch"}, log.Compiles[0].RecompileReasons)
}

func TestComponentsSurviveBeingShared(t *testing.T) {
	var want []string
	for n := range 100 {
		want = append(want, strings.Repeat("x", n+1))
	}
	list, err := json.Marshal(append(append([]string{strings.Repeat("y", 2*longestKept)}, want...), strings.Repeat("z", 2*longestKept)))
	require.NoError(t, err)
	log, _ := read(t, tracetest.New(3).Start("f").Artifact("fx_graph_cache_hit", `{"key": "k", "components": `+string(list)+"}").String())
	got := log.Compiles[0].Caches[0].Components()
	require.Len(t, got, 102)
	assert.Equal(t, want, got[1:101])
}

func TestCallsInCode(t *testing.T) {
	code := parseCode([]byte(`# AOT ID: ['3_backward']
# torch.ops._c10d_functional.broadcast.default(x)
pattern = glob('/data/*')
if a < b: x = torch.ops._c10d_functional.reduce_scatter_tensor.default(reinterpret_tensor(b, (s0 // 2, ), (1, ), 0), 'avg', 2, '0') if b > a else 0
assert_alignment(x, 16, 'torch.ops._c10d_functional.all_reduce.default')
n = s0 // 2; torch . ops . c10d_functional . wait_tensor . default (x)  # torch.ops._c10d_functional.reduce.default(
/* torch.ops._c10d_functional.all_to_all_single.default(
torch.ops._c10d_functional.all_to_all_single.default( */
f(); // torch.ops._c10d_functional.all_to_all_single.default(
AOTI_TORCH_ERROR_CODE_CHECK(aoti_torch_cpu__c10d_functional_all_reduce_(buf0, "sum", "0", &handle));`))
	assert.Equal(t, outputCode{"backward", []Call{{"reduce_scatter_tensor", "avg"}, {"wait_tensor", ""}, {"all_reduce_", "sum"}}}, code)
}

func TestIDs(t *testing.T) {
	for id, want := range map[ID]string{
		{-1, 1, 0, 1}: "[1/0_1] -_1_0_1 1/0", {-1, 0, 1, -1}: "[0/1] -_0_1_- 0/1", {2, 0, 1, 0}: "[!2/0/1] 2_0_1_0 !2/0/1", {2, -1, -1, 0}: "[!2/-/-] 2_-_-_0 !2",
	} {
		assert.Equal(t, want, id.Label()+" "+id.Graph()+" "+id.String())
	}
}

func TestNames(t *testing.T) {
	for name, want := range map[string]int{"rank_12_fyc_sxc_.log": 12, "rank_0.log.gz": 0, "rank_3 (1).log": 3, "a1b2.log": -1} {
		rank, ok := ParseName("dedicated_log_torch_trace_" + name)
		assert.True(t, ok, name)
		assert.Equal(t, want, rank, name)
	}
	for _, name := range []string{"another.log", "dedicated_log_torch_trace_rank_0.log.bak", "dedicated_log_torch_trace_rank_99999999999.log"} {
		_, ok := ParseName(name)
		assert.False(t, ok, name)
	}
}

func TestStartTimeAcrossNewYear(t *testing.T) {
	at := func(stamp string) time.Time {
		l := tracetest.New(0)
		l.Stamp = stamp
		return StartTime(strings.NewReader(l.Compile("f").String()), time.Date(2026, 1, 5, 0, 0, 0, 0, time.UTC))
	}
	assert.Equal(t, 2*time.Minute, at("0101 00:01:00").Sub(at("1231 23:59:00")))
}

type repeated string

func (r repeated) Read(p []byte) (n int, _ error) {
	for n+len(r) <= len(p) {
		n += copy(p[n:], r)
	}
	return n + copy(p[n:], r), nil
}

func TestLimits(t *testing.T) {
	deep := strings.Repeat("[", 2000)
	header, _, _ := strings.Cut(sample().String(), "\n")
	for want, in := range map[string]io.Reader{
		"log:2: the line is longer than the limit": io.MultiReader(strings.NewReader(header+"\n"), repeated(strings.Repeat("x", 4096))),
		"log:1: the payload is larger than the limit": io.MultiReader(strings.NewReader(header+"\n\t"),
			repeated(strings.Repeat("x", 4094)+"\n\t")),
		"log:1: values are nested deeper": strings.NewReader(tracetest.New(0).Record(`"x": `+deep, "").String()),
		"log:2: values are nested deeper": strings.NewReader(tracetest.New(0).Record(`"x": 1`, "").Event(deep).String()),
	} {
		_, err := (&Reader{limit: 1 << 20}).Read("log", 0, in, nil)
		assert.ErrorContains(t, err, want)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(sample().String())
	f.Add(prefixLines(sample().String(), func(int) string { return "0: " }))
	f.Fuzz(func(t *testing.T, text string) {
		var events strings.Builder
		StartTime(strings.NewReader(text), time.Unix(0, 0))
		log, err := new(Reader).Read("log", 3, strings.NewReader(text), &events)
		if err != nil {
			return
		}
		var list []map[string]json.RawMessage
		require.NoError(t, json.Unmarshal([]byte("["+strings.TrimPrefix(events.String(), ",")+"]"), &list))
		require.Len(t, list, log.Events)
		for _, event := range list {
			require.Equal(t, "3", string(event["pid"]))
		}
		for _, c := range log.Compiles {
			for _, result := range c.Caches {
				result.Components()
			}
		}
	})
}
