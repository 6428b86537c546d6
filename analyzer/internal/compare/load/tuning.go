package load

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/compare"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// tunedSetting names the times under a tuning's rules.
const tunedSetting = "tuned"

// isTuning reports whether a file is the measurements of a tuning's folder.
func isTuning(path string) bool {
	exists := func(path string) bool {
		_, err := os.Stat(path)
		return err == nil
	}
	folder := filepath.Dir(path)
	return filepath.Base(path) == runner.MeasurementsName &&
		(exists(runner.JournalPath(folder)) || exists(filepath.Join(folder, runner.RulesName)))
}

// readTunings gives two series of each: the times without its rules, and those with them. The other
// candidates of a search are not what any job runs.
func (c *contents) readTunings() (all []labelled, err error) {
	set := &measure.Set{IsForComparison: true}
	configs := map[string]*rules.Config{} // by run
	for _, folder := range c.tunings {
		config, err := c.readTuningRules(folder)
		if err != nil {
			return nil, err
		}
		known := len(set.Samples)
		if err := set.Read(filepath.Join(folder, runner.MeasurementsName), measure.Labels{}); err != nil {
			return nil, err
		}
		for _, s := range set.Samples[known:] {
			configs[s.Run] = config
		}
		c.noteJournalHosts(folder)
	}
	c.keepSetup(set, nil)
	for i := range set.Samples {
		s := &set.Samples[i]
		if s.Setting == nccl.DefaultSetting {
			all = append(all, labelled{s, s.Setting.String()})
		}
		if config := configs[s.Run]; config != nil && isTuned(s, config) {
			all = append(all, labelled{s, tunedSetting})
		}
	}
	return all, nil
}

// readTuningRules is nil for a tuning that wrote its rules elsewhere.
func (c *contents) readTuningRules(folder string) (*rules.Config, error) {
	path := filepath.Join(folder, runner.RulesName)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		const cause = "only the times without rules are compared, as there is no " + runner.RulesName
		c.warn(folder, cause, "copy the tuning's rules there")
		return nil, nil
	}
	config, err := rules.Load(path)
	if err != nil {
		return nil, err
	}
	c.Warnings = append(c.Warnings, config.Faults...)
	c.noteRules(config)
	c.noteDigests(rules.DigestWith(config.Rules, rules.States(config.Variables)))
	return config, nil
}

// isTuned reports whether a sample is of what the rules would run at its size.
func isTuned(s *measure.Sample, config *rules.Config) bool {
	call := rules.Call{
		Collective: s.Collective, Bytes: s.Bytes, Nodes: s.Nodes, Ranks: s.Ranks, PipeOps: s.PipeOps, RegBuff: s.RegBuff,
	}
	setting := nccl.DefaultSetting
	if i := slices.IndexFunc(config.Rules, func(r rules.Rule) bool { return r.Matches(call) }); i >= 0 {
		setting = config.Rules[i].Setting
	}
	return s.Setting == setting
}

// noteJournalHosts does without a journal that is absent or cut short, since the times are not from it.
func (c *contents) noteJournalHosts(folder string) {
	journal, err := os.Open(runner.JournalPath(folder))
	if err != nil {
		return
	}
	defer journal.Close()
	for decoder := json.NewDecoder(journal); ; {
		var entry struct {
			Outcome runner.Outcome `json:"outcome"`
		}
		if decoder.Decode(&entry) != nil {
			return
		}
		compare.Include(&c.side.Setup.Hosts, entry.Outcome.HostNames...)
	}
}
