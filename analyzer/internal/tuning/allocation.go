package tuning

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/lists"
)

// allocationEnd is when Slurm will end this job. It is zero outside Slurm, and with no time limit.
func (s *Session) allocationEnd(ctx context.Context) time.Time {
	job := s.Env.Get("SLURM_JOB_ID")
	if job == "" {
		return time.Time{}
	}
	text := s.Env.Get("SLURM_JOB_END_TIME") // from Slurm 23.02
	if text == "" {
		text = s.askSlurmForEnd(ctx, job)
	}
	seconds, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if err != nil || seconds <= 0 {
		return time.Time{}
	}
	return time.Unix(seconds, 0)
}

func (s *Session) askSlurmForEnd(ctx context.Context, job string) string {
	const patience = 20 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, "squeue", "--noheader", "--jobs="+job, "--format=%e")
	cmd.Env = append(slices.Clone(s.Env), "SLURM_TIME_FORMAT=%s")
	text, err := cmd.Output()
	if err != nil {
		cause := "squeue does not say when this Slurm allocation ends: " + err.Error()
		s.Warn(diag.Problem{Cause: cause, Cure: "give a --budget in time that is within it"})
	}
	end, _, _ := strings.Cut(string(text), "\n")
	return end
}

// deadline is when the last launch must have ended, so that the results are
// delivered within the allocation. It is zero if there is none.
func (s *Session) deadline(ctx context.Context) time.Time {
	const leastReserve, mostReserve = 10 * time.Second, time.Minute
	end := s.allocationEnd(ctx)
	if end.IsZero() {
		return end
	}
	if time.Now().After(end) { // the variable is from before the limit was raised
		s.Warn(diag.Problem{Cause: "this Slurm allocation should have ended by now, so its time limit is ignored"})
		return time.Time{}
	}
	return end.Add(-min(max(time.Until(end)/10, leastReserve), mostReserve))
}

// warnIfCutShort is for work that the allocation, and not the user's budget, had no room for.
func (s *Session) warnIfCutShort() {
	budget := s.search.Budget
	if budget.IsPressedByDeadline() {
		cause := fmt.Sprintf("the Slurm allocation ends soon after %s, so the work was fitted into the time until then",
			budget.Deadline.Format(time.TimeOnly))
		s.Warn(diag.Problem{Cause: cause, Cure: "for a full search, run the same command in a longer allocation"})
	}
}

// nodes names the machines that launches will run on, and is empty where only the launcher knows.
func (s *Session) nodes() string {
	if list := s.Env.Get("SLURM_JOB_NODELIST"); list != "" || len(s.Plan.Launcher) > 0 {
		return list
	}
	name, _ := os.Hostname() // which is empty on an error
	return name
}

// checkHosts warns once of a shape that resumes on other hosts, if that was not known before the launch.
func (s *Session) checkHosts(trial runner.Trial, outcome runner.Outcome) {
	resumed, found := s.journal.LastResumed[trial.Hosts]
	if !found || trial.Job || s.journal.OtherNodes != "" {
		return
	}
	outcome.Folder = trial.Folder
	before := hostsOf(resumed)
	now := hostsOf(outcome)
	if len(before) > 0 && len(now) > 0 && !slices.Equal(before, now) {
		s.warnOfOtherNodes(s.Dir, strings.Join(before, ","), strings.Join(now, ","))
		delete(s.journal.LastResumed, trial.Hosts)
	}
}

// hostsOf are in order of name. nccl-tests names them in its log, which a failure may have cut short.
func hostsOf(outcome runner.Outcome) []string {
	if len(outcome.HostNames) > 0 || outcome.Failed() {
		return outcome.HostNames
	}
	return lists.Distinct(hostsInLog(outcome.Folder.Log()))
}

func (s *Session) warnOfOtherNodes(dir, before, now string) {
	s.Warn(diag.Problem{
		File:  dir,
		Cause: fmt.Sprintf("launches that were measured on %s are reused on %s", diag.Quote(before), diag.Quote(now)),
		Cure:  "use --restart, unless the nodes are alike",
	})
}
