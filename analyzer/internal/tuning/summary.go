package tuning

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/nccltune/nccltune/analyzer/internal/output/page"
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/internal/diag"
)

// Simulated reports whether any measurement was.
func (r *Result) Simulated() bool {
	return slices.ContainsFunc(r.Samples, func(s measure.Sample) bool { return s.Simulated })
}

// Count is how many rules have a status.
func (r *Result) Count(status Status) (n int) {
	for _, c := range r.Checks {
		if c.Status == status {
			n++
		}
	}
	return n
}

func checkTable(checks []*Check) table.Table {
	var rows [][]table.Cell
	for _, c := range checks {
		row := []table.Cell{
			table.Text(c.Rule.Collective.String() + ", " + c.Rule.Shape()), table.Text(c.Rule.Bytes.Sizes()), table.Text(c.Rule.Setting.String()),
			{}, {}, table.Int(c.Runs), table.Text(string(c.Status)), table.Text(c.Why),
		}
		if c.Gain != nil {
			row[3], row[4] = table.Float(c.Gain.Value), optimize.Interval(c.Gain.Low, c.Gain.High)
		}
		rows = append(rows, row)
	}
	return table.New("validation", []table.Column{
		{Name: "calls"}, {Name: "sizes"}, {Name: "setting"}, {Name: "gain", Show: table.Percent}, {Name: "95% interval"}, {Name: "runs"}, {Name: "status"}, {Name: "why"},
	}, rows)
}

func (r *Result) dropped() []*Check {
	return slices.DeleteFunc(slices.Clone(r.Checks), func(c *Check) bool { return c.Status == Holds })
}

func roundSeconds(seconds float64) time.Duration {
	return time.Duration(seconds * float64(time.Second)).Round(100 * time.Millisecond)
}

func (r *Result) effort() string {
	s := fmt.Sprintf("%s in %s", diag.Count(r.Launches, "launch"), roundSeconds(r.Seconds))
	if r.Resumed > 0 {
		s += fmt.Sprintf(", %d of them from the journal", r.Resumed)
	}
	return s
}

// remarks are the sentences that close a summary.
func (r *Result) remarks() (all []string) {
	if r.Saving != nil {
		all = append(all, r.Saving.String())
	}
	if r.Job != nil {
		all = append(all, r.Job.String())
	}
	if r.Resumed == r.Launches {
		all = append(all, "Nothing was measured this time. If the cluster or NCCL has changed since, use --restart.")
	}
	if len(r.Unfinished) > 0 {
		all = append(all, "The budget was too small to finish tuning "+strings.Join(r.Unfinished, " and ")+". Run again with a larger --budget: what is done is kept.")
	}
	return all
}

func (r *Result) writeRemarks(out *strings.Builder) {
	for _, remark := range r.remarks() {
		out.WriteString(table.Printable(remark) + "\n")
	}
	if out.WriteString(r.effort() + ".\n"); r.Simulated() {
		out.WriteString("These figures are SIMULATED: no GPU was involved.\n")
	}
}

// WriteSummary writes a tuning for a terminal.
func (r *Result) WriteSummary(w io.Writer) error {
	var out strings.Builder // which cannot fail
	for _, g := range r.Groups {
		if out.WriteString(table.Printable(g.Title()) + "\n\n"); len(g.Rules) > 0 {
			_ = table.WriteTerminal(&out, optimize.RuleTable(g.Rules))
			out.WriteString("\n")
		}
		for _, sentence := range g.Conclusions() {
			out.WriteString(sentence + "\n\n")
		}
	}
	if dropped := r.dropped(); len(dropped) > 0 {
		out.WriteString("Dropped in validation:\n\n")
		_ = table.WriteTerminal(&out, checkTable(dropped))
		out.WriteString("\n")
	}
	r.writeRemarks(&out)
	_, err := io.WriteString(w, out.String())
	return err
}

// WriteChecks writes a verification for a terminal.
func (r *Result) WriteChecks(w io.Writer) error {
	var out strings.Builder
	_ = table.WriteTerminal(&out, checkTable(r.Checks))
	fmt.Fprintf(&out, "\nOf %s: %d hold, %d stale, %d not tested.\n", diag.Count(len(r.Checks), "rule"), r.Count(Holds), r.Count(Stale), r.Count(NotTested))
	if r.Count(Stale) > 0 {
		out.WriteString("Tune again with `nccltune tune --restart`.\n")
	}
	r.writeRemarks(&out)
	_, err := io.WriteString(w, out.String())
	return err
}

// Page shows a tuning, with the config and the lines that apply it.
func (r *Result) Page(config, usage string) *page.Page {
	p := &page.Page{Title: "NCCL tuning", Subtitle: r.effort() + ". The gains of rules are from fresh runs against no plugin."}
	plain := r.Result
	plain.Saving = nil // among the remarks
	p.Add(plain.Headline()...)
	for _, remark := range r.remarks() {
		p.Add(page.Callout{Tone: page.Info, Text: remark})
	}
	for _, g := range r.Groups {
		p.Add(r.Section(g)...)
	}
	if len(r.Checks) > 0 {
		p.Add(page.Heading("Validation"), page.Table{Table: checkTable(r.Checks)})
	}
	if usage != "" {
		p.Add(page.Heading("For the job script"), page.Code(usage), page.Details{Summary: "The config", Blocks: []page.Block{page.Code(config)}})
	}
	return p
}
