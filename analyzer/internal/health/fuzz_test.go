package health_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/health"
	"github.com/nccltune/nccltune/analyzer/internal/health/healthtest"
	"github.com/nccltune/nccltune/analyzer/internal/health/read"
	"github.com/nccltune/nccltune/analyzer/internal/health/view"
)

// FuzzDiagnose holds that any input gives an error, or a report that JSON can hold and a terminal can show.
func FuzzDiagnose(f *testing.F) {
	table := allReduce(h100, 1, 40, "node0", "node1")
	table.Log = healthtest.Job{Hosts: 2, GPUs: 1, Graph: true}.RankLog(0)
	f.Add(table.Text())
	f.Add("nodes,busbw\nn[1-2],20\n\"n[1,3]\",\nn2 n3,9\nn1,400\n")
	f.Add("NCCL_IB_DISABLED=1\nn:1:1 [0] a.cc:1 NCCL WARN \x1b[2J\nNCCL version 2.19.3+cuda12.3\n")
	f.Fuzz(func(t *testing.T, text string) {
		in, err := read.Paths([]string{"-"}, read.Options{Stdin: strings.NewReader(text)})
		if err != nil {
			return
		}
		v := view.View{Report: health.Diagnose(in)}
		_, err = json.Marshal(v.JSON())
		require.NoError(t, err)
		require.NotContains(t, v.Terminal(), "\x1b")
	})
}
