package analyzer

import (
	"encoding/csv"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/input"
	"github.com/nccltune/nccltune/internal/corpus"
)

type csvRow map[string]string

func (r csvRow) number(column string) float64 {
	f, err := strconv.ParseFloat(r[column], 64)
	if err != nil {
		return math.NaN()
	}
	return f
}

// key spells 8.0 as 8, since pandas writes the first in a column with gaps.
func (r csvRow) key(columns ...string) string {
	var parts []string
	for _, c := range columns {
		parts = append(parts, strings.TrimSuffix(r[c], ".0"))
	}
	return strings.Join(parts, "|")
}

type csvSheet struct {
	columns []string
	rows    []csvRow
}

func readCSVSheet(t *testing.T, path string) (s csvSheet) {
	t.Helper()
	f, err := input.Open(path)
	require.NoError(t, err)
	defer f.Close()
	records, err := csv.NewReader(f).ReadAll()
	require.NoError(t, err)
	for i, record := range records {
		if i == 0 {
			s.columns = record
			continue
		}
		row := csvRow{}
		for c, cell := range record {
			row[s.columns[c]] = cell
		}
		s.rows = append(s.rows, row)
	}
	return s
}

func readCSVSheets(t *testing.T, dir string) map[string]csvSheet {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, "*.csv*"))
	require.NoError(t, err)
	sheets := map[string]csvSheet{}
	for _, path := range paths {
		name, _, _ := strings.Cut(filepath.Base(path), ".")
		sheets[name] = readCSVSheet(t, path)
	}
	return sheets
}

// allSheets runs a report with every sheet.
func allSheets(t *testing.T, args ...string) (map[string]csvSheet, outcome) {
	t.Helper()
	dir := t.TempDir()
	o := succeed(t, append([]string{"report", "--detailed_analysis", "--all2allv_heatmap", "--output_csvs_dir", dir}, args...)...)
	return readCSVSheets(t, dir), o
}

const (
	syncSummarySheet = "nccl_summary_implicit_sync"
	longSummarySheet = "nccl_summary_long"
	longSheet        = "nccl_long"
	syncSheet        = "nccl_implicit_sync"
	stragglerSheet   = "straggler_summary"
)

var (
	syncSummaryKey = []string{"Collective name", "dtype", "In msg nelems", "Process Group Name"}
	longSummaryKey = []string{"rank", "Process Group Name", "Process Group Ranks", "Collective name", "Group size", "dtype", "In msg nelems", "Out msg nelems", "In split size", "Out split size", "stream"}
)

// traceLensSheets gives the columns that identify a row; nil means the first
// rank's ts, which an operation keeps even where its id changes.
var traceLensSheets = map[string][]string{
	syncSummarySheet: syncSummaryKey, longSummarySheet: longSummaryKey, longSheet: {"rank", "ts", "stream"}, syncSheet: nil, stragglerSheet: {"rank"},
	"nccl_all2allv": nil, "nccl_summary_all2allv": {"Process Group Name", "dtype"}, "nccl_all2allv_heatmap": {"src_rank", "dst_rank"},
}

func (s csvSheet) keyOf(row csvRow, columns []string) string {
	if columns != nil {
		return row.key(columns...)
	}
	for rank := range 64 {
		if c := fmt.Sprintf("rank_%d_ts", rank); row[c] != "" {
			return c + row.key(c)
		}
	}
	return ""
}

// An excuse allows differences whose "sheet: what: row" it matches, where what
// is a column, or "+row", "-row", "+column", "+sheet" or "order". The right
// values in their place are held by checkTruth, checkFacts and checkSummaries.
//
// The defects of TraceLens that excuse one (docs/migrating.md has the cures):
//
//	D2   FP8 and Char get no size
//	D3   a summary merges process groups
//	D4   reduce_scatter is not known
//	D5   a lost kernel shifts every later match
//	D7   base times and clock offsets are ignored
//	D8   kernels without metadata are not named
//	D9   the heatmap takes splits for elements, and positions for ranks
//	D13  a rank's share is of operations that it took no part in
//	D14  the rank in a file is ignored
type excuse struct{ defect, pattern string }

const (
	recovered  = `(Collective name|dtype|Group size|Process Group Ranks|node_span|(In|Out|Full) msg .*|(algo|bus) bw .*)`
	waits      = `(skew in .*|earliest arrival rank|avg_wait_time|rank_\d_wait_time)`
	stragglers = stragglerSheet + `: (total_wait|mean_wait|times_|pct_|order)`
)

var withoutMetadata = []excuse{
	{"D8", `nccl_(long|implicit_sync): ` + recovered + `:`},
	{"D8", longSummarySheet + `: \+(row|column: node_)`},
	{"D8", syncSummarySheet + `: (-row: Unknown|\+row)`},
}

var newBandwidths = excuse{"D8", syncSummarySheet + `: \+column: (algo|bus) bw`}

var excuses = map[string][]excuse{
	"v100-dlrm-8rank":   append([]excuse{newBandwidths}, withoutMetadata...),
	"v100-ddp-rank1of2": withoutMetadata,
	"v100-alltoall-rank1of2": append([]excuse{
		newBandwidths, {"D8", syncSummarySheet + `: (comm_latency|Group size|count|Total).*: Unknown`},
	}, withoutMetadata...),
	"synthetic-cpu-metadata-only": append([]excuse{
		newBandwidths, {"D8", `nccl_(long|implicit_sync): (collective_id|Process Group Name|(In|Out) split size):`},
	}, withoutMetadata...),
	"a100-3streams-rank0of16": {
		{"D8", longSheet + `: (collective_id|index_in_group|Process Group Name|` + recovered + `):`},
		{"D8", `nccl_(summary_long|summary_implicit_sync|implicit_sync): \+(row|column)`},
		{"D8", stragglerSheet + `: \+sheet`},
	},
	"b200-allgather-rank0of8": { // TraceLens does not know PyTorch's symmetric-memory all-reduce
		{"D15", `nccl_\w+: \+row: .*allreduce`}, {"D15", stragglers + `|` + stragglerSheet + `: (num_collectives|total_nccl_dur_us)`},
	},
	"mi300x-resnet-ddp-rank0of8": {{"D8", longSummarySheet + `: \+row: 0\|Unknown_Group`}},
	"synthetic-groups-8rank": {
		{"D2", `nccl_(long|implicit_sync|summary_long|summary_implicit_sync): .*(\(MB\)|\(GB/s\)).*(Char|Float8_e4m3fn)`},
		{"D3", syncSummarySheet + `: .*: allreduce\|BFloat16\|4194304\|`},
		{"D4", `nccl_(summary_)?implicit_sync: \+row: .*reduce_scatter\b`},
		{"D4", stragglerSheet + `: (total_wait|mean_wait|times_|order)`},
		{"D13", stragglerSheet + `: (pct_arrived_last|num_collectives)`},
	},
	"synthetic-all2allv-rows-subgroups": {{"D9", `nccl_all2allv_heatmap: `}},
	"synthetic-missing-same-size": {
		{"D5", longSheet + `: (collective_id|index_in_group): 1\|`},
		{"D5", syncSheet + `: (` + waits + `|rank_1_(ts|dur)|column order):`},
		{"D5", syncSummarySheet + `: skew in`},
		{"D5", stragglers},
		{"D13", stragglerSheet + `: num_collectives: 1\b`},
	},
	"synthetic-basetime":     {{"D7", `nccl_(summary_)?implicit_sync: ` + waits + `:`}, {"D7", stragglers}},
	"synthetic-clock-offset": {{"D7", `nccl_(summary_)?implicit_sync: ` + waits + `:`}, {"D7", stragglers}},
}

func sameCell(column, want, got string) bool {
	a, errA := strconv.ParseFloat(want, 64)
	b, errB := strconv.ParseFloat(got, 64)
	if errA != nil || errB != nil {
		return want == got
	}
	tolerance := 1e-9 * math.Abs(a)
	switch {
	case strings.HasSuffix(column, "ts"):
		tolerance = 0
	case strings.HasSuffix(column, "_us"): // rounded to a tenth, from a sum that may lie either side of a half
		tolerance = 0.1001
	}
	return math.Abs(a-b) <= tolerance
}

// sortedBy names the column that orders each sheet. Rows that tie have no order.
var sortedBy = map[string]string{
	syncSummarySheet: "Total comm latency (ms)", longSummarySheet: "dur_sum", stragglerSheet: "total_wait_time_us",
	"nccl_summary_all2allv": "Total wall_time (ms)", "nccl_all2allv": "total data communicated (MB)",
}

func differences(name string, want, got csvSheet) (found []string) {
	add := func(what, detail string) { found = append(found, name+": "+what+": "+detail) }
	shared := slices.DeleteFunc(slices.Clone(got.columns), func(c string) bool {
		if !slices.Contains(want.columns, c) && (want.columns != nil || got.rows != nil) {
			add("+column", c)
		}
		return !slices.Contains(want.columns, c)
	})
	if len(shared) < len(want.columns) {
		add("-column", fmt.Sprint(want.columns))
	} else if !slices.Equal(shared, want.columns) {
		add("column order", fmt.Sprint(got.columns))
	}
	position := map[string]int{}
	for i, row := range want.rows {
		position[want.keyOf(row, traceLensSheets[name])] = i
	}
	previous := -1
	for _, row := range got.rows {
		key := got.keyOf(row, traceLensSheets[name])
		i, ok := position[key]
		delete(position, key)
		if key += " " + row.key("Collective name", "dtype"); !ok {
			add("+row", key)
			continue
		}
		for _, c := range shared {
			if !sameCell(c, want.rows[i][c], row[c]) {
				add(c, fmt.Sprintf("%s: TraceLens has %q, not %q", key, want.rows[i][c], row[c]))
			}
		}
		if by := sortedBy[name]; i < previous && (by == "" || !sameCell(by, want.rows[i][by], want.rows[previous][by])) {
			add("order", key)
		}
		previous = i
	}
	for key := range position {
		add("-row", key)
	}
	return found
}

// renumber undoes D14: TraceLens was given rank 1's file, and called it rank 0.
func renumber(s csvSheet) {
	for _, row := range s.rows {
		for _, c := range s.columns {
			if c == "rank" || c == "earliest arrival rank" {
				row[c] = "1"
			}
			row[strings.Replace(c, "rank_0_", "rank_1_", 1)] = row[c]
			if strings.HasPrefix(c, "rank_0_") {
				delete(row, c)
			}
		}
	}
	for i, c := range s.columns {
		s.columns[i] = strings.Replace(c, "rank_0_", "rank_1_", 1)
	}
}

func checkAgainstTraceLens(t *testing.T, name string, want, got map[string]csvSheet) {
	t.Helper()
	var found []string
	for sheet := range traceLensSheets {
		w, wanted := want[sheet]
		g, made := got[sheet]
		switch {
		case wanted:
			require.True(t, made, sheet)
			if strings.HasSuffix(name, "rank1of2") {
				renumber(w)
			}
			found = append(found, differences(sheet, w, g)...)
		case made:
			found = append(found, sheet+": +sheet: ")
		}
	}
	for _, e := range excuses[name] {
		before := len(found)
		found = slices.DeleteFunc(found, regexp.MustCompile("^"+e.pattern).MatchString)
		assert.Less(t, len(found), before, "%s no longer explains anything: %s", e.defect, e.pattern)
	}
	assert.Empty(t, strings.Join(found[:min(len(found), 12)], "\n"), "%d differences that no defect explains", len(found))
}

func TestReportOnTheCorpus(t *testing.T) {
	root := corpus.Path(t, "traces")
	cases, err := os.ReadDir(root)
	require.NoError(t, err)
	for _, c := range cases {
		dir := filepath.Join(root, c.Name())
		if traces, _ := filepath.Glob(filepath.Join(dir, "*.json.gz")); traces == nil {
			continue
		}
		t.Run(c.Name(), func(t *testing.T) {
			t.Parallel()
			got, o := allSheets(t, "--trace_pattern", filepath.Join(dir, "rank*_trace.json.gz"), "--binary_bandwidth")
			if want := readCSVSheets(t, filepath.Join(dir, "expected")); len(want) > 0 {
				checkAgainstTraceLens(t, c.Name(), want, got)
			}
			checkSummaries(t, got)
			if strings.HasPrefix(c.Name(), "synthetic") {
				checkTruth(t, dir)
			} else {
				checkFacts(t, readCSVSheet(t, filepath.Join(dir, "facts.csv")), otherKernels[c.Name()], got)
			}
			if check := particulars[c.Name()]; check != nil {
				check(t, got, o)
			}
		})
	}
}

// The traces of this report are not published, so it shows only the layout.
func TestReportHasTheLayoutOfAPublishedOne(t *testing.T) {
	got, _ := allSheets(t, corpus.Path(t, "traces", "b200-allgather-rank0of8"))
	published := readCSVSheets(t, corpus.Path(t, "traces", "mi300x-llama70b-output-only", "expected"))
	require.Len(t, published, 2)
	for name, want := range published {
		assert.Equal(t, want.columns, got[name].columns)
	}
}
