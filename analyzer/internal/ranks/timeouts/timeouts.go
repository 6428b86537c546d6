// Package timeouts finds in a job's standard error why it stopped.
//
// A rank that times out is a witness, and seldom the culprit. So a failure that
// came before the timeouts is reported in their place. Otherwise the witnesses are
// compared: one may differ, one may be behind, and one may have said nothing.
// Silence counts against a rank only where its output would have been seen.
package timeouts

import (
	"fmt"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/ranks/errlog"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/finding"
	"github.com/nccltune/nccltune/analyzer/internal/rankset"
	"github.com/nccltune/nccltune/internal/diag"
)

// A Result is what the output of one run shows.
type Result struct {
	Findings []finding.Finding
	Checks   []finding.Check
	States   []finding.Side // what each rank said
	Ranks    rankset.Set    // whose output is here
	// Watchdog means that NCCL's watchdog spoke, and Dumped that it told the ranks to write dumps.
	Watchdog, Dumped bool
}

// Analyze takes a run that has some trouble in it.
func Analyze(run errlog.Run) Result {
	j := newJob(run)
	findings := j.explain()
	if len(findings) > 0 {
		findings[0].Details = append(findings[0].Details, j.caveats(findings[0])...)
	}
	var states finding.Vote
	for _, rank := range j.world {
		states.Cast(rank, j.state(rank))
	}
	sides := states.Sides()
	slices.SortFunc(sides, func(a, b finding.Side) int { return a.Ranks[0] - b.Ranks[0] })
	isSignal := func(e errlog.Event) bool { return e.Kind == errlog.Signal }
	isWatchdogs := func(e errlog.Event) bool { return isSignal(e) || e.Kind == errlog.Timeout && e.Text == "" }
	return Result{
		Findings: findings, Checks: j.checks(findings), States: sides, Ranks: j.heard,
		Watchdog: slices.ContainsFunc(run.Events, isWatchdogs), Dumped: slices.ContainsFunc(run.Events, isSignal),
	}
}

func (j *job) explain() []finding.Finding {
	failures := j.failures()
	if first := failures.firstOfARank(); first != nil {
		return []finding.Finding{j.failed(first, failures)}
	}
	findings := j.explainWaits()
	if first := failures.firstOfNoRank(); first != nil && j.mayHaveCaused(first, findings) {
		return []finding.Finding{j.failedUnnamed(first, findings)}
	}
	if first := failures.firstOfTheNetwork(); first != nil {
		if !j.outweighs(findings, first) {
			return []finding.Finding{j.networkFailed(first, failures)}
		}
		findings[0].Details = append(findings[0].Details, mayBeRelated(first))
		return findings
	}
	if len(findings) == 0 {
		return j.unexplained()
	}
	if broken := j.brokenConnections(); len(broken) > 0 && len(findings[0].Ranks) == 0 {
		f := j.networkFailed(broken[0], broken)
		if len(j.waiting) < len(j.world) { // the peer may have ended
			f.Ranks = nil
		}
		return []finding.Finding{f}
	}
	if e := j.lastSurvivedError(); e != nil {
		findings[0].Details = append(findings[0].Details, mayBeRelated(e))
	}
	return findings
}

// outweighs reports whether the timeouts explain more than a network error does. A rank
// that outlived its error, and waits for one that never came, may only have lost that peer.
func (j *job) outweighs(findings []finding.Finding, networkError *errlog.Event) bool {
	if len(findings) == 0 || len(findings[0].Ranks) == 0 || findings[0].Kind == finding.Stalled {
		return false
	}
	p := j.processes[networkError.Rank]
	return p != nil && p.wait != nil && p.wait.Elapsed > 0
}

func mayBeRelated(e *errlog.Event) string {
	return fmt.Sprintf("An earlier error may be related, at %s: %s", e.Where(), e.Text)
}

// explainWaits tries the explanations from the best founded to the least.
func (j *job) explainWaits() []finding.Finding {
	if len(j.meetings) == 0 {
		return nil
	}
	if j.ambiguous {
		return []finding.Finding{j.stuck(j.meetings[0])}
	}
	for _, explain := range []func() []finding.Finding{j.mismatches, j.notIssued, j.silentRanks, j.late, j.behind} {
		if findings := explain(); len(findings) > 0 {
			return findings
		}
	}
	return []finding.Finding{j.endOfWaits()}
}

// caveats says what limits any finding, and quotes PyTorch's own.
func (j *job) caveats(f finding.Finding) (lines []string) {
	const mostVerdicts = 3
	for _, e := range j.Events {
		line := "PyTorch itself says: " + e.Text
		if e.Kind == errlog.Verdict && len(lines) < mostVerdicts && !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	switch {
	case j.ambiguous:
		lines = append(lines, "The lines give only each rank's number within its process group, and are not all "+
			"of the default group. Label them, as with srun --label, or keep a file for each rank.")
	case j.positional:
		lines = append(lines, "The lines give only each rank's number within its process group, "+
			"which is taken to be the default group.")
	}
	if absent := j.leftOut().Without(f.Ranks); len(absent) > 0 && len(f.Ranks) > 0 {
		lines = append(lines, fmt.Sprintf("There is no output of %s, so the cause may also lie there.", absent))
	}
	if j.Cut {
		lines = append(lines, "A file ends in the middle of a timeout's line: get the rest of it.")
	}
	if j.Folded {
		lines = append(lines, "Ray printed one line for several ranks: set RAY_DEDUP_LOGS=0 to see them all.")
	}
	return lines
}

func (j *job) state(rank int) string {
	p := j.processes[rank]
	switch {
	case !j.heard.Has(rank):
		return "no output"
	case p == nil:
		return "no timeout and no error"
	case p.failure != nil:
		return describeFailure(p.failure)
	case p.wait != nil:
		return p.wait.state()
	case p.progress != nil && p.progress.Enqueued > p.progress.Completed:
		return fmt.Sprintf("waiting after sequence %d of the default group", p.progress.Completed)
	case p.reported:
		return "timed out, as another line says"
	case p.lostPeer != nil && p.progress == nil:
		return "lost the connection to a peer"
	case p.progress != nil:
		return fmt.Sprintf("no timeout, and idle in the default group after sequence %d", p.progress.Completed)
	case p.exit != nil:
		return "no timeout, and " + describeExit(p.exit.Status)
	}
	return "no timeout and no error"
}

// sidesOf groups ranks by their state.
func (j *job) sidesOf(ranks rankset.Set) []finding.Side {
	var vote finding.Vote
	for _, rank := range ranks {
		vote.Cast(rank, j.state(rank))
	}
	sides := vote.Sides()
	for i := range sides {
		sides[i].Majority = false
	}
	return sides
}

func (j *job) checks(findings []finding.Finding) []finding.Check {
	errors := finding.Check{Name: "first failure", Outcome: finding.Agree, Detail: "no error came before the timeouts"}
	if len(findings) > 0 && findings[0].Kind == finding.Failure {
		errors.Outcome = finding.Differ
		errors.Detail = "at " + findings[0].Source
	}
	waits := finding.Check{Name: "timeouts", Outcome: finding.NoData, Detail: "no rank timed out"}
	timedOut := 0
	for _, p := range j.processes {
		if p.wait != nil {
			timedOut++
		}
	}
	if timedOut > 0 {
		waits.Outcome = finding.Differ
		waits.Detail = fmt.Sprintf("on %d of at least %s", timedOut, diag.Count(len(j.world), "rank"))
	} else if j.unplaced != nil {
		waits.Outcome = finding.Differ
		waits.Detail = "on ranks that the lines do not name"
	}
	return []finding.Check{errors, waits}
}
