package view

import (
	"fmt"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/output/page"
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/stats"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/plan"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/search"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/rules"
)

// addHeadline gives the answer in a few figures. The one nearest to the user's
// concern leads: the job's, else the workload's, else a rule's.
func addHeadline(p *page.Page, r *search.Result) {
	groups := r.Groups
	job := r.Job
	saving := r.Saving
	if r.Simulated() || slices.ContainsFunc(groups, func(g *optimize.Group) bool { return g.Origin.Simulated }) {
		const text = "These figures come from a simulated cluster, not from GPUs."
		p.Add(page.Callout{Tone: page.Warning, Title: "Simulated", Text: text})
	}
	var facts page.Facts
	switch {
	case job != nil && job.Failure != "":
		facts = page.Facts{{Label: "The job", Value: "Failed", Note: "with the rules, so none is kept"}}
	case job != nil && job.Gain != nil:
		facts = jobFacts(job)
	case saving != nil && saving.SavedMicros > 0:
		facts = workloadFacts(saving)
	default:
		facts = ruleFacts(groups.Rules())
	}
	if keepsVariables(r.Variables) && len(facts) > 0 {
		facts[0].Label += ", by rules alone"
	}
	count := page.Fact{Label: "Rules", Value: fmt.Sprint(len(groups.Rules()))}
	if len(groups) > 0 {
		count.Note = "for " + diag.Count(len(groups), "shape")
	}
	p.Add(slices.Concat(variableFacts(r.Variables), facts, page.Facts{count}))
	if slices.ContainsFunc(groups, (*optimize.Group).IsTooNoisy) {
		const text = "Some of the runs differ so much that they could hide a large gain."
		p.Add(page.Callout{Tone: page.Warning, Title: "Too noisy to judge", Text: text})
	}
}

// describeChange reads "12.0% less time", "3.0% more time" or "2.5 times slower".
func describeChange(gain float64) string {
	if _, isLarge := optimize.TimesSlower(gain); isLarge {
		return showGain(gain)
	}
	if gain < 0 {
		return diag.Percent(-gain) + " more time"
	}
	return diag.Percent(gain) + " less time"
}

func jobFacts(c *search.JobComparison) page.Facts {
	lead := page.Fact{Label: "The job", Value: describeChange(c.Gain.Value)}
	lead.Note = fmt.Sprintf("measured in %d runs each way", len(c.With))
	if c.Gain.Low <= 0 && !c.Harmed() {
		lead.Note = lead.Value + ", which is within the noise"
		lead.Value = "No clear difference"
	}
	show := func(value float64) string { return fmt.Sprintf("%.5g", value) }
	unit := "the mean of " + diag.Quote(c.Metric)
	if c.Metric == plan.WallTime {
		show = func(seconds float64) string { return table.Micros(1e6 * seconds) }
		unit = "the whole run"
	} else if c.HigherIsBetter {
		unit += "; higher is better"
	}
	return page.Facts{
		lead,
		{Label: "Before", Value: show(stats.GeometricMean(c.Without)), Note: unit},
		{Label: "After", Value: show(stats.GeometricMean(c.With)), Note: "with the rules"},
	}
}

func workloadFacts(s *optimize.Saving) page.Facts {
	lead := page.Fact{
		Label: "The workload", Value: describeChange(s.SavedMicros / s.TotalMicros), Note: "in communication, predicted",
	}
	return page.Facts{
		lead,
		{Label: "Before", Value: table.Micros(s.TotalMicros), Note: "in communication"},
		{Label: "After", Value: table.Micros(s.TotalMicros - s.SavedMicros), Note: "predicted"},
	}
}

// ruleFacts give the largest gain, and that of a pair which is always offered if it is another.
func ruleFacts(all []rules.Rule) (facts page.Facts) {
	best := largestGain(all)
	if best.Evidence.Gain <= 0 {
		return nil
	}
	facts = page.Facts{gainFact("Largest gain", best)}
	if !best.MayBeWithheld() {
		return facts
	}
	facts[0].Note += ", with " + best.Pair.String() + ", " + notAlwaysOffered
	const label = "With only what is always offered"
	sure := largestGain(slices.DeleteFunc(all, rules.Rule.MayBeWithheld))
	if sure.Evidence.Gain <= 0 {
		return append(facts, page.Fact{Label: label, Value: "No gain"})
	}
	return append(facts, gainFact(label, sure))
}

func largestGain(all []rules.Rule) (best rules.Rule) {
	for _, r := range all {
		if r.Evidence.Gain > best.Evidence.Gain {
			best = r
		}
	}
	return best
}

func gainFact(label string, r rules.Rule) page.Fact {
	note := fmt.Sprintf("%s, %s", r.Collective, r.Bytes.Sizes())
	return page.Fact{Label: label, Value: describeChange(r.Evidence.Gain), Note: note}
}
