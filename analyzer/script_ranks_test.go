package analyzer

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/nccltune/nccltune/analyzer/internal/ranks/torchtrace/tracetest"
)

func init() {
	fixtureCommands["compilelogs"] = writeCompileLogs
	fixtureCommands["dumps"] = writeDumps
}

func writeFixture(ts *testscript.TestScript, folder, name, text string) {
	ts.Check(os.MkdirAll(ts.MkAbs(folder), 0o700))
	ts.Check(os.WriteFile(filepath.Join(ts.MkAbs(folder), name), []byte(text), 0o600))
}

// compilelogs FOLDER FAULT... writes a log for each FAULT: "-", or how that rank departs from the others.
func writeCompileLogs(ts *testscript.TestScript, _ bool, args []string) {
	for rank, fault := range args[1:] {
		unless := func(name, usual, odd string) string {
			if fault == name {
				return odd
			}
			return usual
		}
		collective := unless("schedule", "all_reduce", "broadcast")
		rows := len(unless("shape", "12345678", "1234"))
		key := unless("cache", "k1", "k2")

		log := tracetest.New(rank).Event(`{"name": "dynamo", "pid": 0}`)
		log.Start("step").Code("forward", collective).Schedule(unless("parity", collective, "all_gather"))
		log.Estimate(1e6+2.5e5*float64(rank), rows)
		log.Artifact("fx_graph_cache_"+unless("cache", "miss", "hit"),
			fmt.Sprintf(`{"key": %q, "components": ["[%s] example_inputs[0]: %s"]}`, key, key, key)).Finish("")
		log.Compile("loss", "all_gather")
		if fault == "recompile" {
			log.Compile("loss", "all_gather")
		}
		log.Order(strings.Fields(unless("order", "0/0 1/0", "1/0 0/0"))...)
		writeFixture(ts, args[0], log.Name(), log.String()+unless("cut", "", "V0822 14:00:51.546000 4242 torch"))
	}
}

// dumps FOLDER CALLS... writes a dump for each CALLS, which is "-" for none. Each rank has finished
// one all_reduce in groups a and b, and waits in its calls, which are GROUP:OPERATION:SIZE:DTYPE with commas.
func writeDumps(ts *testscript.TestScript, _ bool, args []string) {
	var world []int
	for rank := range args[1:] {
		world = append(world, rank)
	}
	members, err := json.Marshal(world)
	ts.Check(err)
	for rank, calls := range args[1:] {
		if calls == "-" {
			continue
		}
		var entries []string
		sequence := map[string]int{}
		all := append([]string{"a:all_reduce:8:Float", "b:all_reduce:8:Float"}, strings.Fields(strings.ReplaceAll(calls, ",", " "))...)
		for i, call := range all {
			part := strings.Split(call, ":")
			sequence[part[0]]++
			state := "scheduled"
			if i < 2 {
				state = "completed"
			}
			entries = append(entries, fmt.Sprintf(`{"record_id": %d, "pg_id": %d, "process_group": [%q, "group_%[3]s"],
				"collective_seq_id": %d, "profiling_name": "nccl:%s", "input_sizes": [[%s]], "output_sizes": [[%[6]s]],
				"input_dtypes": [%q], "output_dtypes": [%[7]q], "state": %q, "time_created_ns": %d,
				"frames": [{"name": "train", "filename": "/job/train.py", "line": %d}]}`,
				i, part[0][0]-'a', part[0], sequence[part[0]], part[1], part[2], part[3], state, someTime.UnixNano()+int64(i), 10+i))
		}
		writeFixture(ts, args[0], fmt.Sprint("rank_", rank), fmt.Sprintf(
			`{"pg_config": {"a": {"desc": "group_a", "ranks": "%s"}, "b": {"desc": "group_b", "ranks": "%[1]s"}}, "entries": [%s]}`,
			members, strings.Join(entries, ", ")))
	}
}
