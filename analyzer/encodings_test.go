package analyzer

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

const communicationHeader = "Algorithm,Batch_size,Sequence_length,Communication\n"

func TestUnmarkedUTF16IsRefusedWithItsCure(t *testing.T) {
	for _, c := range []struct{ command, name, text string }{
		{"check", "rules.conf", "allreduce,0,1024,ring,ll,-1,-1,-1\n"},
		{"import", "run.log", "# nThread 1 nGpus 1\n"},
		{"optimize", "performance.csv", "collective,size_bytes,algorithm,protocol,latency_us\n"},
		{"workload", "comm_ring.csv", communicationHeader + "ring,1,1,1024\n"},
		{"report", "rank0_trace.json", `{"traceEvents": []}`},
		{"msccl verify", "ring.xml", `<algo name="ring"></algo>`},
		{"ranks", "rank_0.json", `{"version": "2.10", "entries": []}`},
		{"ranks", "dedicated_log_torch_trace_rank_0.log", `V0822 14:00:51.546000 1 a.py:7] {"str": ["a.py", 0]}`},
	} {
		between := strings.Join(strings.Split(c.text, ""), "\x00")
		for _, wide := range []string{between + "\x00", "\x00" + between} {
			path := tempFile(t, c.name, wide)
			if c.command == "ranks" {
				path = filepath.Dir(path)
			}
			o := nccltune(append(strings.Fields(c.command), path)...)
			assert.Equal(t, 2, o.status, c)
			assert.Contains(t, o.stderr, "UTF-16 without a byte-order mark; save it as UTF-8", c)
		}
	}
}

func TestAccentsInExcelsPlainCSVKeepLabelsApart(t *testing.T) {
	path := tempFile(t, "comm.csv", communicationHeader+"r\xe9,1,1,1024\nr\xe8,1,1,2048\nr\xe9\xe9,1,1,4096\n")
	out := succeed(t, "workload", path, "--json").stdout
	for _, label := range []string{`"r\\xe9"`, `"r\\xe8"`, `"r\\xe9\\xe9"`} {
		assert.Contains(t, out, `"algorithm": `+label)
	}
}
