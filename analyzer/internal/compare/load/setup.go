package load

import (
	"io"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/compare"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/internal/format/nccllog"
	"github.com/nccltune/nccltune/internal/format/nccltests"
	"github.com/nccltune/nccltune/internal/format/textfile"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// A setupLog is what a file of text says of how NCCL was set up.
type setupLog struct {
	nccllog.Setup
	file                             string
	digests                          []string
	hasProcesses, hasTests, hasCrash bool
}

// readSetupLog has, with an error, what came before it.
func (c *contents) readSetupLog(path string, text io.Reader) (setupLog, error) {
	parser := nccltests.NewParser(path)
	lines := textfile.NewLogLines(path, text, nccllog.MaxLine)
	log, err := c.logReader.Read(path, lines, c.limit.Feed(parser, lines))
	c.limit.Keep(measure.ResultsPerProcess * len(log.Processes))
	tests, _ := parser.Finish() // the reader of measurements reports what is skipped
	crashed := func(t nccltests.Test) bool { return t.Crashed() }
	digests := nccllog.Pool(log.Processes, func(p *nccllog.Process) nccllog.Values[string] { return p.Digests })
	return setupLog{
		Setup: log.Setup(), file: path, digests: digests.Distinct(),
		hasProcesses: len(log.Processes) > 0, hasTests: len(tests) > 0, hasCrash: slices.ContainsFunc(tests, crashed),
	}, err
}

// noteLogs adds what the logs say to the side's setup. A benchmark's log says nothing of a job beside it.
func (c *contents) noteLogs(source compare.Kind) {
	setup := &c.side.Setup
	lacksHosts := len(setup.Hosts) == 0
	for _, log := range c.logs {
		if log.hasCrash && source == compare.Benchmarks {
			c.side.Crashed = append(c.side.Crashed, log.file)
		}
		if log.hasTests && source != compare.Benchmarks || !log.hasProcesses {
			continue
		}
		found := log.Setup
		compare.Include(&setup.Releases, found.Release)
		compare.Include(&setup.Networks, found.Network)
		compare.Include(&setup.Tuners, found.Tuner)
		if lacksHosts { // NCCL cuts a name at its first dot, so its names do not mix with others'
			compare.Include(&setup.Hosts, found.Hosts...)
		}
		for name, value := range found.Variables {
			setup.SetVariable(name, value)
		}
		c.noteDigests(log.digests...)
		if found.Ranks > 0 { // the log covers a communicator's start, where variables and plugins are named
			setup.ShowsVariables = true
			if found.Tuner == "" {
				compare.Include(&setup.Tuners, compare.None)
				compare.Include(&setup.Digests, compare.None)
			}
		}
	}
}

// noteDigests leaves out a baseline tuner's part.
func (c *contents) noteDigests(digests ...string) {
	for _, digest := range digests {
		digest, _ = rules.SplitDigest(digest)
		if digest == rules.Digest(nil) {
			digest = compare.None
		}
		compare.Include(&c.side.Setup.Digests, digest)
	}
}

// noteRules is for rules that the side is known to have run under.
func (c *contents) noteRules(config *rules.Config) {
	setup := &c.side.Setup
	for _, rule := range config.Rules {
		isListed := func(r rules.Rule) bool { return r.Conditions == rule.Conditions && r.Setting == rule.Setting }
		if !slices.ContainsFunc(setup.Rules, isListed) {
			setup.Rules = append(setup.Rules, rule)
		}
	}
	c.noteVariables(rules.States(config.Variables))
}

func (c *contents) noteVariables(variables nccl.Variables) {
	for _, v := range variables {
		c.side.Setup.SetVariable(v.Name, valueOf(v))
	}
}

func valueOf(v nccl.Variable) string {
	if v.Unset {
		return nccl.UnsetWord
	}
	return v.Value
}
