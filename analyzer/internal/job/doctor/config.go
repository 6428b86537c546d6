package doctor

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/job/launch"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/rules"
)

// checkConfig returns nil if there are no rules to speak of.
func (e *examination) checkConfig(releases []release) *rules.Config {
	named := e.env.Get(launch.ConfigVariable)
	path := cmp.Or(named, rules.DefaultPath)
	e.ConfigDigest = rules.Digest(nil)
	if _, err := os.Lstat(path); named == os.DevNull || named == "" && errors.Is(err, fs.ErrNotExist) {
		e.note("rules", "there are no rules, so NCCL's own choices stand").
			cure("name some with --config or " + launch.ConfigVariable)
		return nil
	}
	config, err := rules.Load(path)
	if err != nil {
		e.problem("rules", "no rules would be loaded: %v", err)
		return nil
	}
	e.ConfigDigest = config.Digest()
	before := CountProblems(e.Checks)
	if faults := rules.Errors(config.Review()); len(faults) > 0 {
		e.problem("rules", "%v", faults[0]).cure("`nccltune check` lists " + diag.Count(len(faults), "error"))
	}
	if given := e.env.Get(launch.DigestVariable); rules.DigestsDiffer(given, e.ConfigDigest) {
		e.problem("rules", "%s has digest %s, but %s is %s", path, e.ConfigDigest, launch.DigestVariable,
			diag.Quote(given)).cure("give every node the same file")
	}
	e.checkProvenance(config, releases)
	e.checkHardware(config)
	if CountProblems(e.Checks) == before {
		e.ok("rules", "%s from %s, digest %s", diag.Count(len(config.Rules), "rule"), path, e.ConfigDigest)
	}
	return config
}

func (e *examination) checkProvenance(config *rules.Config, releases []release) {
	if slices.ContainsFunc(config.Rules, func(r rules.Rule) bool { return r.Evidence.Simulated }) {
		e.note("rules", "%s was tuned on a simulated cluster", config.Path)
	}
	for _, r := range config.Rules {
		tuned := parseVersion(r.Evidence.NCCLVersion)
		same := func(found release) bool {
			return slices.Equal(tuned, found.version[:min(len(tuned), len(found.version))])
		}
		if tuned != nil && releases != nil && !slices.ContainsFunc(releases, same) {
			e.problem("rules",
				"%s:%d: the rule was tuned on NCCL %s, and this is %s", config.Path, r.Line, tuned, e.NCCL).
				cure("measure the rules again with `nccltune tune verify`")
			return
		}
	}
}
