package read

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nccltune/nccltune/analyzer/internal/workload/analysis"
)

func TestALogThatRayHasFolded(t *testing.T) {
	call := coll("\x1b[36m(Worker pid=1)\x1b[0m a:1:1 [0]", "AllReduce", 256, 7, "0x1", 2)
	folded := strings.TrimSuffix(call, "\n") + "\x1b[32m [repeated 40x across cluster] (Ray deduplicates logs.)\x1b[0m\n"
	w := read(t, analysis.Options{}, folder(t, "driver.log", call+folded+folded))
	assert.EqualValues(t, 78, w.Dropped())
	assert.Regexp(t, `driver.log:2: Ray has folded .* missing 78 lines.*RAY_DEDUP_LOGS=0`, warnings(w))
}

func TestALogFromBuildKit(t *testing.T) {
	call := coll("a:1:1 [0]", "AllReduce", 256, 7, "0x1", 2)
	built := "#9 1.250 " + call + "#9 ERROR: exit code 1\n------\n > [3/3] RUN train:\n1.250 " + call + "------\n"
	want := read(t, analysis.Options{}, folder(t, "plain.log", call))
	assert.Equal(t, spell(want), spell(read(t, analysis.Options{}, folder(t, "build.log", built))))
}

func TestTheInspectorsLossesAreCounted(t *testing.T) {
	const marker = `{"header":{"id":"0x1","rank":0,"n_ranks":2,"nnodes":1},"dump_stats":{"coll_dropped_since_last_dump":30}}` + "\n"
	const call = `{"coll_perf":{"coll":"AllReduce","coll_msg_size_bytes":64,"coll_exec_time_us":9}}` + "\n"
	w := read(t, analysis.Options{}, folder(t, "a.log", marker+call+marker))
	assert.EqualValues(t, 60, w.Dropped())
	assert.NotContains(t, warnings(w), "skipped")
}

func TestALogWithZerosInIt(t *testing.T) {
	call := coll("a:1:1 [0]", "AllReduce", 256, 7, "0x1", 2)
	assert.Len(t, read(t, analysis.Options{}, folder(t, "job.log", "start\x00\x00\x00\n"+call)).Groups, 1)
}
