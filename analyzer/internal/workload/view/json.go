package view

import (
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/workload"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
)

// JSON is what --json prints. Scripts depend on its names and their order.
type JSON struct {
	Total         jsonTraffic        `json:"total"`
	Untunable     jsonTraffic        `json:"untunable"`
	Rules         []jsonRule         `json:"rules"`
	Disagreements []jsonDisagreement `json:"disagreements"`
	Arrivals      []jsonArrival      `json:"arrivals"`
	Runs          []jsonRun          `json:"runs"`
	Simulated     bool               `json:"simulated"`
	Dropped       uint64             `json:"dropped_rows"`
	Inputs        []jsonInput        `json:"inputs"`
	Warnings      []diag.Problem     `json:"warnings"`
	Share         float64            `json:"dominant_share"`
	Dominant      []jsonHotspot      `json:"dominant"`
	Groups        []jsonGroup        `json:"groups"`
}

type (
	jsonTraffic struct {
		Calls      uint64  `json:"calls"`
		TotalBytes float64 `json:"total_bytes"`
		Micros     float64 `json:"time_us"`
		Basis      string  `json:"time_basis"`
	}
	jsonKey struct {
		Collective string `json:"collective"`
		Nodes      int    `json:"nodes"`
		Ranks      int    `json:"ranks"`
		Bypass     string `json:"bypass,omitempty"`
	}
	jsonGroup struct {
		jsonKey
		jsonTraffic
		Sizes     []jsonSize  `json:"sizes"`
		Merged    []jsonSize  `json:"merged,omitempty"`
		Offered   []nccl.Pair `json:"offered,omitempty"`
		Tunable   bool        `json:"tunable"`
		Dominant  []uint64    `json:"dominant_bytes"`
		Histogram []jsonBin   `json:"histogram"`
	}
	jsonSize struct {
		Bytes uint64 `json:"bytes"`
		jsonTraffic
		BusGBps  float64   `json:"bus_gbps,omitempty"`
		Settings []jsonUse `json:"settings,omitempty"`
	}
	jsonUse struct {
		nccl.Setting
		Share      float64 `json:"share"`
		MeanMicros float64 `json:"mean_time_us,omitempty"`
	}
	jsonHotspot struct {
		jsonKey
		jsonSize
	}
	jsonBin struct {
		From uint64 `json:"from_bytes"`
		jsonTraffic
	}
	jsonRule struct {
		Digest string `json:"digest"`
		Line   int    `json:"line"`
		Rule   string `json:"rule"`
		Calls  uint64 `json:"calls"`
		Status string `json:"status"`
		Why    string `json:"why,omitempty"`
	}
	jsonDisagreement struct {
		Kind    string     `json:"kind"`
		Subject string     `json:"subject"`
		Sides   []jsonSide `json:"sides"`
	}
	jsonSide struct {
		What  string   `json:"what"`
		Ranks []string `json:"ranks"`
	}
	jsonArrival struct {
		Rank        int     `json:"rank"`
		Host        string  `json:"host"`
		Collectives uint64  `json:"collectives"`
		Last        uint64  `json:"arrived_last"`
		DelayMicros float64 `json:"delay_us"`
		GPUMicros   float64 `json:"gpu_time_us"`
	}
	jsonRun struct {
		Algorithm      string  `json:"algorithm"`
		BatchSize      string  `json:"batch_size"`
		SequenceLength string  `json:"sequence_length"`
		Rows           uint64  `json:"rows"`
		TotalBytes     float64 `json:"total_bytes"`
		MinBytes       uint64  `json:"min_bytes"`
		UsualBytes     uint64  `json:"usual_bytes"`
		MaxBytes       uint64  `json:"max_bytes"`
	}
	jsonInput struct {
		Path    string `json:"path"`
		Kind    string `json:"kind"`
		Rows    uint64 `json:"rows"`
		Dropped uint64 `json:"dropped_rows"`
	}
)

// JSON has everything. Its lists are empty, never null.
func (v View) JSON() JSON {
	return JSON{
		Total:         trafficJSON(v.Total),
		Untunable:     trafficJSON(v.Untunable),
		Rules:         table.Map(v.Rules, func(u workload.RuleUse) jsonRule { return jsonRule(u) }),
		Disagreements: table.Map(v.Disagreements, disagreementJSON),
		Arrivals:      table.Map(v.Arrivals, func(a workload.Arrival) jsonArrival { return jsonArrival(a) }),
		Runs:          table.Map(v.Runs, runJSON),
		Simulated:     v.Simulated,
		Dropped:       v.Dropped(),
		Inputs:        table.Map(v.Inputs, func(in workload.Input) jsonInput { return jsonInput(in) }),
		Warnings:      append([]diag.Problem{}, v.Warnings...),
		Share:         v.Share,
		Dominant: table.Map(v.Dominant(v.Share), func(h workload.Hotspot) jsonHotspot {
			return jsonHotspot{keyJSON(h.Key), sizeJSON(h.Size)}
		}),
		Groups: table.Map(v.Groups, v.groupJSON),
	}
}

func (v View) groupJSON(g workload.Group) jsonGroup {
	return jsonGroup{
		jsonKey:     keyJSON(g.Key),
		jsonTraffic: trafficJSON(g.Traffic),
		Sizes:       table.Map(g.Sizes, sizeJSON),
		Merged:      table.Map(g.Merged, sizeJSON),
		Offered:     g.Offered,
		Tunable:     g.Tunable(),
		Dominant:    table.Map(g.Dominant(v.Share), func(h workload.Hotspot) uint64 { return h.Bytes }),
		Histogram: table.Map(g.Histogram(), func(b workload.Bin) jsonBin {
			return jsonBin{b.From, trafficJSON(b.Traffic)}
		}),
	}
}

func disagreementJSON(d workload.Disagreement) jsonDisagreement {
	sides := table.Map(d.Sides, func(s workload.Side) jsonSide { return jsonSide(s) })
	return jsonDisagreement{d.Kind, d.Subject, sides}
}

func runJSON(r workload.Run) jsonRun {
	return jsonRun{
		r.Algorithm, r.BatchSize, r.SequenceLength, r.Rows, r.TotalBytes, r.MinBytes, r.UsualBytes, r.MaxBytes,
	}
}

func keyJSON(k workload.Key) jsonKey {
	return jsonKey{k.Collective.String(), k.Nodes, k.Ranks, k.Bypass}
}

func trafficJSON(t workload.Traffic) jsonTraffic {
	return jsonTraffic{t.Calls, t.TotalBytes, t.Micros, t.Basis.String()}
}

func sizeJSON(s workload.Size) jsonSize {
	settings := table.Map(s.Settings, func(u workload.Use) jsonUse { return jsonUse(u) })
	return jsonSize{s.Bytes, trafficJSON(s.Traffic), s.BusGBps, settings}
}
