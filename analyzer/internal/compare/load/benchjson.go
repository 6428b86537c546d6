package load

import (
	"bytes"
	"encoding/json"
	"io"
	"strconv"

	"github.com/nccltune/nccltune/analyzer/internal/compare"
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/view"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/textfile"
	"github.com/nccltune/nccltune/internal/nccl"
)

// readBenchJSON adds what `bench --json` printed, once or several times over. The samples enter the
// set as a performance CSV does, so that they are checked, and a copy is found, in the same way.
func readBenchJSON(set *measure.Set, path string, text io.Reader) error {
	var samples []measure.Sample
	decoder := json.NewDecoder(io.LimitReader(textfile.Decode(text), maxPiped))
	for run := 1; decoder.More(); run++ {
		var launch struct {
			Tables []view.BenchTable `json:"tables"`
		}
		if err := decoder.Decode(&launch); err != nil {
			const cure = "give the whole output of `nccltune bench --json`"
			return diag.Problem{File: path, Cause: "the JSON cannot be read: " + err.Error(), Cure: cure}
		}
		for _, t := range launch.Tables {
			more, err := benchSamples(t, path+"#"+strconv.Itoa(run))
			if err != nil {
				return diag.At(path, 0, err)
			}
			samples = append(samples, more...)
			for _, rank := range t.Ranks {
				compare.Include(&set.Hosts, rank.Host)
			}
		}
	}
	var csv bytes.Buffer
	if err := table.WriteCSV(&csv, measure.Table(samples)); err != nil {
		return err
	}
	return set.ReadStream(path, &csv, measure.Labels{})
}

func benchSamples(t view.BenchTable, run string) (samples []measure.Sample, err error) {
	collective, err := nccl.ParseCollective(t.Collective)
	if err != nil {
		return nil, err
	}
	like := measure.Sample{
		Setting: nccl.DefaultSetting, Ran: nccl.DefaultSetting, Run: run, Datatype: t.Datatype,
		Variables: measure.UnknownVariables, Origin: measure.Origin{NCCLVersion: t.NCCLVersion, Simulated: t.Simulated},
	}
	var shape nccl.Shape
	hosts := map[string]bool{}
	for _, rank := range t.Ranks {
		if rank.Group == t.Ranks[0].Group {
			hosts[rank.Host] = true
			shape = nccl.Shape{Nodes: len(hosts), Ranks: shape.Ranks + 1}
			like.Hardware = rank.GPU
		}
	}
	nodes, ranks := shape.Stored()
	like.Shape = measure.NewShape(collective, nodes, ranks)
	add := func(bytes uint64, inPlace bool, timing view.BenchTiming) {
		s := like
		s.Bytes = bytes
		s.Placement = measure.PlacementOf(inPlace)
		s.Values[measure.Latency] = timing.Micros
		s.Wrong = measure.Unchecked
		if timing.Wrong != nil {
			s.Wrong = *timing.Wrong
		}
		samples = append(samples, s)
	}
	for _, row := range t.Rows {
		add(row.Bytes, false, row.OutOfPlace)
		add(row.Bytes, true, row.InPlace)
	}
	return samples, nil
}
