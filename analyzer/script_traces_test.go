package analyzer

import (
	"fmt"
	"io"
	"path/filepath"
	"strconv"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/nccltune/nccltune/analyzer/internal/output"
	"github.com/nccltune/nccltune/analyzer/internal/traces/kineto/kinetotest"
)

func init() { fixtureCommands["traces"] = writeTraces }

// writeTraces is `traces FOLDER RANKS LATE`: a simulated job in which the rank LATE, or -1, arrives last.
func writeTraces(ts *testscript.TestScript, _ bool, args []string) {
	ranks, err := strconv.Atoi(args[1])
	ts.Check(err)
	late, err := strconv.Atoi(args[2])
	ts.Check(err)
	run := kinetotest.Job{Ranks: ranks, Operations: 12, Late: late, Step: []kinetotest.Call{
		{Name: "allreduce", Elements: 1 << 20}, {Name: "_allgather_base", Elements: 1000}, {Name: "all_to_allv", Elements: 64},
	}}.Simulate()
	for rank := range ranks {
		path := filepath.Join(ts.MkAbs(args[0]), fmt.Sprintf("rank%d_trace.json", rank))
		ts.Check(output.NewWriter().Write(path, func(w io.Writer) error { return run.Write(w, rank) }))
	}
}
