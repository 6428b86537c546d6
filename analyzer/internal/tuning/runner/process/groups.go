package process

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/nccltune/nccltune/analyzer/internal/output"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/format/benchfile"
	"github.com/nccltune/nccltune/internal/format/textfile"
)

// A group is one of a round. Its trial is an ordinary one, in a folder of its own.
type group struct {
	runner.Group
	trial runner.Trial
	// startTimeout is how long its ranks may take to come together.
	startTimeout time.Duration
	over         bool
	// failed is the first rank that was seen to end badly.
	failed *benchfile.Exit
	// progress grows with each step and each exit, and last did so at progressed.
	progress   int64
	progressed time.Time
}

func (c *cluster) Measure(ctx context.Context, wanted []runner.Group) ([]runner.Outcome, error) {
	groups, err := c.startRound(wanted)
	if err != nil {
		return nil, err
	}
	for slices.ContainsFunc(groups, func(g *group) bool { return !g.over }) {
		if err := c.pause(ctx); err != nil {
			return nil, err
		}
		for _, g := range groups {
			g.over = g.over || g.poll(c.patience(g))
		}
	}
	var outcomes []runner.Outcome
	for _, g := range groups {
		outcome, err := c.readGroup(g)
		if err != nil {
			return nil, err
		}
		outcomes = append(outcomes, outcome)
	}
	return outcomes, nil
}

// patience is a backstop for a group whose ranks are all too frozen to give up themselves.
func (c *cluster) patience(g *group) time.Duration { return g.startTimeout + 2*c.runner.stepTimeout() }

// startTimeout is short for a node or a pair, where a hang is what is looked for. A large communicator
// may rightly take minutes.
func (c *cluster) startTimeout(hosts int) time.Duration {
	if hosts > 2 {
		return c.runner.Plan.Timeout
	}
	return c.runner.stepTimeout()
}

func (c *cluster) startRound(wanted []runner.Group) (groups []*group, err error) {
	c.rounds++
	plan := *c.runner.Plan
	groupRunner := Runner{Plan: &plan, BuiltIn: c.runner.BuiltIn}
	ranks := make([][]int, len(wanted))
	for i, w := range wanted {
		g := &group{Group: w, startTimeout: c.startTimeout(len(w.Hosts)), progressed: time.Now()}
		plan.Timeout = g.startTimeout
		g.trial.Hosts = runner.Hosts{Count: len(w.Hosts), GPUs: c.trial.Hosts.GPUs}
		g.trial.Steps = w.Steps
		g.trial.NoTuner = true
		g.trial.Folder = runner.Folder(inFolder(c.trial, benchfile.GroupName(c.rounds, i)))
		if err := groupRunner.prepare(g.trial); err != nil {
			return nil, err
		}
		for _, host := range w.Hosts {
			ranks[i] = append(ranks[i], c.ranks[host]...)
		}
		groups = append(groups, g)
	}
	path := inFolder(c.trial, benchfile.RoundName(c.rounds))
	return groups, output.NewWriter().WriteText(path, benchfile.RoundText(c.rounds, ranks))
}

// poll reports whether the group is over. Once a rank has failed, the others could only wait for it.
func (g *group) poll(patience time.Duration) bool {
	exits := 0
	for _, name := range listFolder(g.trial.Folder) {
		exit, isExit := benchfile.ParseExit(name)
		if !isExit {
			continue
		}
		exits++
		// A rank that crashes makes the others fail, so a signal is the likelier cause.
		if exit.Status != 0 && (g.failed == nil || exit.Status < g.failed.Status) {
			g.failed = &exit
		}
	}
	progress := int64(exits)
	if results, err := os.Stat(inFolder(g.trial, benchfile.ResultsName)); err == nil {
		progress += results.Size()
	}
	if progress != g.progress {
		g.progress = progress
		g.progressed = time.Now()
	}
	return g.failed != nil || exits == g.trial.Hosts.Ranks() || time.Since(g.progressed) > patience
}

func (c *cluster) readGroup(g *group) (runner.Outcome, error) {
	outcome := runner.Outcome{Folder: g.trial.Folder}
	if err := c.runner.readSteps(g.trial, &outcome); err != nil {
		return outcome, err
	}
	outcome.Shape.Nodes = loggedNodes(inFolder(g.trial, benchfile.LogName(0)))
	switch {
	case outcome.Failed():
		c.explainFailure(g, &outcome)
	case outcome.HasWrongStep():
		outcome.Fail(runner.WrongResults, "computed wrong results")
	case !g.KeepFiles:
		_ = os.RemoveAll(string(g.trial.Folder)) // what stays goes with the launch's folder
	}
	return outcome, nil
}

// loggedNodes is how many nodes NCCL made of a group's hosts, or 0 if a rank's log does not say.
func loggedNodes(path string) (nodes int) {
	for _, process := range ReadNCCLLog(path).Processes {
		for _, membership := range process.Memberships {
			nodes = max(nodes, membership.Value.Nodes) // some of its lines do not say
		}
	}
	return nodes
}

func (c *cluster) explainFailure(g *group, outcome *runner.Outcome) {
	when := "at start-up"
	waited := g.startTimeout
	if outcome.InStep {
		waited = c.runner.stepTimeout()
		when = "in " + g.Steps[len(outcome.Measured)].String()
	}
	switch {
	case g.failed == nil:
		outcome.Fail(runner.Hung, fmt.Sprintf("did not answer for %s %s", c.patience(g), when))
	case g.failed.Status == benchfile.HungStatus:
		outcome.Fail(runner.Hung, fmt.Sprintf("hung for %s %s", waited, when))
	case g.failed.Status < 0:
		outcome.Fail(runner.Crashed, fmt.Sprintf("crashed %s (%s)", when, syscall.Signal(-g.failed.Status)))
	default:
		outcome.Fail(runner.Crashed, "failed "+when)
		outcome.LogTail = lastComplaint(inFolder(g.trial, benchfile.LogName(g.failed.Rank)))
	}
}

// lastComplaint is the last error in a rank's log. NCCL's warning says more than the failed call that follows it.
func lastComplaint(path string) string {
	log, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer log.Close()
	var warning, failure string
	for lines := textfile.NewLines(path, log, longestLine); lines.Scan(); {
		if _, text, found := strings.Cut(lines.Text(), " NCCL WARN "); found {
			warning = text
		}
		if text, found := strings.CutPrefix(lines.Text(), "nccltune-bench: "); found {
			failure = text
		}
	}
	if warning != "" && strings.HasPrefix(failure, "nccl") {
		return warning
	}
	return failure
}
