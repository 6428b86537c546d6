package optimize

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/nccltests"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// Title names the shape and where it was measured.
func (g *Group) Title() string {
	var origin []string
	if g.Origin.Simulated && !strings.HasPrefix(g.Origin.Hardware, nccltests.SimulatedGPU) {
		origin = append(origin, "SIMULATED")
	}
	if g.Origin.Hardware != "" {
		origin = append(origin, g.Origin.Hardware)
	}
	if g.Origin.NCCLVersion != "" {
		origin = append(origin, "NCCL "+g.Origin.NCCLVersion)
	}
	if len(origin) == 0 {
		return g.Shape.String()
	}
	return fmt.Sprintf("%s (%s)", g.Shape, strings.Join(origin, ", "))
}

func showSize(bytes float64) string { return nccl.FormatSize(toSize(bytes)) }

// Interval shows the two ends of a gain.
func Interval(low, high float64) table.Cell {
	return table.Text(fmt.Sprintf("[%s, %s]", table.Percent(low), table.Percent(high)))
}

// inMetric turns a cost back into the unit of the column that it came from.
func (r Result) inMetric(g *Group, bytes uint64, cost float64) float64 {
	if r.Metric != measure.Bandwidth {
		return cost
	}
	return g.BusBandwidth(bytes, cost)
}

func (r Result) showMetric(v float64) string {
	switch r.Metric {
	case measure.Latency:
		return table.Micros(v)
	case measure.Bandwidth:
		return strconv.FormatFloat(v, 'f', 2, 64) + " GB/s"
	default:
		return strconv.FormatFloat(v, 'g', 4, 64)
	}
}

// SizeTable has a row for each measured size of a group.
func (r Result) SizeTable(g *Group) table.Table {
	columns := []table.Column{
		{Name: "size", Show: showSize}, {Name: "default", Show: r.showMetric}, {Name: "best", Show: r.showMetric}, {Name: "setting"},
		{Name: "gain", Show: table.Percent}, {Name: "95% interval"}, {Name: "verdict"},
	}
	if slices.ContainsFunc(g.Sizes, Size.mayLoseItsRule) {
		columns = append(columns, table.Column{Name: "if withheld"}, table.Column{Name: "gain then", Show: table.Percent})
	}
	var rows [][]table.Cell
	for _, size := range g.Sizes {
		row := []table.Cell{table.Int(size.Bytes), {}, {}, {}, {}, {}, table.Text(string(size.Verdict))}
		if size.Default != nil {
			row[1] = table.Float(r.inMetric(g, size.Bytes, size.Default.Cost))
		}
		if best := size.Best; best != nil {
			row[2], row[3] = table.Float(r.inMetric(g, size.Bytes, best.Cost)), table.Text(best.Setting.String())
			if best.Gain != nil {
				row[4], row[5] = table.Float(best.Gain.Value), Interval(best.Gain.Low, best.Gain.High)
			}
		}
		switch fallback := size.Fallback; {
		case !size.mayLoseItsRule():
		case fallback == nil:
			row = append(row, table.Text("default"), table.Float(0))
		case fallback.Gain == nil:
			row = append(row, table.Text(fallback.Setting.String()))
		default:
			row = append(row, table.Text(fallback.Setting.String()), table.Float(fallback.Gain.Value))
		}
		rows = append(rows, row)
	}
	return table.New("sizes", columns, rows)
}

func (s Size) mayLoseItsRule() bool {
	return (s.Verdict == Ruled || s.Verdict == Provisional) && s.Best != nil && s.Best.MayBeWithheld()
}

// RuleTable lists rules of one shape, with their evidence.
func RuleTable(all []rules.Rule) table.Table {
	var rows [][]table.Cell
	for i, r := range all {
		var notes []string
		if slices.ContainsFunc(all[:i], func(e rules.Rule) bool { return e.Bytes.Overlaps(r.Bytes) }) {
			notes = append(notes, "fallback")
		}
		if r.Evidence.Provisional {
			notes = append(notes, "provisional")
		}
		if r.Evidence.Simulated {
			notes = append(notes, "simulated")
		}
		row := []table.Cell{table.Text(r.Bytes.Sizes()), table.Text(r.Setting.String()), {}, {}, table.Text(strings.Join(notes, ", "))}
		if e := r.Evidence; e.Gain != 0 {
			row[2], row[3] = table.Float(e.Gain), Interval(e.GainLow, e.GainHigh)
		}
		rows = append(rows, row)
	}
	return table.New("rules", []table.Column{{Name: "rule for"}, {Name: "setting"}, {Name: "gain", Show: table.Percent}, {Name: "95% interval"}, {Name: "note"}}, rows)
}

// Conclusions are the sentences that go with a group's rules.
func (g *Group) Conclusions() (sentences []string) {
	const measureDefault = "Add a run with nothing forced and no rules."
	has := func(v Verdict) bool { return slices.ContainsFunc(g.Sizes, func(s Size) bool { return s.Verdict == v }) }
	switch {
	case len(g.Rules) > 0 && !g.HasDefault && !g.unsettled: // a tuning cut short has still validated its rules
		sentences = append(sentences, "NCCL's default was not measured, so no gain can be stated: these are the fastest of the settings tried, and may be slower than no rule.")
	case len(g.Rules) > 0:
	case g.unsettled:
		return []string{"No answer yet."}
	case len(g.scopes) == 0 && g.uncompared > 0:
		return []string{"Nothing to compare: NCCL's default was not measured at the sizes of the other settings, so older rules stand. " + measureDefault}
	case len(g.scopes) == 0:
		return []string{"Nothing to compare: only NCCL's default was measured."}
	case has(WithinNoise):
		sentences = append(sentences, "Nothing to gain: no setting beats NCCL's default by more than the noise. More runs would show smaller gains.")
	default:
		sentences = append(sentences, "Nothing to gain: NCCL's default stands.")
	}
	if g.uncompared > 0 && !g.unsettled {
		sentences = append(sentences, fmt.Sprintf("At %s a setting had nothing to be compared with, so older rules stand there. %s", diag.Count(g.uncompared, "size"), measureDefault))
	}
	if slices.ContainsFunc(g.Rules, func(r rules.Rule) bool { return r.Evidence.Provisional }) {
		sentences = append(sentences, "A provisional rule rests on a single run. Repeat the sweep, or confirm it with `nccltune tune verify`.")
	}
	return sentences
}

func (s *Saving) String() string {
	if s.TotalMicros == 0 || s.UnmeasuredCalls == s.Calls {
		return "No saving can be predicted: the measurements do not reach the workload's shapes and sizes, or have no default."
	}
	text := fmt.Sprintf("Predicted saving on the workload: %s of %s in communication (%s).", table.Micros(s.SavedMicros), table.Micros(s.TotalMicros), table.Percent(s.SavedMicros/s.TotalMicros))
	if s.SavedWithoutMicros != s.SavedMicros {
		text += fmt.Sprintf(" Without the pairs that NCCL may withhold: %s.", table.Percent(s.SavedWithoutMicros/s.TotalMicros))
	}
	if s.UnmeasuredCalls > 0 {
		text += fmt.Sprintf(" The measurements do not reach %s of %s.", table.Percent(s.UnmeasuredCalls/s.Calls), "its "+diag.Count(int(s.Calls), "call"))
	}
	return text
}

// WriteSummary writes the result for a terminal.
func (r Result) WriteSummary(w io.Writer) error {
	var out strings.Builder // which cannot fail
	for _, g := range r.Groups {
		fmt.Fprintf(&out, "%s, by %s\n\n", table.Printable(g.Title()), r.Metric)
		_ = table.WriteTerminal(&out, r.SizeTable(g))
		if out.WriteString("\n"); len(g.Rules) > 0 {
			_ = table.WriteTerminal(&out, RuleTable(g.Rules))
			out.WriteString("\n")
		}
		for _, sentence := range g.Conclusions() {
			out.WriteString(sentence + "\n\n")
		}
	}
	if r.Saving != nil {
		fmt.Fprintf(&out, "%s\n\n", r.Saving)
	}
	_, err := io.WriteString(w, out.String())
	return err
}
