package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/traces/collectives"
	"github.com/nccltune/nccltune/analyzer/internal/traces/kineto"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/lists"
)

type cause = collectives.Cause

var causePhrases = map[collectives.CauseKind]string{
	collectives.SlowerKernels:      "slower kernels",
	collectives.MoreWork:           "more work",
	collectives.LateLaunch:         "an idle GPU behind a late launch",
	collectives.Copies:             "copies",
	collectives.OtherCommunication: "other communication",
	collectives.OtherIdle:          "an idle GPU that no late launch explains",
	collectives.BeforeTrace:        "a lag from before its trace begins",
}

// latenessAnswer names the causes that are a tenth of the delay or more.
func (r *Report) latenessAnswer() string {
	s := r.summary
	l := s.Lateness
	if l == nil {
		if s.Straggler || s.LateNode != nil {
			return "Why it is late cannot be told: the traces do not show what it and its peers did in between."
		}
		return ""
	}
	var parts []string
	for i, c := range l.Causes {
		if i == 0 || c.Time >= l.Delay/10 {
			parts = append(parts, diag.Percent(c.Time/l.Delay)+" is "+describeCause(c))
		}
	}
	answer := fmt.Sprintf("Of the %s by which %s is late, %s.",
		showTime(l.Delay), r.nameLate(), strings.Join(parts, "; "))
	if len(l.Ranks) == 0 {
		return answer
	}
	return answer + adviceOn(l.Causes[0])
}

func (r *Report) nameLate() string {
	switch s := r.summary; {
	case s.LateNode != nil:
		return nameNode(s.LateNode)
	case len(s.Lateness.Ranks) == 0:
		return "each collective's last rank"
	}
	return r.summary.Lateness.Ranks.String()
}

func adviceOn(c cause) string {
	switch {
	case c.Kind == collectives.BeforeTrace:
		return " Its profiler may only have started later: profile more steps."
	case c.Kind == collectives.SlowerKernels && c.Widespread:
		return " Check that GPU's clocks, power and temperature."
	case c.Kind == collectives.SlowerKernels:
		return " Its other kernels keep pace, so check whether these get more data."
	case c.Kind == collectives.OtherCommunication:
		return " The cause may lie with the ranks that it meets there."
	}
	return ""
}

func describeCause(c cause) string {
	phrase := causePhrases[c.Kind]
	culprits := shownCulprits(c)
	if c.Kind == collectives.SlowerKernels && c.Widespread {
		phrase += fmt.Sprintf(" (the same ones take %.3g times as long)", c.Slowdown)
	}
	if len(culprits) == 0 || culprits[0].Name == "" {
		return phrase
	}
	top := culprits[0]
	most := "above all"
	if top.Time >= c.Time/2 {
		most = "mostly"
	}
	if c.Kind == collectives.LateLaunch {
		return fmt.Sprintf("%s, with the CPU %s in %s", phrase, most, top.Name)
	}
	return fmt.Sprintf("%s, %s %s", phrase, most, top.Name)
}

// shownCulprits sums those that have one name for a reader. The CPU's operations go
// by their annotation, which is the user's own word for them, with the largest after it.
func shownCulprits(c cause) (shown []collectives.Culprit) {
	key := func(culprit collectives.Culprit) string {
		return cmp.Or(culprit.Annotation, nameWork(culprit.Name, ""))
	}
	time := func(culprit collectives.Culprit) float64 { return culprit.Time }
	for group := range largestFirst(lists.GroupBy(c.Culprits, key), time) {
		culprit := collectives.Culprit{Name: key(group[0]), Time: sum(group, time)}
		if group[0].Time >= culprit.Time/2 {
			culprit.Name = nameWork(group[0].Name, group[0].Annotation)
		}
		if culprit.Name == "" && c.Kind == collectives.LateLaunch {
			culprit.Name = "code that the profiler does not show"
		}
		shown = append(shown, culprit)
	}
	return shown
}

// nameWork is short enough for a sentence.
func nameWork(name, annotation string) string {
	const longest = 80
	if strings.HasPrefix(name, "void ") || strings.Contains(name, "::") && strings.HasSuffix(name, ")") {
		name = kineto.Function(name)
	}
	if runes := []rune(name); len(runes) > longest {
		name = string(runes[:longest]) + "..."
	}
	if name != "" && annotation != "" {
		return annotation + " > " + name
	}
	return cmp.Or(name, annotation)
}

type causeRow struct {
	cause
	culprit collectives.Culprit
}

func (r *Report) causeRows(culprits func(cause) []collectives.Culprit) (rows []causeRow) {
	for _, c := range r.summary.Lateness.Causes {
		for _, culprit := range culprits(c) {
			rows = append(rows, causeRow{c, culprit})
		}
	}
	return rows
}

// latenessBrief has the largest culprits, whatever their kind.
func (r *Report) latenessBrief(most int) table.Table {
	delay := r.summary.Lateness.Delay
	rows := slices.DeleteFunc(r.causeRows(shownCulprits), func(c causeRow) bool { return c.culprit.Time < delay/100 })
	slices.SortStableFunc(rows, func(a, b causeRow) int { return cmp.Compare(b.culprit.Time, a.culprit.Time) })
	return tableOf(slices.Values(lists.First(rows, most)), list(
		text("cause", func(c causeRow) string { return string(c.Kind) }),
		shown("delay", showTime, func(c causeRow) float64 { return c.culprit.Time }),
		shown("share", diag.Percent, func(c causeRow) float64 { return c.culprit.Time / delay }),
		text("in", func(c causeRow) string { return c.culprit.Name })))
}

func (r *Report) latenessSheet() table.Table {
	l := r.summary.Lateness
	rows := r.causeRows(func(c cause) []collectives.Culprit { return c.Culprits })
	return tableOf(slices.Values(rows), list(
		text("late", func(causeRow) string { return r.nameLate() }),
		text("cause", func(c causeRow) string { return string(c.Kind) }),
		number("delay (us)", 3, func(c causeRow) float64 { return c.culprit.Time / 1e3 }),
		number("share (%)", 1, func(c causeRow) float64 { return 100 * c.culprit.Time / l.Delay }),
		text("annotation", func(c causeRow) string { return c.culprit.Annotation }),
		text("name", func(c causeRow) string { return c.culprit.Name })))
}
