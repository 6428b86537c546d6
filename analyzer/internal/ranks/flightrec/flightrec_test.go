package flightrec

import (
	"encoding/binary"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/input"
	"github.com/nccltune/nccltune/internal/corpus"
)

func read(data string) (*Dump, error) { return new(Reader).Read(strings.NewReader(data)) }

func str(s string) string {
	return "X" + string(binary.LittleEndian.AppendUint32(nil, uint32(len(s)))) + s
}

var (
	samplePickle = "\x80\x02}(" + str("version") + str("2.10") +
		str("pg_config") + "}" + str("7") + "q\x01}(" + str("desc") + str("undefined") + str("ranks") + str("[4, 2]") + "us" +
		str("pg_status") + "}" + str("1") + "}(" + str("last_enqueued_collective") + "M\x01\x02" + str("last_completed_collective") + "J\xff\xff\xff\xffus" +
		str("entries") + "](}(" + str("pg_id") + "K\x01" + str("process_group") + "h\x01" + str("pipeline") + "\x86" +
		str("profiling_name") + "\x8c\x0enccl:recv 0<-1\x94" + str("p2p_seq_id") + "\x8a\x02\x01\x02" + str("duration_ms") + "G12345678" +
		str("input_sizes") + "](K\x03K\x04ta" + str("input_dtypes") + str("Half") + "\x85" + str("timeout_ms") + "M\xe8\x03" +
		str("time_created_ns") + "\x8a\x08\x01\x00\x00\x00\x00\x00\x00\x10" + str("state") + str("started") + str("retired") + "\x88" + str("thread_name") + "N" +
		"ueu."
	sampleJSON = `{"version": "2.10", "pg_config": {"7": {"desc": "undefined", "ranks": "[4, 2]"}},
		"pg_status": {"1": {"last_enqueued_collective": "513", "last_completed_collective": "-1"}},
		"entries": [{"pg_id": 1, "process_group": ["7", "pipeline"], "profiling_name": "nccl:recv 0<-1", "p2p_seq_id": 513, "duration_ms": 0.5,
		"input_sizes": [[3, 4]], "input_dtypes": ["Half"], "timeout_ms": 1000, "time_created_ns": 1152921504606846977, "state": "started", "retired": true}]}`
)

func TestBothForms(t *testing.T) {
	for _, data := range []string{samplePickle, sampleJSON, "\ufeff" + sampleJSON} {
		d, err := read(data)
		require.NoError(t, err)
		assert.Equal(t, &Dump{
			Version: "2.10", Pickle: data == samplePickle,
			Groups: map[string]Group{"7": {Name: "7", Ranks: []int{4, 2}}}, Status: map[int64]Status{1: {513, -1}},
			Entries: []Entry{{
				Call: &Call{
					GroupID: 1, Group: "7", Description: "pipeline", Name: "nccl:recv 0<-1", Backend: "nccl", Op: "recv", P2P: true, Peer: 1,
					Inputs: []Tensor{{[]int64{3, 4}, "Half"}}, Timeout: time.Second,
				},
				P2PSeq: 513, Created: 1<<60 + 1, Started: true, Retired: true,
			}},
		}, d)
	}
}

func TestRealPickleEqualsPythonsReading(t *testing.T) {
	for _, name := range []string{"fr_nccl_gpu_error_1st", "fr_nccl_gpu_error_2nd", "fr_nccl_lock_gil_1st"} {
		var dumps []*Dump
		for _, file := range []string{"_dump_0", "decoded_dump_0.json.gz"} {
			in, err := input.Open(corpus.Path(t, "ranks", name, file))
			require.NoError(t, err)
			d, err := new(Reader).Read(in)
			require.NoError(t, err)
			require.NoError(t, in.Close())
			d.Pickle, dumps = false, append(dumps, d)
		}
		assert.NotEmpty(t, dumps[0].Entries)
		assert.Equal(t, dumps[1], dumps[0])
	}
}

func TestFirstVersion(t *testing.T) {
	d, err := read(`{"version": "1.1", "entries": [{"record_id": 3, "pg_id": 0, "seq_id": 9, "profiling_name": "nccl:all_reduce", "input_sizes": [[2]], "state": "completed"}]}`)
	require.NoError(t, err)
	e := d.Entries[0]
	assert.Equal(t, []any{"0", int64(9), true, "[2]"}, []any{e.Group, e.Seq, e.Completed, e.Inputs[0].String()})
	assert.False(t, d.Whole())
}

// Python adds to a long list in batches, with other lists made in between. One reader takes one dump after another.
func TestAListThatGrows(t *testing.T) {
	var reader Reader
	for _, batch := range []int{1, 3, 8, 48} {
		data := "\x80\x02}" + str("entries") + "]"
		for i := range 48 {
			if i%batch == 0 {
				data += "("
			}
			size := string([]byte{byte(i)})
			data += "}(" + str("profiling_name") + str("x") + str("input_sizes") + "](](K" + size + "eK\x00e" + str("timeout_ms") + "K" + size + "u"
			if (i+1)%batch == 0 {
				data += "e"
			}
		}
		d, err := reader.Read(strings.NewReader(data + "s."))
		require.NoError(t, err)
		require.Len(t, d.Entries, 48)
		for i, e := range d.Entries {
			assert.Equal(t, []int64{int64(i)}, e.Inputs[0].Shape)
			assert.Equal(t, time.Duration(i)*time.Millisecond, e.Timeout)
		}
	}
}

func TestOnlyPlainData(t *testing.T) {
	for _, op := range []byte("c\x93RbioP\x81\x82\x92") { // all that import, call or build
		_, err := read("\x80\x02" + string([]byte{op}) + "builtins\nprint\n.")
		assert.ErrorContains(t, err, "more than plain data")
	}
	for n := 2; n < len(samplePickle); n++ {
		_, err := read(samplePickle[:n])
		assert.ErrorIs(t, err, errCutShort, n)
	}
	for _, data := range []string{"", "text", "{}", `{"traceEvents": [], "pg_config": []}`, `{"entries": [1]}`, "\x80\x02K\x01."} {
		_, err := read(data)
		assert.ErrorIs(t, err, ErrNotDump, data)
	}
}

func TestCallerIsOutsidePyTorch(t *testing.T) {
	for _, pytorch := range []string{"/env/site-packages/torch", "/opt/torch/lib/dist-packages/torch", "/src/pytorch/torch", `C:\\py\\site-packages\\torch`} {
		for _, script := range []string{"/opt/torchtitan/train.py", "/workspace/torch/train.py", "/w/torch/distributed/train.py", "/opt/torch/train.py", "<string>"} {
			stack := []Frame{
				{Function: "c10d::allreduce", File: "/build/torch/csrc/distributed/ProcessGroupNCCL.cpp"},
				{Function: "all_reduce", File: pytorch + "/distributed/distributed_c10d.py"},
				{Function: "inner", File: pytorch + "/utils/_contextlib.py"},
				{Function: "step", File: script, Line: 7},
			}
			assert.Equal(t, "step ("+script+":7)", Caller(stack))
		}
	}
	assert.Equal(t, "f (/torch/a.py:1)", Caller([]Frame{{"c", "x.cpp", 2}, {"f", "/torch/a.py", 1}}))
}

type spaces struct{}

func (spaces) Read(p []byte) (int, error) {
	return copy(p, strings.Repeat(" ", min(len(p), 1<<16))), nil
}

func TestLimits(t *testing.T) {
	start := "\x80\x02}" + str("entries")
	// One entry of a thousand shapes of a thousand sizes, a thousand times.
	shared := start + "](}(" + str("profiling_name") + str("x") + str("input_sizes") +
		"](](" + strings.Repeat("K\x01", 1000) + "eq\x00" + strings.Repeat("h\x00", 1000) + "euq\x01" + strings.Repeat("h\x01", 1000) + "es."
	small := &Reader{maxBytes: 1 << 20, maxValues: 100_000}
	for name, in := range map[string]io.Reader{
		"marks":   strings.NewReader(start + strings.Repeat("(", MaxDepth+2)),
		"nesting": strings.NewReader(`{"entries": ` + strings.Repeat("[", MaxDepth+1)),
		"values":  strings.NewReader(start + strings.Repeat("N", 200_000)),
		"items":   strings.NewReader(`{"entries": [` + strings.Repeat("0,", 200_000) + "0]}"),
		"sharing": strings.NewReader(shared),
		"bytes":   io.MultiReader(strings.NewReader(`{"entries": `), spaces{}),
	} {
		_, err := small.Read(in)
		assert.ErrorIs(t, err, ErrLimit, name)
	}
}

func TestALargeDumpIsReadWhole(t *testing.T) {
	want, err := read(samplePickle)
	require.NoError(t, err)
	padding := str("padding") + str(strings.Repeat(" ", ordinaryBytes))
	got, err := read(strings.TrimSuffix(samplePickle, "u.") + padding + "u.")
	require.NoError(t, err)
	assert.Equal(t, want, got)
}

func FuzzRead(f *testing.F) {
	f.Add(samplePickle)
	f.Add(sampleJSON)
	f.Add("\x80\x02}q\x00" + str("entries") + "]h\x00as.") // holds itself
	f.Fuzz(func(t *testing.T, data string) {
		d, err := (&Reader{maxValues: 100_000}).Read(strings.NewReader(data))
		if err != nil {
			return
		}
		for _, e := range d.Entries {
			require.NotEmpty(t, e.Name)
			require.NotEmpty(t, e.Group)
		}
	})
}
