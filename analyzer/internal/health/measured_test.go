package health

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/health/nodes"
	"github.com/nccltune/nccltune/analyzer/internal/health/read"
	"github.com/nccltune/nccltune/analyzer/internal/health/survey"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
)

func surveyOf(hosts []string, runs ...nodes.Run) *survey.Result {
	return &survey.Result{
		Request: survey.Request{Shape: runner.Hosts{Count: len(hosts), GPUs: 8}},
		Hosts:   hosts, Verdict: nodes.Judge(runs), Finished: true, Launches: 1,
	}
}

func withNoLogs(s *survey.Result) *Report { return DiagnoseSurvey(s, &read.Inputs{}, &read.Inputs{}) }

func TestANodeThatNeverStartsIsExcludedIfItHasAName(t *testing.T) {
	s := surveyOf([]string{"a"})
	s.Missing = []runner.Node{{Name: "b", Ranks: 7}, {Name: "the node of rank 9", Unnamed: true}}
	r := withNoLogs(s)
	require.Len(t, r.Findings, 2)
	assert.Equal(t, "Only 7 of 8 ranks started on b.", r.Findings[0].Summary)
	assert.Equal(t, []string{"b"}, r.Exclude())
}

func TestABrokenNetworkIsOneFinding(t *testing.T) {
	s := surveyOf([]string{"a", "b", "c", "d"},
		nodes.Run{Hosts: []string{"a", "b"}, Failed: true, Source: "1"},
		nodes.Run{Hosts: []string{"c", "d"}, Failed: true, Source: "1"})
	s.Failures = map[string]runner.Outcome{"1": {Reason: "failed at start-up", LogTail: "no route"}}
	r := withNoLogs(s)
	require.Len(t, r.Findings, 1)
	assert.Equal(t, FailedRun, r.Findings[0].Kind)
	assert.Equal(t, "a with b failed at start-up: no route", r.Findings[0].Evidence[0].Text)
	assert.Empty(t, r.Exclude())
	assert.Contains(t, r.Limits, "2 of the 6 links between sound nodes were tried; a full cycle takes --rounds 3.")
}

func TestALauncherThatDiesIsAFindingOnlyIfTheSurveyNeverEnds(t *testing.T) {
	s := surveyOf([]string{"a", "b"})
	s.BrokenLaunches = []runner.Outcome{{Reason: "ended with exit status 1"}}
	assert.Empty(t, withNoLogs(s).Findings)
	s.Finished = false
	assert.Len(t, withNoLogs(s).Findings, 1)
}
