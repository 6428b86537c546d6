// Package analysis adds up the evidence of a job's calls, and makes a workload of
// it. Inputs of different kinds are taken for views of one job, so the fullest
// view of a size counts, and not their sum.
package analysis

import (
	"fmt"

	"github.com/nccltune/nccltune/analyzer/internal/input/recording"
	"github.com/nccltune/nccltune/analyzer/internal/workload"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/calllog"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// Options may all be left out.
type Options struct {
	// Shape is for inputs that do not say.
	nccl.Shape
	// Config is the rules to account for. A copy that `run` left among the
	// recordings is found without it.
	Config *rules.Config
}

// An Analysis takes evidence through its Add methods, in memory that does not
// grow with its length, until Finish.
type Analysis struct {
	ledger
	options Options
	result  workload.Workload
	configs map[string]*rules.Config // by digest

	members       []*member
	memberOf      map[memberKey]*member
	memberAt      map[*calllog.Origin]*member // quicker to look up
	peers         []*recording.Peer
	disagreements map[string]int // by kind
	logs          logs
	runs          runs
}

// New starts an analysis.
func New(options Options) *Analysis {
	a := &Analysis{
		options:       options,
		configs:       map[string]*rules.Config{},
		memberOf:      map[memberKey]*member{},
		memberAt:      map[*calllog.Origin]*member{},
		disagreements: map[string]int{},
		logs:          logs{processes: map[int][]*process{}, loggers: map[*account]*loggers{}},
		runs:          runs{byLabel: map[calllog.Label]*run{}},
	}
	if options.Config != nil {
		a.AddRules(options.Config)
	}
	return a
}

// AddRules takes rules that the job may have run with.
func (a *Analysis) AddRules(config *rules.Config) { a.configs[config.Digest()] = config }

// Finish makes the workload.
func (a *Analysis) Finish(sources workload.Sources, recorded recording.Result) *workload.Workload {
	w := &a.result
	sources.Simulated = sources.Simulated || w.Simulated
	sources.Warnings = append(sources.Warnings, w.Warnings...)
	w.Sources = sources
	a.peers = recorded.Peers

	a.finishLogs()
	w.Runs = a.finishRuns()
	a.reportMismatches(recorded.Mismatches)
	a.compareDigests()
	a.warnOfAbsentRanks()
	for _, account := range a.accounts() {
		a.finishAccount(account)
	}
	w.Groups = a.groups()
	w.Total, w.Untunable = totals(w.Groups)
	w.Rules = a.ruleUses()
	if lateness := latenessOfPeers(a.peers); lateness.Arrivals != nil {
		w.Lateness = lateness
	}
	return w
}

func (a *Analysis) finishAccount(account *account) {
	if len(account.members) > 0 {
		account.perRow[asked] = callsPerRow(account)
		a.compareDecisions(account)
		a.discountRepeats(account)
	}
	if len(account.transferPeers) > 0 {
		account.perRow[unjoined] = transfersPerRow(account)
	}
	if account.rounded {
		const text = "%s: sizes met after the first %d different ones are rounded, by 1.6%% at most"
		a.warn(fmt.Sprintf(text, account.key, MaxExactSizes), "")
	}
}

func (a *Analysis) warn(cause, cure string) {
	a.result.Warnings = append(a.result.Warnings, diag.Problem{Cause: cause, Cure: cure})
}
