package analysis

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/workload"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/calllog"
	"github.com/nccltune/nccltune/internal/nccl"
)

// maxLabels is far above any sweep of batch sizes, lengths and algorithms.
const maxLabels = 10_000

// runs keeps a ledger apart, with an account for each label.
type runs struct {
	ledger
	byLabel   map[calllog.Label]*run
	lastLabel *calllog.Label
	last      *run
}

type run struct {
	workload.Run
	sizes account
}

// AddAllReduce takes a row of a communication CSV.
func (a *Analysis) AddAllReduce(row calllog.AllReduce) error {
	if row.Label != a.runs.lastLabel {
		if err := a.runs.switchTo(row); err != nil {
			return err
		}
	}
	r := a.runs.last
	r.Rows++
	r.TotalBytes += float64(row.Bytes)
	r.MinBytes = min(r.MinBytes, row.Bytes)
	r.MaxBytes = max(r.MaxBytes, row.Bytes)
	a.runs.entry(&r.sizes, row.Bytes).rows[listed]++
	return nil
}

func (all *runs) switchTo(row calllog.AllReduce) error {
	r := all.byLabel[*row.Label]
	if r == nil {
		if len(all.byLabel) == maxLabels {
			const text = "there are more than the limit of %d combinations of algorithm, batch size and sequence length"
			return diag.Problem{Cause: fmt.Sprintf(text, maxLabels), Cure: "check the columns"}
		}
		r = &run{workload.Run{Label: *row.Label, MinBytes: row.Bytes}, account{entries: map[uint64]*entry{}}}
		all.byLabel[*row.Label] = r
	}
	all.lastLabel = row.Label
	all.last = r
	return nil
}

// finishRuns also books the sizes, unless recordings, which know the
// communicators, show the same calls.
func (a *Analysis) finishRuns() (all []workload.Run) {
	recorded := slices.ContainsFunc(a.members, func(m *member) bool { return m.accounts[nccl.AllReduce].rows > 0 })
	if recorded && len(a.runs.byLabel) > 0 {
		a.warn("the communication CSVs are only compared with each other, since the recordings have the same calls", "")
	}
	for _, r := range slices.SortedFunc(maps.Values(a.runs.byLabel), compareRuns) {
		sizes := r.sizes.sorted()
		usual := slices.MaxFunc(sizes, func(e, f *entry) int { return cmp.Compare(e.rows[listed], f.rows[listed]) })
		r.UsualBytes = usual.bytes
		all = append(all, r.Run)
		if recorded {
			continue
		}
		account := a.account(workload.Key{Collective: nccl.AllReduce, Shape: a.options.Shape})
		account.perRow[listed] = 1 / float64(max(a.options.Ranks, 1))
		account.rounded = account.rounded || r.sizes.rounded
		for _, e := range sizes {
			a.entry(account, e.bytes).rows[listed] += e.rows[listed]
		}
	}
	return all
}

func compareRuns(r, s *run) int {
	batch, length := r.Numbers()
	otherBatch, otherLength := s.Numbers()
	return cmp.Or(
		cmp.Compare(batch, otherBatch), cmp.Compare(r.BatchSize, s.BatchSize),
		cmp.Compare(length, otherLength), cmp.Compare(r.SequenceLength, s.SequenceLength),
		cmp.Compare(r.Algorithm, s.Algorithm))
}
