package timeouts

import (
	"fmt"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/ranks/errlog"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/finding"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/flightrec"
	"github.com/nccltune/nccltune/analyzer/internal/rankset"
)

var failureAdvice = map[errlog.Cause]string{
	errlog.DeviceError: "Look for Xid errors in the host's kernel log. If there are none, " +
		"CUDA_LAUNCH_BLOCKING=1 shows the kernel at fault.",
	errlog.Killed: "A SIGKILL is most often the kernel's answer to a host out of memory, " +
		"and a SIGSEGV a fault in native code: look at the host's kernel log.",
	errlog.WatchdogStuck: "A call into CUDA or NCCL did not return, or a thread held the GIL inside one.",
	errlog.Network: "The fault may be at either end of the link, or between them: " +
		"look at the adapters' error counters, and at whether the peer was still alive.",
}

// newFailure reports an error, of which who is the subject.
func (j *job) newFailure(e *errlog.Event, who string, culprits rankset.Set) finding.Finding {
	f := finding.Finding{Kind: finding.Failure, Ranks: culprits, Source: e.Where(), Frame: flightrec.Caller(e.Stack)}
	f.Summary = who + " " + describeFailure(e) + "."
	if e.Text != "" {
		f.Summary = who + " " + describeFailure(e) + ": " + e.Text
	}
	f.Victims = j.waiting.Without(culprits)
	f.Sides = slices.Concat(j.sidesOf(culprits), j.sidesOf(f.Victims))
	if advice := failureAdvice[e.Cause]; advice != "" && e.Status <= 0 {
		f.Details = []string{advice}
	}
	if len(f.Victims) > 0 {
		f.Details = append(f.Details, "The other ranks' timeouts and broken connections follow from this.")
	}
	return f
}

// markFailed notes each rank's first failure of those that match, and returns the ranks.
func (j *job) markFailed(failures failureList, matches func(*errlog.Event) bool) rankset.Set {
	var ranks []int
	for _, e := range failures {
		if p := j.processes[e.Rank]; p != nil && p.failure == nil && matches(e) {
			p.failure = e
			ranks = append(ranks, e.Rank)
		}
	}
	return rankset.Of(ranks...)
}

// failed blames all the ranks that failed as the first did.
func (j *job) failed(first *errlog.Event, failures failureList) finding.Finding {
	culprits := j.markFailed(failures, func(e *errlog.Event) bool { return e.Cause == first.Cause })
	others := j.markFailed(failures, func(e *errlog.Event) bool { return e.Cause != errlog.Network })
	f := j.newFailure(first, fmt.Sprint("Rank ", first.Rank), culprits)
	f.Victims = f.Victims.Without(others)
	f.Sides = slices.Concat(j.sidesOf(culprits), j.sidesOf(others), j.sidesOf(f.Victims))
	if first.Cause == errlog.WatchdogStuck { // a wait for another rank can block it too
		j.doubtWitnesses(&f, culprits)
	}
	return f
}

// failedUnnamed lays an error of no known rank on the rank that the timeouts show to be missing.
func (j *job) failedUnnamed(e *errlog.Event, findings []finding.Finding) finding.Finding {
	if len(findings) == 0 || findings[0].Kind != finding.MissingRank {
		return j.newFailure(e, "A process that the log does not name", nil)
	}
	missing := findings[0].Ranks
	f := j.newFailure(e, "A process, probably "+missing.Agree("", "one of ")+missing.String()+",", missing)
	f.Details = append(f.Details, "The error's lines name no rank. "+findings[0].Summary)
	return f
}

// networkFailed names the ranks that met the error, if they are few: when a peer dies, all meet one.
func (j *job) networkFailed(first *errlog.Event, failures failureList) finding.Finding {
	met := j.markFailed(failures, func(e *errlog.Event) bool { return e.Cause == errlog.Network })
	who := "A process that the log does not name"
	if first.Rank != unknown {
		who = fmt.Sprint("Rank ", first.Rank)
	}
	f := j.newFailure(first, who, met)
	j.doubtWitnesses(&f, met)
	if absent := j.leftOut(); len(absent) > 0 {
		f.Ranks = nil
		f.Details = append(f.Details, fmt.Sprintf("There is no output of %s: look at whether that host died.", absent))
	}
	return f
}

// doubtWitnesses is for an error that a peer can bring about. It blames nobody if most ranks met it.
func (j *job) doubtWitnesses(f *finding.Finding, met rankset.Set) {
	if len(met) > 1 && 2*len(met) > len(j.world) {
		f.Ranks = nil
	}
	if silent := j.silent().Without(met); len(silent) > 0 && isFew(silent, j.waiting.Union(met)) {
		f.Details = append(f.Details,
			fmt.Sprintf("%s %s silent, and may be the peer.", silent.Title(), silent.Agree("is", "are")))
	}
}

// unexplained reports the first sign of trouble, where no line gives an operation or a cause.
func (j *job) unexplained() []finding.Finding {
	i := slices.IndexFunc(j.Events, func(e errlog.Event) bool { return e.Kind != errlog.Exit || e.First })
	if i < 0 {
		return nil
	}
	e := &j.Events[i]
	f := finding.Finding{Kind: finding.Failure, Source: e.Where(), Sides: j.sidesOf(j.world)}
	switch e.Kind {
	case errlog.Exit:
		f.Summary = "A process " + describeExit(e.Status) + ", and no line says why."
	case errlog.Failure:
		f.Summary = "A peer ended, or could not be reached: " + e.Text
		f.Details = []string{"The ranks that say so are witnesses. Look at the output of those that do not."}
		silent := j.silent()
		if len(silent) > 0 && isFew(silent, j.waiting) && len(j.leftOut()) == 0 && !j.Folded {
			f.Kind = finding.MissingRank
			f.Summary = fmt.Sprintf("%s %s silent, while %s lost the connection to a peer: %s",
				silent.Title(), silent.Agree("is", "are"), j.waiting, e.Text)
			f.Ranks = silent
			f.Victims = j.waiting
		}
	case errlog.Verdict:
		f.Summary = "One of PyTorch's own checks failed."
	default:
		f.Kind = finding.Stalled
		f.Summary = "A collective timed out, but no line says which, and on which rank."
		f.Details = []string{"Gather the standard error of every host."}
	}
	return []finding.Finding{f}
}
