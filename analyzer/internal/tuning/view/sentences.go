package view

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/optimize"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/search"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/nccltests"
	"github.com/nccltune/nccltune/internal/lists"
	"github.com/nccltune/nccltune/internal/rules"
)

// title names a shape and where it was measured.
func title(g *optimize.Group) string {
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

const measureDefault = "Add a run with nothing forced and no rules."

const tooNoisy = "the runs are too noisy to judge, and could hide a large gain. " +
	"Measure with more runs, or on quieter nodes."

var conclusionTexts = map[optimize.Conclusion]string{
	optimize.RulesWithoutDefault: "NCCL's default was not measured, so no gain can be stated: " +
		"these are the fastest of the settings tried, and may be slower than no rule.",
	optimize.NoAnswer: "No answer yet.",
	optimize.DefaultMissing: "Nothing to compare: NCCL's default was not measured " +
		"at the sizes of the other settings. " + measureDefault,
	optimize.OnlyDefault: "Nothing to compare: only NCCL's default was measured.",
	optimize.TooNoisy:    "Could not tell: " + tooNoisy,
	optimize.NoGainAboveNoise: "Nothing to gain: no setting beats NCCL's default by more than the noise. " +
		"More runs would show smaller gains.",
	optimize.NoGain: "Nothing to gain: NCCL's default stands.",
}

// conclusions are the sentences that go with a group's rules.
func conclusions(g *optimize.Group) (sentences []string) {
	conclusion := g.Conclusion()
	if text := conclusionTexts[conclusion]; text != "" {
		sentences = append(sentences, text)
	}
	if conclusion == optimize.Gains && g.IsTooNoisy() {
		sentences = append(sentences, "At other sizes "+tooNoisy)
	}
	if g.Uncompared() > 0 && !g.Unsettled && conclusion != optimize.DefaultMissing {
		sentences = append(sentences, fmt.Sprintf(
			"At %s a setting had nothing to be compared with. %s",
			diag.Count(g.Uncompared(), "size"), measureDefault))
	}
	if slices.ContainsFunc(g.Rules, func(r rules.Rule) bool { return r.Evidence.Provisional }) {
		sentences = append(sentences,
			"A provisional rule rests on a single run. Repeat the sweep, or confirm it with `nccltune tune verify`.")
	}
	return sentences
}

// notAlwaysOffered follows the names of pairs that NCCL may withhold.
const notAlwaysOffered = "which NCCL offers only for some hardware and datatypes"

func pairsThatMayBeWithheld(all []rules.Rule) (names []string) {
	for _, r := range all {
		if r.MayBeWithheld() {
			names = append(names, r.Pair.String())
		}
	}
	return lists.Distinct(names)
}

func describeSaving(s *optimize.Saving, groups optimize.Groups) string {
	if s.TotalMicros == 0 || s.UnmeasuredCalls == s.Calls {
		return "No saving can be predicted: " +
			"the measurements do not reach the workload's shapes and sizes, or have no default."
	}
	text := fmt.Sprintf("Predicted saving on the workload: %s of %s in communication (%s).",
		table.Micros(s.SavedMicros), table.Micros(s.TotalMicros), diag.Percent(s.SavedMicros/s.TotalMicros))
	if s.UnmeasuredCalls > 0 {
		text += fmt.Sprintf(" Of its %s, %s are of sizes or shapes that were not measured.",
			diag.Count(int(s.Calls), "call"), diag.Percent(s.UnmeasuredCalls/s.Calls))
	}
	if s.SavedWithoutMicros != s.SavedMicros {
		pairs := strings.Join(pairsThatMayBeWithheld(groups.Rules()), " and ")
		text += fmt.Sprintf(" The rules use %s, %s; where it does not, the saving is %s.",
			pairs, notAlwaysOffered, diag.Percent(s.SavedWithoutMicros/s.TotalMicros))
	}
	return text
}

func describeJob(c *search.JobComparison) string {
	if c.Failure != "" {
		return "With the rules, the job " + c.Failure + "."
	}
	if c.Gain == nil {
		return "The budget left no room to compare the job."
	}
	verdict := "no clear difference"
	if c.Gain.Low > 0 {
		verdict = "faster"
	} else if c.Harmed() {
		verdict = "slower"
	}
	if ratio, isLarge := optimize.TimesSlower(c.Gain.Value); isLarge {
		return fmt.Sprintf("The job, in %d runs each way: %s with the rules. It is %.1f times slower (95%% interval %s).",
			len(c.With), verdict, ratio, timesInterval(c.Gain))
	}
	way := "less"
	change := *c.Gain
	if change.Value < 0 {
		way = "more"
		change = optimize.Gain{Value: -change.Value, Low: -change.High, High: -change.Low}
	}
	return fmt.Sprintf("The job, in %d runs each way: %s with the rules. It takes %s %s time (95%% interval %s to %s).",
		len(c.With), verdict, diag.Percent(change.Value), way, diag.Percent(change.Low), diag.Percent(change.High))
}

// remarks close a tuning or a verification.
func remarks(r *search.Result) (all []string) {
	for _, u := range slices.Concat(r.Unmeasured, r.Untuned) {
		all = append(all, "Not tuned: "+u.String()+".")
	}
	if r.Job != nil {
		all = append(all, describeJob(r.Job))
	}
	if r.Saving != nil {
		all = append(all, describeSaving(r.Saving, r.Groups))
	}
	if r.Saving != nil && keepsVariables(r.Variables) {
		all = append(all, "That saving is the rules' alone, and leaves out the gain of the variables.")
	}
	if r.ShareOfSends > 0 {
		all = append(all, describeShareOfSends(r.ShareOfSends))
	}
	if r.Baseline != "" {
		all = append(all, "The default here is the tuner "+r.Baseline+": gains are measured against it, "+
			"and it still decides where no rule fires.")
	}
	if r.TimedUnder != "" {
		rest := "Give --job-metric to judge the rules on the job without it."
		if r.Job != nil {
			rest = "The job as a whole was compared without it."
		}
		all = append(all, "The calls were timed under "+r.TimedUnder+", which changes how NCCL runs broadcasts. "+rest)
	}
	if r.Resumed == r.Launches {
		all = append(all, "This is the result of an earlier run. If the cluster or NCCL has changed since, use --restart.")
	}
	if len(r.Unfinished) > 0 {
		all = append(all, "The budget was too small to finish tuning "+strings.Join(r.Unfinished, " and ")+
			". Run again with a larger --budget or allocation: what is done is kept.")
	}
	return all
}

func effort(r *search.Result) string {
	text := diag.Count(r.Launches, "launch") + " in " + runner.FormatSeconds(r.Seconds)
	if r.Resumed > 0 {
		text += fmt.Sprintf(", %d of them from the journal", r.Resumed)
	}
	return text
}
