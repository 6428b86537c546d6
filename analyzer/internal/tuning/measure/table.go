package measure

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// Table is the performance CSV. Reading it back gives the same samples and
// failures. A failure is a row of size 0. The columns from its own on are there only if a row needs one.
func Table(samples []Sample, failures ...Failure) table.Table {
	t := table.Table{Name: "measurements"}
	columns := csvColumns[:lastColumn(samples, failures)+1]
	for _, c := range columns {
		t.Columns = append(t.Columns, table.Column{Name: c.Name})
	}
	t.Rows = func(yield func([]table.Cell) bool) {
		for _, s := range samples {
			if !yield(sampleRow(s)[:len(columns)]) {
				return
			}
		}
		for _, f := range failures {
			row := sampleRow(Sample{Shape: f.Shape, Setting: f.Setting, Ran: nccl.DefaultSetting, Wrong: Unchecked})
			row[colLatency] = table.Int(0)
			row[colFailure] = table.Text(f.Why)
			if !yield(row[:len(columns)]) {
				return
			}
		}
	}
	return t
}

func lastColumn(samples []Sample, failures []Failure) int {
	hasVariables := func(s Sample) bool { return s.Variables != "" && s.Variables != UnknownVariables }
	switch {
	case needOptions(samples):
		return colOptions
	case slices.ContainsFunc(samples, hasVariables):
		return colVariables
	case len(failures) > 0:
		return colFailure
	}
	return colSimulated
}

// needOptions reports whether some sample has an option, other than a layout that all of its shape share.
func needOptions(samples []Sample) bool {
	first := map[Shape]string{}
	for i := range samples {
		s := &samples[i]
		if s.Options == "" || s.Options == first[s.Shape] {
			continue
		}
		options, _ := nccl.ParseVariables(s.Options) // which is how they were written
		if first[s.Shape] != "" || len(options.Without(layoutOptions...)) > 0 {
			return true
		}
		first[s.Shape] = s.Options
	}
	return false
}

func sampleRow(s Sample) []table.Cell {
	row := make([]table.Cell, len(csvColumns))
	copy(row, []table.Cell{
		table.Text(s.Collective.String()), table.Int(s.Bytes), table.Text(s.Setting.Algorithm.String()),
		table.Text(s.Setting.Protocol.String()),
		table.Int(cmp.Or(s.Setting.Channels, rules.Any)), table.Int(s.Nodes), table.Int(s.Ranks),
		table.Int(s.PipeOps), table.Int(s.RegBuff),
	})
	for m, v := range s.Values {
		if v > 0 {
			row[metricColumns[m]] = table.Float(v)
		}
	}
	row[colRun] = table.Text(s.Run)
	row[colPlacement] = table.Text(s.Placement)
	row[colDatatype] = table.Text(s.Datatype)
	row[colHardware] = table.Text(s.Hardware)
	row[colVersion] = table.Text(s.NCCLVersion)
	row[colVariables] = table.Text(s.Variables)
	row[colOptions] = table.Text(s.Options)
	if s.Wrong != Unchecked {
		row[colWrong] = table.Int(s.Wrong)
	}
	if s.Ran.Exact() {
		row[colRan] = table.Text(fmt.Sprintf("%s/%d", s.Ran.Pair, s.Ran.Channels))
	}
	if s.Simulated {
		row[colSimulated] = table.Text("yes")
	}
	return row
}
