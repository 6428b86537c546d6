package view

import (
	"math"

	"github.com/nccltune/nccltune/analyzer/internal/traces/collectives"
	"github.com/nccltune/nccltune/internal/diag"
)

// JSON is the summary for scripts. Times are sums over the ranks, but for those of steps.
type JSON struct {
	WorldSize int  `json:"world_size"`
	Simulated bool `json:"simulated"`
	jsonTime
	Operations  int              `json:"operations"`
	Flagged     int              `json:"flagged_operations"`
	Straggler   *int             `json:"straggler"`
	LateNode    []int            `json:"late_node_ranks"`
	Answers     []string         `json:"answers"`
	Caveats     []string         `json:"caveats"`
	Warnings    []diag.Problem   `json:"warnings"`
	Collectives []jsonCollective `json:"collectives"`
	Ranks       []jsonRank       `json:"ranks"`
	Sizes       []jsonSize       `json:"sizes"`
	MeanStep    *jsonBreakdown   `json:"mean_step"`
	Steps       []jsonStep       `json:"steps"`
	Lateness    *jsonLateness    `json:"lateness"`
}

type jsonTime struct {
	Kernels  int     `json:"kernels"`
	Total    float64 `json:"total_us"`
	Transfer float64 `json:"transfer_us"`
	Waiting  float64 `json:"waiting_us"`
	Unsplit  float64 `json:"not_split_us"`
	Exposed  float64 `json:"exposed_us"`
}

type jsonCollective struct {
	Collective string `json:"collective"`
	Operations int    `json:"operations"`
	jsonTime
}

type jsonRank struct {
	Rank int    `json:"rank"`
	File string `json:"file"`
	Host string `json:"host,omitempty"`
	jsonTime
	Last        int     `json:"arrived_last"`
	Caused      float64 `json:"waiting_caused_us"`
	ClockOffset float64 `json:"clock_offset_us"`
}

type jsonSize struct {
	Collective   string   `json:"collective"`
	Bytes        int64    `json:"bytes"`
	Ranks        *int     `json:"ranks"`
	Nodes        *int     `json:"nodes"`
	Operations   int      `json:"operations"`
	Latency      float64  `json:"median_latency_us"`
	Transfer     float64  `json:"transfer_us"`
	BusBandwidth *float64 `json:"bus_bandwidth_gbps"`
	LowerBound   bool     `json:"lower_bound"`
	Tunable      bool     `json:"tunable"`
	Bypass       string   `json:"bypass,omitempty"`
}

func timeInJSON(t collectives.Time) jsonTime {
	return jsonTime{t.Kernels, t.Total() / 1e3, t.Transfer / 1e3, t.Waiting / 1e3, t.Unsplit / 1e3, t.Exposed() / 1e3}
}

// orNull gives null for a number that is not known.
func orNull[N int | float64](n N, known bool) *N {
	if !known {
		return nil
	}
	return &n
}

// JSON gives lists that are empty, never null.
func (r *Report) JSON() JSON {
	s := r.summary
	j := JSON{
		WorldSize: r.job.WorldSize, Simulated: r.job.Simulated(), jsonTime: timeInJSON(s.Time),
		Operations: len(r.job.Operations), Flagged: len(r.unsound),
		Answers: append([]string{}, r.answers()...), Caveats: append([]string{}, r.job.Caveats...),
		Warnings: append([]diag.Problem{}, r.problems...),
		LateNode: []int{}, Collectives: []jsonCollective{}, Sizes: []jsonSize{},
		Steps: []jsonStep{}, Lateness: latenessInJSON(s.Lateness),
	}
	for _, step := range s.Steps {
		j.Steps = append(j.Steps, stepInJSON(step))
	}
	if len(s.Steps) > 0 {
		j.MeanStep = new(breakdownInJSON(s.MeanStep()))
	}
	if s.Straggler {
		j.Straggler = &s.Latest.Trace.Rank
	}
	if s.LateNode != nil {
		j.LateNode = s.LateNode.Ranks
	}
	for _, t := range s.Collectives {
		j.Collectives = append(j.Collectives, jsonCollective{t.Name, t.Operations, timeInJSON(t.Time)})
	}
	for _, t := range s.Ranks {
		j.Ranks = append(j.Ranks, jsonRank{
			t.Trace.Rank, t.Source, t.Host, timeInJSON(t.Time), t.Last, t.Caused / 1e3, micros(t.Correction().Offset),
		})
	}
	for _, t := range s.Sizes {
		bandwidth := orNull(r.gigabytes(t.BusBandwidth), !math.IsNaN(t.BusBandwidth))
		j.Sizes = append(j.Sizes, jsonSize{
			t.Kind.String(), t.Bytes, orNull(t.Ranks, t.Ranks > 0), orNull(t.Nodes, t.Nodes > 0), t.Operations,
			t.Latency / 1e3, t.Moving / 1e3, bandwidth, t.LowerBound, t.Tunable(), string(t.Bypass),
		})
	}
	return j
}
