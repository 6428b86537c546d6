package health

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/health/nodes"
	"github.com/nccltune/nccltune/analyzer/internal/health/read"
	"github.com/nccltune/nccltune/analyzer/internal/health/survey"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/lists"
)

// DiagnoseSurvey reports on what was measured just now. final is the logs and the table of all the sound
// nodes together, which are diagnosed as a job's are. others is the logs that may say why a node is not sound.
func DiagnoseSurvey(s *survey.Result, final, others *read.Inputs) *Report {
	r := Diagnose(final)
	fromLogs := r.Findings
	r.Findings = nil
	r.addComparison(s)
	r.addMissingNodes(s)
	r.addFinalRun(s)
	r.addBrokenLaunches(s)
	for _, f := range slices.Concat(fromLogs, CheckLogs(others.Logs)) {
		if f.Kind != WrongResults { // which addFinalRun has, in the built-in benchmark's words
			r.add(f)
		}
	}
	r.Simulated = r.Simulated || s.Simulated
	r.Scope = fmt.Sprintf("%s of %s, measured in %s of %s", diag.Count(len(s.Hosts), "node"),
		diag.Count(s.Shape.GPUs, "GPU"), diag.Count(s.Rounds, "round"), diag.Count(s.Launches, "launch"))
	r.Limits = slices.DeleteFunc(r.Limits, func(limit string) bool { return limit == notMeasured || s.Together == nil })
	r.Limits = append(surveyLimits(s), r.Limits...)
	return r
}

// addBrokenLaunches makes a finding of them only if no later launch made up for them.
func (r *Report) addBrokenLaunches(s *survey.Result) {
	f := Finding{
		Kind:    FailedRun,
		Summary: "The launcher kept ending before the measuring was done.",
		Cost:    "It may end a job in the same way.",
		Cure:    "Read its output for a node that it lost, and leave that node out.",
	}
	for _, launch := range s.BrokenLaunches {
		f.Evidence = append(f.Evidence, Evidence{File: launch.Folder.Log(), Text: "it " + launch.Reason})
		r.Notes = append(r.Notes, "A launcher "+launch.Explain()+".")
	}
	if !s.Finished && len(s.BrokenLaunches) == s.Launches {
		r.Findings = append(r.Findings, f)
	}
}

func (r *Report) addMissingNodes(s *survey.Result) {
	for _, node := range s.Missing {
		f := describeFault(nodes.Fault{Kind: nodes.FailingNode})
		f.Summary = fmt.Sprintf("Only %d of %s started on %s.", node.Ranks, diag.Count(s.Shape.GPUs, "rank"), node.Name)
		if node.Ranks == 0 {
			f.Summary = fmt.Sprintf("No rank started on %s.", node.Name)
		}
		f.Evidence = []Evidence{{File: node.Log, Text: "what the launcher printed"}}
		f.Cure = "Check that it is up, and that it sees this installation and the folder of the logs at the same paths."
		if !node.Unnamed {
			f.Hosts = []string{node.Name}
		}
		r.Findings = append(r.Findings, f)
	}
}

// addComparison adds to a failure's evidence how the first run failed. Failures that no one
// node or link explains are one finding, since with a broken network there is one for every pair.
func (r *Report) addComparison(s *survey.Result) {
	if len(s.Verdict.Tests) == 0 {
		return
	}
	explained := s.Verdict
	explained.Faults = nil
	var unexplained []nodes.Run
	for _, fault := range s.Verdict.Faults {
		if fault.Kind == nodes.FailedRun {
			unexplained = append(unexplained, fault.Evidence[0].Bad...)
		} else {
			explained.Faults = append(explained.Faults, fault)
		}
	}
	r.AddNodes(explained)
	for i, f := range r.Findings {
		if first, failed := firstFailure(explained, f); failed {
			evidence := failureEvidence(first.Hosts, s.Failures[first.Source])
			evidence.Text += " (" + f.Evidence[0].Text + ")"
			r.Findings[i].Evidence = []Evidence{evidence}
		}
	}
	if len(unexplained) > 0 {
		r.Findings = append(r.Findings, describeUnexplained(s, unexplained))
	}
}

// firstFailure finds a run behind a finding about a node or a link that keeps failing.
func firstFailure(v nodes.Verdict, f Finding) (run nodes.Run, found bool) {
	for _, fault := range v.Faults {
		fails := fault.Kind == nodes.FailingNode || fault.Kind == nodes.FailingLink
		if fails && Kind(fault.Kind) == f.Kind && slices.Equal(fault.Hosts, f.Hosts) {
			return fault.Evidence[0].Bad[0], true
		}
	}
	return run, false
}

func describeUnexplained(s *survey.Result, failed []nodes.Run) Finding {
	const mostEvidence = 3
	f := Finding{
		Kind:    FailedRun,
		Summary: diag.Count(len(failed), "run") + " failed, and no one node or link explains that.",
		Cost:    "A single failure may be chance. If all runs fail, so will a job.",
		Cure:    "Read the logs. Where all runs fail, look at what the nodes share: the library, the variables and the network.",
	}
	for _, run := range failed {
		f.Hosts = append(f.Hosts, run.Hosts...)
		evidence := failureEvidence(run.Hosts, s.Failures[run.Source])
		isRepeat := slices.ContainsFunc(f.Evidence, func(e Evidence) bool { return e.Text == evidence.Text })
		if len(f.Evidence) < mostEvidence && !isRepeat {
			f.Evidence = append(f.Evidence, evidence)
		}
	}
	f.Hosts = lists.Distinct(f.Hosts)
	return f
}

func failureEvidence(hosts []string, outcome runner.Outcome) Evidence {
	who := strings.Join(hosts, " with ")
	if len(hosts) > 2 {
		who = diag.Count(len(hosts), "node")
	}
	text := who + " " + outcome.Reason
	if outcome.LogTail != "" {
		text += ": " + outcome.LogTail
	}
	return Evidence{File: string(outcome.Folder), Text: text}
}

// addFinalRun adds what the table of all the sound nodes together does not show.
func (r *Report) addFinalRun(s *survey.Result) {
	run := s.Together
	if run == nil {
		return
	}
	if i := slices.IndexFunc(run.Outcome.Measured, func(m runner.Measured) bool { return m.TooLarge }); i >= 0 {
		r.Notes = append(r.Notes, "The GPUs have too little free memory for "+s.FinalSteps[i].String()+" and larger sizes.")
	}
	if !run.Outcome.Failed() {
		return
	}
	f := Finding{
		Kind:    FailedRun,
		Summary: "The run of all the sound nodes together failed.",
		Cost:    "A job on all of them may crash or hang.",
		Cure:    "Read the logs. More --rounds try more of the links.",
	}
	if len(run.Hosts) == 1 {
		f = describeFault(nodes.Fault{Kind: nodes.FailingNode})
		f.Summary = run.Hosts[0] + " fails on its own."
	}
	if run.Outcome.Failure == runner.WrongResults {
		f.Kind = WrongResults
		f.Summary = "The benchmark got wrong results."
		f.Cost = "A job would compute with corrupt data."
	}
	f.Hosts = lists.Distinct(run.Hosts)
	f.Evidence = []Evidence{failureEvidence(run.Hosts, run.Outcome)}
	r.Findings = append(r.Findings, f)
}

func surveyLimits(s *survey.Result) (limits []string) {
	if !s.Finished {
		limits = append(limits, "The measuring was cut short, so a fault may be missed, or rest on few runs.")
	}
	count := len(s.Hosts)
	tried, links := s.LinksTried()
	switch {
	case count == 1:
		limits = append(limits, "One node has no other to be compared with, and does not use the network.")
	case count == 2:
		limits = append(limits, "Two nodes make one pair, so a slow NIC cannot be told from a slow link.")
	case tried < links:
		const text = "%d of the %d links between sound nodes were tried; a full cycle takes --rounds %d."
		limits = append(limits, fmt.Sprintf(text, tried, links, count-1+count%2))
	}
	return limits
}
