package timeouts

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nccltune/nccltune/analyzer/internal/ranks/finding"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/flightrec"
	"github.com/nccltune/nccltune/analyzer/internal/rankset"
)

// mismatches finds the groups whose members called one collective differently.
func (j *job) mismatches() (findings []finding.Finding) {
	for _, m := range j.meetings {
		for _, waits := range m.collectives() {
			if f, differs := j.compare(waits); differs {
				findings = append(findings, f)
				break
			}
		}
	}
	var suspects rankset.Set
	for _, f := range findings {
		suspects = suspects.Union(f.Ranks)
	}
	for i := range findings {
		findings[i].Victims = findings[i].Victims.Without(suspects)
	}
	return findings
}

func (j *job) compare(waits []*wait) (finding.Finding, bool) {
	for _, aspect := range []struct {
		kind finding.Kind
		noun string
		of   func(*wait) string
	}{{finding.OpMismatch, "operation", (*wait).operation}, {finding.SizeMismatch, "size", (*wait).commonSize}} {
		var vote finding.Vote
		for _, w := range waits {
			if value := aspect.of(w); value != "" {
				vote.Cast(w.Rank, value)
			}
		}
		if vote.Split() {
			return j.mismatch(aspect.kind, aspect.noun, vote.Sides()), true
		}
	}
	return finding.Finding{}, false
}

// commonSize is what must be alike on every member, or "" if nothing must.
func (w *wait) commonSize() string {
	if w.In == unknown || strings.Contains(w.Op, "COALESCED") {
		return ""
	}
	switch w.operation() {
	case "all_reduce", "broadcast", "reduce", "all_gather":
		return strconv.FormatInt(w.In, 10)
	case "reduce_scatter":
		return strconv.FormatInt(w.Out, 10)
	}
	return ""
}

func (j *job) mismatch(kind finding.Kind, noun string, sides []finding.Side) finding.Finding {
	example := func(side finding.Side) *wait { return j.processes[side.Ranks[0]].wait }
	usual := example(sides[0])
	odd := example(sides[1])
	f := findingAt(kind, usual)
	f.Sides = sides
	f.Ranks = finding.Minority(sides)
	for i, side := range sides {
		sides[i].Value = example(side).call()
	}
	if len(f.Ranks) == 0 {
		f.Victims = j.waiting.Without(finding.Parties(sides))
		f.Summary = fmt.Sprintf("%s differ in %s at %s, and no majority says who is wrong.",
			finding.Parties(sides).Title(), noun, usual.sequence())
	} else {
		f.Victims = j.waiting.Without(f.Ranks)
		f.Frame = flightrec.Caller(odd.Stack)
		f.Source = odd.Where()
		issued := odd.call()
		if len(sides) > 2 {
			issued = "something else"
		}
		f.Summary = fmt.Sprintf("%s issued %s at %s, where %s issued %s.",
			f.Ranks.Title(), issued, usual.sequence(), sides[0].Ranks, usual.call())
	}
	f.Details = []string{"Look for a branch that only some ranks take, or for inputs whose size differs between ranks."}
	if slices.ContainsFunc(sides, func(s finding.Side) bool { return s.Value == "all_reduce of 1 element" }) {
		f.Details = append(f.Details, "An all_reduce of 1 element may be a barrier.")
	}
	return f
}

// late finds the ranks that issued a collective after the others had given it up.
func (j *job) late() []finding.Finding {
	for _, m := range j.meetings {
		for _, waits := range m.collectives() {
			waits = slices.DeleteFunc(waits, func(w *wait) bool { return w.Began().IsZero() || w.Limit == 0 })
			if len(waits) < 2 {
				continue
			}
			first := slices.MinFunc(waits, func(a, b *wait) int { return a.Began().Compare(b.Began()) })
			late := slices.DeleteFunc(slices.Clone(waits), func(w *wait) bool {
				delay := w.Began().Sub(first.Began())
				return delay <= first.Limit || mayBeTimeZones(delay)
			})
			if len(late) > 0 && 2*len(late) <= len(waits) {
				return []finding.Finding{j.cameLate(first, late, ranksOf(waits))}
			}
		}
	}
	return nil
}

// mayBeTimeZones reports whether a delay is whole hours, as between hosts that print their local time.
func mayBeTimeZones(delay time.Duration) bool {
	const slack = 30 * time.Second
	return delay > slack && (delay-delay.Round(time.Hour)).Abs() < slack
}

func (j *job) cameLate(first *wait, late []*wait, parties rankset.Set) finding.Finding {
	f := findingAt(finding.MissingRank, late[0])
	f.Ranks = ranksOf(late)
	f.Victims = j.waiting.Without(f.Ranks)
	delay := late[0].Began().Sub(first.Began()).Round(time.Second)
	f.Summary = fmt.Sprintf("%s joined %s only after %s, when the timeout of %s had passed.",
		f.Ranks.Title(), first.place(), delay, first.Limit)
	f.Sides = []finding.Side{
		{Ranks: parties.Without(f.Ranks), Majority: len(parties) > 2*len(late), Value: first.state()},
		{Ranks: f.Ranks, Value: fmt.Sprintf("issued it %s later", delay)},
	}
	f.Details = []string{"Unless a clock is wrong, look at what the process did before this call, " +
		"such as saving a checkpoint, evaluating or compiling."}
	return f
}

// longestLead is how many collectives a rank is believed to be ahead, where its number may be of another count.
const longestLead = 8

// behind finds the ranks that are stuck in a collective which other members have finished.
func (j *job) behind() (findings []finding.Finding) {
	for _, m := range j.meetings {
		bySeq := m.collectives()
		if len(bySeq) == 0 {
			continue
		}
		lowest := bySeq[0][0]
		ahead := ranksOf(slices.Concat(bySeq[1:]...))
		if lowest.Group.IsDefault() {
			ahead = append(ahead, j.finishedInDefaultGroup(lowest.Seq).Without(m.at)...)
		}
		lead := bySeq[len(bySeq)-1][0].Seq - lowest.Seq
		if len(ahead) > 0 && (lowest.Group.Name != "" || m.isWorld && lead <= longestLead) {
			findings = append(findings, j.stalled(bySeq[0], rankset.Of(ahead...)))
		}
	}
	return findings
}

// finishedInDefaultGroup goes by the ranks' counters. Sends and receives put their own
// numbers in those, so one that is far ahead says nothing of the collective.
func (j *job) finishedInDefaultGroup(seq int64) (ranks rankset.Set) {
	for _, rank := range j.heard {
		p := j.processes[rank]
		if p == nil || p.progress == nil {
			continue
		}
		if lead := p.progress.Completed - seq; lead >= 0 && lead <= longestLead {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

// stalled blames the ranks that are behind unless they are the most: a broken link
// lets a few members finish, and so does a call that differs from the others'.
func (j *job) stalled(behind []*wait, ahead rankset.Set) finding.Finding {
	w := behind[0]
	stuck := ranksOf(behind)
	f := findingAt(finding.Stalled, w)
	f.Summary = fmt.Sprintf("%s %s behind: stuck in %s, which %s got past.",
		stuck.Title(), stuck.Agree("is", "are"), w.place(), ahead)
	f.Sides = j.sidesOf(stuck.Union(ahead))
	f.Victims = j.waiting.Without(stuck).Without(ahead)
	mayLackRanks := len(j.leftOut()) > 0 || j.World < len(j.world)
	switch {
	case len(stuck) >= len(ahead):
		f.Details = []string{fmt.Sprintf("That singles nobody out: %s may have made another call at that number, "+
			"or a link or a device may have failed.", ahead)}
	case flightrec.HasRoot(w.operation()) && mayLackRanks:
		f.Details = []string{"That singles nobody out: some members can finish this collective " +
			"while others wait for a rank whose output is not here."}
	default:
		f.Ranks = stuck
		f.Details = []string{"Look for a failed device or link, in NCCL_DEBUG=WARN output and for Xid errors in the " +
			"kernel log; or for a call that differed from the others' at that number."}
	}
	if flightrec.HasRoot(w.operation()) {
		f.Details = append(f.Details, finding.RootAdvice)
	} else if len(f.Ranks) > 0 {
		f.Victims = f.Victims.Union(j.waiting.Intersect(ahead))
	}
	return f
}
