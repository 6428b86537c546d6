package analyzer

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
)

func (s csvSheet) by(columns ...string) map[string][]csvRow {
	groups := map[string][]csvRow{}
	for _, row := range s.rows {
		groups[row.key(columns...)] = append(groups[row.key(columns...)], row)
	}
	return groups
}

func numbersOf(rows []csvRow, column string) (values []float64) {
	for _, row := range rows {
		if row[column] != "" {
			values = append(values, row.number(column))
		}
	}
	return values
}

func (s csvSheet) cells(columns ...string) (keys []string) {
	for _, row := range s.rows {
		keys = append(keys, row.key(columns...))
	}
	return keys
}

// checkTruth holds a generated case to what its generator did.
func checkTruth(t *testing.T, dir string) {
	t.Helper()
	got, _ := allSheets(t, dir)
	// A clock is estimated from ends, which the generator scatters by 2 us.
	skewTolerance := map[bool]float64{false: 1e-9, true: 2}[strings.HasSuffix(dir, "clock-offset")]
	partial := strings.HasSuffix(dir, "2of32")
	truth, next := readCSVSheet(t, filepath.Join(dir, "truth.csv")), map[string]int{}
	kernels := got[longSheet].by("collective_id")
	require.Len(t, kernels, len(truth.rows))
	for _, want := range truth.rows {
		series, ranks := want["pg"]+"_", strings.Fields(want["ranks"])
		if want["op"] == "sendrecv" {
			series += ranks[0] + "to" + ranks[1] + "_"
		}
		id := series + strconv.Itoa(next[series])
		next[series]++
		ranks = slices.DeleteFunc(ranks, func(r string) bool { return r == want["ranks_without_record"] || partial && r != "0" && r != "1" })
		require.Equal(t, ranks, csvSheet{rows: kernels[id]}.cells("rank"), id)
		assert.Equal(t, want["dtype"], kernels[id][0]["dtype"], id)

		row := csvRow{}
		for _, sheet := range []string{syncSheet, "nccl_sendrecv", "nccl_all2allv", "nccl_all2allv_transfer"} {
			for _, r := range got[sheet].by("collective_id")[id] {
				for column, cell := range r {
					row[column] = cell
				}
			}
		}
		near := func(column, truthColumn string, scale, tolerance float64) {
			assert.InDelta(t, want.number(truthColumn), row.number(column)*scale, tolerance, "%s of %s", column, id)
		}
		switch want["op"] {
		case "broadcast": // it has a summary only
			summary := got["nccl_summary_other"].by("Collective name")["broadcast"][0]
			for column, truthColumn := range map[string]string{"comm_latency": "transfer_us", "bus bw (GB/s)": "busbw_GBps", "skew in start time": "start_skew_us"} {
				values := numbersOf(truth.by("op")["broadcast"], truthColumn)
				assert.InDelta(t, stat.Mean(values, nil), summary.number(column+"_mean"), 1e-5, column)
			}
			continue
		case "sendrecv":
			near("bytes", "bytes", 1, 0)
			near("comm_latency", "transfer_us", 1, 0)
			near("bw (GB/s)", "algbw_GBps", 1, 1e-5)
			near("last arrival rank", "last_rank", 1, 0)
		case "all_to_allv":
			near("transfer (us)", "transfer_us", 1, 0)
			near("last arrival rank", "last_rank", 1, 0)
			if !partial {
				near("total data communicated (MB)", "bytes", 1<<20, 0)
			}
		default:
			assert.Equal(t, want["op"], row["Collective name"], id)
			near("Full msg size (MB)", "bytes", 1<<20, 0)
			near("comm_latency", "transfer_us", 1, 0)
			near("algo bw (GB/s)", "algbw_GBps", 1, 1e-5)
			near("bus bw (GB/s)", "busbw_GBps", 1, 1e-5)
			assert.Equal(t, "0", row["rank_"+want["last_rank"]+"_wait_time"], id)
			assert.LessOrEqual(t, row.number("skew in end time"), 2+skewTolerance, id)
		}
		if partial || want["ranks_without_record"] != "" { // the earliest rank may be an absent one
			assert.LessOrEqual(t, row.number("skew in start time"), want.number("start_skew_us"), id)
			assert.Greater(t, row.number("skew in start time"), want.number("start_skew_us")-50, id)
		} else {
			near("skew in start time", "start_skew_us", 1, skewTolerance)
		}
	}
}

// uncounted is kernels that communicate, overlap nothing and are not NCCL's, so that facts.csv lacks them.
type uncounted struct{ kernels, micros float64 }

var otherKernels = map[string]uncounted{"b200-allgather-rank0of8": {73, 2119.548}} // multimem_all_reduce_kernel

// checkFacts holds a real case to counts that were made by other means.
func checkFacts(t *testing.T, facts csvSheet, other uncounted, got map[string]csvSheet) {
	t.Helper()
	require.Equal(t, facts.cells("rank"), got["overlap_by_rank"].cells("rank"))
	for i, want := range facts.rows {
		summary, steps := got[longSummarySheet].by("rank")[want["rank"]], got["overlap_by_step"].by("rank")[want["rank"]]
		assert.InDelta(t, want.number("nccl_kernels")+other.kernels, floats.Sum(numbersOf(summary, "operation_count")), 0)
		assert.InDelta(t, want.number("nccl_dur_sum_us")+other.micros, floats.Sum(numbersOf(summary, "dur_sum")), 1e-6)
		for _, rows := range [][]csvRow{got["overlap_by_rank"].rows[i : i+1], steps} {
			assert.InDelta(t, want.number("nccl_union_us")+other.micros, floats.Sum(numbersOf(rows, "communication (us)")), 1e-6)
			assert.InDelta(t, want.number("overlap_with_other_kernels_us"), floats.Sum(numbersOf(rows, "overlapped (us)")), 1e-6)
		}
		if want["overlap_pct"] != "" {
			assert.InDelta(t, want.number("overlap_pct"), got["overlap_by_rank"].rows[i].number("overlap (%)"), 0.005)
		}
	}
	assert.Empty(t, got["nccl_flagged"].rows)
}

// checkSummaries works the summaries out again from the detailed sheets.
func checkSummaries(t *testing.T, got map[string]csvSheet) {
	t.Helper()
	checkAggregates(t, got[syncSummarySheet], got[syncSheet], syncSummaryKey, "count")
	checkAggregates(t, got[longSummarySheet], got[longSheet], longSummaryKey, "operation_count")

	total := floats.Sum(numbersOf(got[longSheet].rows, "dur")) / 1000
	for _, sheet := range []string{"time_by_collective", "time_by_rank"} {
		parts := slices.Concat(numbersOf(got[sheet].rows, "transfer (ms)"), numbersOf(got[sheet].rows, "waiting (ms)"), numbersOf(got[sheet].rows, "not split (ms)"))
		assert.InDelta(t, total, floats.Sum(parts), 1e-6, "%s accounts for every kernel", sheet)
	}
	for _, row := range got[stragglerSheet].rows {
		waits := numbersOf(got[syncSheet].rows, "rank_"+row["rank"]+"_wait_time")
		assert.InDelta(t, floats.Sum(waits), row.number("total_wait_time_us"), 0.0501)
		assert.InDelta(t, stat.Mean(waits, nil), row.number("mean_wait_time_us"), 0.0501)
		assert.Len(t, waits, int(row.number("num_collectives")))
		assert.Len(t, got[syncSheet].by("earliest arrival rank")[row["rank"]], int(row.number("times_arrived_first")))
		assert.LessOrEqual(t, int(row.number("times_arrived_last")), floats.Count(func(w float64) bool { return w == 0 }, waits))
		assert.InDelta(t, 100*row.number("times_arrived_last")/float64(len(waits)), row.number("pct_arrived_last"), 0.0501)
	}
	assert.Len(t, got[syncSheet].rows, int(floats.Sum(numbersOf(got[stragglerSheet].rows, "times_arrived_last"))))
	assert.IsNonDecreasing(t, numbersOf(got[stragglerSheet].rows, "total_wait_time_us"))
}

func checkAggregates(t *testing.T, summary, detail csvSheet, key []string, count string) {
	t.Helper()
	groups := map[string][]csvRow{}
	known := strings.NewReplacer("Unknown_Group", "Unknown_Group", "Unknown", "").Replace
	for k, rows := range detail.by(key...) {
		groups[known(k)] = rows
	}
	require.Len(t, summary.rows, len(groups))
	for _, row := range summary.rows {
		rows := groups[known(row.key(key...))]
		require.Len(t, rows, int(row.number(count)), row.key(key...))
		for _, column := range summary.columns {
			i := strings.LastIndex(column, "_")
			values := numbersOf(rows, column[:max(i, 0)])
			if len(values) == 0 {
				continue
			}
			slices.Sort(values)
			want, ok := map[string]float64{
				"mean": stat.Mean(values, nil), "median": (values[(len(values)-1)/2] + values[len(values)/2]) / 2, "first": values[0],
				"min": values[0], "max": values[len(values)-1], "sum": floats.Sum(values), "std": stat.StdDev(values, nil),
			}[column[i+1:]]
			if ok && !math.IsNaN(want) {
				assert.InDelta(t, want, row.number(column), 1e-6, column)
			}
		}
	}
}

func countsOf(s csvSheet, columns ...string) map[string]int {
	counts := map[string]int{}
	for key, rows := range s.by(columns...) {
		counts[key] = len(rows)
	}
	return counts
}

func blames(rank int) func(*testing.T, map[string]csvSheet, outcome) {
	return func(t *testing.T, got map[string]csvSheet, o outcome) {
		t.Helper()
		assert.Equal(t, strconv.Itoa(rank), got[stragglerSheet].rows[0]["rank"])
		assert.Contains(t, o.stdout, fmt.Sprintf("The straggler is rank %d:", rank))
	}
}

// particulars are what is known of a case besides its truth.csv or facts.csv.
var particulars = map[string]func(*testing.T, map[string]csvSheet, outcome){
	"v100-dlrm-8rank": func(t *testing.T, got map[string]csvSheet, o outcome) {
		blames(7)(t, got, o)
		op := got[syncSheet].rows[4]
		assert.Equal(t, "4|allreduce|Float|394241|8|86", op.key("collective_id", "Collective name", "dtype", "In msg nelems", "Group size", "comm_latency"))
		assert.InDelta(t, 18.34, op.number("algo bw (GB/s)")*1.073741824, 0.005)
		assert.InDelta(t, 32.09, op.number("bus bw (GB/s)")*1.073741824, 0.005)
		assert.Equal(t, map[string]int{"all_to_all|Float": 2, "all_to_all|Long": 1, "all_to_all|Int": 2, "allreduce|Float": 3}, countsOf(got[syncSheet], "Collective name", "dtype"))
	},
	"a100-3streams-rank0of16": func(t *testing.T, got map[string]csvSheet, o outcome) {
		assert.Equal(t, map[string]int{"all_to_all": 45, "allreduce": 10, "_reduce_scatter_base": 10, "_allgather_base": 10, "": 5}, countsOf(got[longSheet], "Collective name"))
		assert.Len(t, got[longSheet].by("Process Group Name", "stream"), 3)
		assert.Contains(t, got[syncSheet].cells("Collective name", "In msg nelems", "Out msg nelems", "Group size"), "_allgather_base|524288|4194304|8")
		assert.Contains(t, o.stdout, "Traces cover 1 of 16 ranks")
	},
	"v100-alltoall-rank1of2": func(t *testing.T, got map[string]csvSheet, _ outcome) {
		assert.Equal(t, map[string]int{"all_to_all": 42, "allreduce": 21, "": 1}, countsOf(got[longSheet], "Collective name"))
	},
	"v100-ddp-rank1of2": func(t *testing.T, got map[string]csvSheet, o outcome) {
		assert.Equal(t, map[string]int{"1|allreduce||2": 2020}, countsOf(got[longSheet], "rank", "Collective name", "In msg nelems", "Group size"))
		assert.Contains(t, o.stdout, "lower bounds")
		assert.Contains(t, o.stdout, "record_shapes=True")
	},
	"b200-allgather-rank0of8": func(t *testing.T, got map[string]csvSheet, _ outcome) {
		assert.Equal(t, []string{"allreduce||8|1024", "allgather|402176|11|512"}, got["nccl_summary_channels"].cells("collective", "bytes", "channels", "threads"))
	},
	"v100-world1-no-kernels": func(t *testing.T, _ map[string]csvSheet, o outcome) {
		assert.Contains(t, o.stdout, "no NCCL kernel: the job has one rank")
	},
	"synthetic-groups-8rank": func(t *testing.T, got map[string]csvSheet, o outcome) {
		blames(5)(t, got, o)
		assert.Equal(t, "33|33|100", got[stragglerSheet].rows[0].key("times_arrived_last", "num_collectives", "pct_arrived_last"))
	},
	"synthetic-all2allv-rows-subgroups": func(t *testing.T, got map[string]csvSheet, _ outcome) {
		// The splits are in rows of 4096 elements of 2 bytes, 128 to the MB.
		rows := map[string]float64{"0|0": 100, "0|2": 300, "2|0": 200, "2|2": 400, "1|1": 10, "1|3": 30, "3|1": 20, "3|3": 40}
		require.Len(t, got["nccl_all2allv_heatmap"].rows, len(rows))
		for _, row := range got["nccl_all2allv_heatmap"].rows {
			assert.InDelta(t, rows[row.key("src_rank", "dst_rank")]/128, row.number("total_sent_MB"), 1e-12)
		}
		op := got["nccl_all2allv_transfer"].rows[0]
		assert.InDelta(t, 500.0/128, op.number("off-rank data (MB)"), 1e-12)
		assert.Equal(t, "1.2|1.4|2", op.key("send_imbalance", "receive_imbalance", "largest receiver"))
	},
	"synthetic-missing-same-size": func(t *testing.T, got map[string]csvSheet, o outcome) {
		blames(3)(t, got, o)
		assert.Equal(t, []string{"0_0|incomplete|rank 1"}, got["nccl_flagged"].cells("collective_id", "flag", "absent from"))
	},
	"synthetic-missing-mixed-size": blames(3),
	"synthetic-basetime":           blames(1),
	"synthetic-sendrecv":           blames(1),
	"synthetic-cpu-metadata-only":  blames(1),
	"synthetic-clock-offset": func(t *testing.T, got map[string]csvSheet, o outcome) {
		blames(0)(t, got, o)
		assert.InDeltaSlice(t, []float64{0, 0, 5000, 5000}, numbersOf(got["traces"].rows, "clock offset (us)"), 2)
	},
	"synthetic-truncated-lists-2of32": func(t *testing.T, got map[string]csvSheet, o outcome) {
		assert.Contains(t, got[longSheet].rows[0]["Process Group Ranks"], "28, 29, 30, 31]")
		assert.Equal(t, "inter_node", got[longSheet].rows[0]["node_span"])
		assert.Equal(t, []string{"no"}, got["nccl_all2allv_transfer"].cells("splits complete"))
		assert.Contains(t, o.stdout, "The all-to-all matrix is incomplete")
	},
	"synthetic-invalid-json": func(t *testing.T, _ map[string]csvSheet, o outcome) {
		assert.Regexp(t, `rank1_trace.json.gz:4: invalid JSON at offset \d+: a key with no value; repaired in 3 places`, o.stderr)
	},
}
