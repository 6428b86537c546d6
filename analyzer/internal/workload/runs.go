package workload

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/calllog"
	"github.com/nccltune/nccltune/internal/nccl"
)

// A Run is the all-reduces of the communication CSVs that have one label.
type Run struct {
	calllog.Label
	// Rows has one for each call on each rank.
	Rows       uint64  `json:"rows"`
	TotalBytes float64 `json:"total_bytes"`
	MinBytes   uint64  `json:"min_bytes"`
	// UsualBytes is the most frequent size.
	UsualBytes uint64 `json:"usual_bytes"`
	MaxBytes   uint64 `json:"max_bytes"`
}

// Tokens is the batch size times the sequence length, or 0 unless both are numbers.
func (r Run) Tokens() float64 { return number(r.BatchSize) * number(r.SequenceLength) }

func number(text string) float64 {
	n, _ := strconv.ParseUint(text, 10, 64)
	return float64(n)
}

// maxLabels is far above any sweep of batch sizes, lengths and algorithms.
const maxLabels = 10_000

// runs keeps a ledger apart, with an account for each label.
type runs struct {
	ledger
	byLabel map[calllog.Label]*run
}

type run struct {
	Run
	sizes account
}

func (r *reading) readCommunication(in *Input, text io.Reader) error {
	rows, err := calllog.NewCommunication(in.Path, text)
	if err != nil {
		return err
	}
	var (
		label *calllog.Label
		to    *run
	)
	for rows.Next() {
		row := rows.Row()
		if row.Label != label {
			if label, to = row.Label, r.runs.byLabel[*row.Label]; to == nil {
				if len(r.runs.byLabel) == maxLabels {
					return diag.Problem{Cause: fmt.Sprintf("there are more than the limit of %d combinations of algorithm, batch size and sequence length", maxLabels), Cure: "check the columns"}
				}
				to = &run{Run{Label: *label, MinBytes: row.Bytes}, account{entries: map[uint64]*entry{}}}
				r.runs.byLabel[*label] = to
			}
		}
		in.Rows++
		to.Rows, to.TotalBytes = to.Rows+1, to.TotalBytes+float64(row.Bytes)
		to.MinBytes, to.MaxBytes = min(to.MinBytes, row.Bytes), max(to.MaxBytes, row.Bytes)
		r.runs.entry(&to.sizes, row.Bytes).rows[listed]++
	}
	r.warn(rows.Skipped()...)
	return rows.Err()
}

// finishRuns also books the sizes, unless recordings, which know the
// communicators, show the same calls.
func (r *reading) finishRuns() []Run {
	recorded := slices.ContainsFunc(r.members, func(m *member) bool { return m.accounts[nccl.AllReduce].rows > 0 })
	if recorded && len(r.runs.byLabel) > 0 {
		r.warn(diag.Problem{Cause: "the communication CSVs are only compared with each other, since the recordings have the same calls"})
	}
	all := []Run{}
	for _, one := range slices.SortedFunc(maps.Values(r.runs.byLabel), compareRuns) {
		var most uint64
		for _, e := range one.sizes.sorted() {
			if e.rows[listed] > most {
				most, one.UsualBytes = e.rows[listed], e.bytes
			}
			if !recorded {
				a := r.account(Key{Collective: nccl.AllReduce, Nodes: r.options.Nodes, Ranks: r.options.Ranks})
				a.perRow[listed], a.rounded = 1/float64(max(r.options.Ranks, 1)), a.rounded || e.rounded
				r.entry(a, e.bytes).rows[listed] += e.rows[listed]
			}
		}
		all = append(all, one.Run)
	}
	return all
}

func compareRuns(a, b *run) int {
	natural := func(a, b string) int { return cmp.Or(cmp.Compare(number(a), number(b)), cmp.Compare(a, b)) }
	return cmp.Or(natural(a.BatchSize, b.BatchSize), natural(a.SequenceLength, b.SequenceLength), cmp.Compare(a.Algorithm, b.Algorithm))
}
