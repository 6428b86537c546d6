// Package view presents a job's communication: as TraceLens' eight sheets,
// as the tables that those lack, and as a summary for a terminal, a page or a
// script. It computes nothing but aggregates, and opens no file.
package view

import (
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/traces/collectives"
	"github.com/nccltune/nccltune/internal/diag"
)

// Options choose the sheets and their units.
type Options struct {
	Detailed bool     // also the sheets with a row for each kernel or operation
	Heatmap  bool     // also nccl_all2allv_heatmap
	Metrics  []Metric // of the summaries
	Binary   bool     // "GB/s" is 2^30 bytes a second, as in TraceLens
}

// A Report is of one job.
type Report struct {
	Options
	job      *collectives.Job
	summary  *collectives.Summary
	problems []diag.Problem

	// The operations, each in one of these. Sheets leave out of their figures
	// those that are not Counted.
	synchronising, uneven, sends, others []*operation

	unsound []*operation // those with a Flag
}

type (
	operation = collectives.Operation
	member    = collectives.Member
)

// New takes the problems met in reading the job's traces, to keep them with it.
func New(job *collectives.Job, summary *collectives.Summary, problems []diag.Problem, options Options) *Report {
	r := &Report{Options: options, job: job, summary: summary, problems: problems}
	for _, op := range job.Operations {
		list := &r.others
		switch {
		case op.Synchronises:
			list = &r.synchronising
		case op.Kind == collectives.AllToAllV:
			list = &r.uneven
		case op.Kind == collectives.Send:
			list = &r.sends
		}
		*list = append(*list, op)
		if op.Flag != collectives.Sound {
			r.unsound = append(r.unsound, op)
		}
	}
	return r
}

// A sheet is made only if it is wanted.
type sheet struct {
	name   string
	wanted bool
	keys   int
	make   func() table.Table
	charts []table.Chart
}

func (r *Report) sheets() []sheet {
	uneven := len(r.uneven) > 0
	sends := len(r.sends) > 0
	split := []string{transferMS, waitingMS, unsplitMS}
	return []sheet{
		// TraceLens' sheets, in its order.
		{"nccl_summary_implicit_sync", true, 1, r.implicitSyncSummary, nil},
		{"nccl_summary_long", true, 1, r.longSummary, nil},
		{"nccl_summary_all2allv", uneven, 2, r.allToAllSummary, nil},
		{"nccl_all2allv_heatmap", r.Heatmap && len(r.job.Traffic.From) > 0, 2, r.heatmap, nil},
		{"nccl_long", r.Detailed, 3, r.long, nil},
		{"nccl_implicit_sync", r.Detailed, 1, r.implicitSync, nil},
		{"nccl_all2allv", r.Detailed && uneven, 1, r.allToAll, nil},
		{"straggler_summary", len(r.synchronising) > 0, 1, r.stragglers, nil},

		{"time_by_collective", true, 1, r.timeByCollective, []table.Chart{
			{Title: "Where communication time goes", X: "collective", Y: split, YLabel: "ms, all ranks"},
		}},
		{"time_by_size", true, 1, r.timeBySize, []table.Chart{
			{Title: "Bus bandwidth of the sizes that take most time", X: "call", Y: []string{busBandwidth},
				YLabel: "GB/s", MaxRows: briefRows},
		}},
		{"time_by_rank", true, 1, r.timeByRank, []table.Chart{
			{Title: "Transfer and waiting by rank", X: "rank", Y: split, YLabel: "ms"},
		}},
		{"overlap_by_rank", true, 1, r.overlapByRank, nil},
		{"overlap_by_step", true, 2, r.overlapBySteps, nil},
		{"nccl_summary_channels", true, 1, r.channels, nil},
		{"nccl_summary_other", len(r.others) > 0, 1, r.otherSummary, nil},
		{"nccl_summary_sendrecv", sends, 2, r.sendSummary, nil},
		{"nccl_sendrecv", r.Detailed && sends, 1, r.sendDetail, nil},
		{"nccl_summary_all2allv_transfer", uneven, 2, r.exchangeSummary, nil},
		{"nccl_all2allv_transfer", r.Detailed && uneven, 1, r.exchangeDetail, nil},
		{"nccl_flagged", true, 1, r.flagged, nil},
		{"process_groups", true, 1, r.groups, nil},
		{"traces", true, 1, r.traces, nil},
		{"notes", true, 0, r.notes, nil},
		{"time_by_step", true, 2, r.timeByStep, nil},
		{"straggler_causes", r.summary.Lateness != nil, 2, r.latenessSheet, nil},
	}
}

// Sheets returns those that the job and the options call for, and the names of
// those that they do not.
func (r *Report) Sheets() (sheets []table.Sheet, absent []string) {
	for _, s := range r.sheets() {
		if !s.wanted {
			absent = append(absent, s.name)
			continue
		}
		t := s.make()
		t.Name = s.name
		sheets = append(sheets, table.Sheet{Table: t, Keys: s.keys, Charts: s.charts})
	}
	return sheets, absent
}
