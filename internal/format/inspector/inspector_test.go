package inspector

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	heading    = `{"header":{"id":"0xa","rank":1,"n_ranks":4,"nnodes":2},"metadata":{"hostname":"h","pid":7},`
	collective = heading + `"coll_perf":{"coll":"AllGather","coll_sn":3,"coll_msg_size_bytes":100,"coll_exec_time_us":12,"coll_timing_source":"kernel_gpu"}}`
	sent       = heading + `"p2p_perf":{"p2p":"Send","p2p_sn":9,"p2p_msg_size_bytes":100,"p2p_exec_time_us":5,"p2p_timing_source":"collective_cpu"}}`
)

func TestRecords(t *testing.T) {
	var indented bytes.Buffer
	require.NoError(t, json.Indent(&indented, []byte(collective), "", "  "))
	text := strings.Join([]string{collective, collective[:70], sent, "", indented.String(), heading + `"other":{}}`}, "\r\n")
	require.True(t, Recognize([]byte(text)))
	r := NewReader("f", strings.NewReader(text))
	var got []string
	for r.Next() {
		got = append(got, fmt.Sprint(*r.Record()))
	}
	require.NoError(t, r.Err())
	assert.Equal(t, []string{"{h 7 0xa 1 2 4 0 allgather 3 400 12}", "{h 7 0xa 1 2 4 0 send 9 100 0}", "{h 7 0xa 1 2 4 0 allgather 3 400 12}"}, got)
	assert.Regexp(t, `f:2: skipped a record: it is cut short.*f:24: skipped a record: it lacks`, fmt.Sprint(r.Skipped()))
}

func marker(comm string, records, dropped int) string {
	stats := fmt.Sprintf(`"dump_stats":{"coll_records":%d,"coll_dropped_since_last_dump":%d,"p2p_dropped_since_last_dump":1}}`, records, dropped)
	return strings.Replace(heading, "0xa", comm, 1) + stats
}

var bare = "{" + strings.TrimPrefix(collective, heading)

func TestDumps(t *testing.T) {
	text := strings.Join([]string{
		bare,
		marker("0xa", 1, 10), collective,
		marker("0xb", 3, 0), bare, bare[:30], bare, `{"proxy_trace":{"record_type":"proxy_op"}}`,
		marker("0xc", 1, 0)[:40], bare,
		marker("0xd", 1, 0), bare,
		marker("0xa", 0, 5),
	}, "\n")
	require.True(t, Recognize([]byte(bare)))
	r := NewReader("f", strings.NewReader(text))
	var got []string
	for r.Next() {
		got = append(got, r.Record().Host+r.Record().Comm)
	}
	assert.Equal(t, []string{"h0xa", "h0xb", "h0xb", "h0xd"}, got, "the record after a broken marker is nobody's")
	assert.EqualValues(t, 19, r.Dropped())
	assert.Regexp(t, `f:1: .*no header.* f:6: .*cut short.* f:9: .* f:10: .*no header.* f: the Inspector lost 19 records`, fmt.Sprint(r.Skipped()))
}

func FuzzRecords(f *testing.F) {
	f.Add(marker("0xb", 1, 2) + "\n" + bare)
	f.Add(collective + "\n" + sent)
	f.Fuzz(func(t *testing.T, text string) {
		for r := NewReader("f", strings.NewReader(text)); r.Next(); {
			assert.Less(t, r.Record().Rank, r.Record().Ranks)
		}
	})
}
