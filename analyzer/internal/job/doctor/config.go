package doctor

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/job/launch"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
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
		e.ok("rules", "%s from %s, digest %s", config.Contents(), path, e.ConfigDigest)
	}
	return config
}

// A provenance is the evidence of a rule or of a variable.
type provenance struct {
	rules.Evidence
	noun string
	line int
}

func provenances(config *rules.Config) (all []provenance) {
	for _, r := range config.Rules {
		all = append(all, provenance{r.Evidence, "rule", r.Line})
	}
	for _, v := range config.Variables {
		all = append(all, provenance{v.Evidence.Evidence, "variable", v.Line})
	}
	return all
}

func (e *examination) checkProvenance(config *rules.Config, releases []release) {
	all := provenances(config)
	if slices.ContainsFunc(all, func(p provenance) bool { return p.Simulated }) {
		e.note("rules", "%s was tuned on a simulated cluster", config.Path)
	}
	for _, p := range all {
		tuned := nccl.ParseVersion(p.NCCLVersion)
		same := func(found release) bool {
			return slices.Equal(tuned, found.Version[:min(len(tuned), len(found.Version))])
		}
		if tuned != nil && releases != nil && !slices.ContainsFunc(releases, same) {
			e.problem("rules",
				"%s:%d: the %s was tuned on NCCL %s, and this is %s", config.Path, p.line, p.noun, tuned, e.NCCL).
				cure("measure the rules again with `nccltune tune verify`")
			return
		}
	}
}
