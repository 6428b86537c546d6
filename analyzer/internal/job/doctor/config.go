package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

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
		e.add(Note, "rules", "name some with --config or "+launch.ConfigVariable, "there are no rules, so NCCL's own choices stand")
		return nil
	}
	config, err := rules.Load(path)
	if err != nil {
		e.add(Problem, "rules", "", "no rules would be loaded: "+err.Error())
		return nil
	}
	e.ConfigDigest = config.Digest()
	before := len(e.Checks)
	if faults := slices.DeleteFunc(config.Review(), func(f rules.Finding) bool { return !f.Kind.IsError() }); len(faults) > 0 {
		e.add(Problem, "rules", "`nccltune check` lists "+diag.Count(len(faults), "error"), faults[0].Error())
	}
	if want := strings.ToLower(strings.TrimSpace(e.env.Get(launch.DigestVariable))); want != "" && want != e.ConfigDigest {
		e.add(Problem, "rules", "give every node the same file", fmt.Sprintf("%s has digest %s, but %s is %s", path, e.ConfigDigest, launch.DigestVariable, diag.Quote(want)))
	}
	e.checkProvenance(config, releases)
	if !HasProblems(e.Checks[before:]) {
		e.add(OK, "rules", "", fmt.Sprintf("%s from %s, digest %s", diag.Count(len(config.Rules), "rule"), path, e.ConfigDigest))
	}
	return config
}

func (e *examination) checkProvenance(config *rules.Config, releases []release) {
	if slices.ContainsFunc(config.Rules, func(r rules.Rule) bool { return r.Evidence.Simulated }) {
		e.add(Note, "rules", "", config.Path+" was tuned on a simulated cluster")
	}
	for _, r := range config.Rules {
		tuned := parseVersion(r.Evidence.NCCLVersion)
		same := func(found release) bool {
			return slices.Equal(tuned, found.version[:min(len(tuned), len(found.version))])
		}
		if tuned != nil && releases != nil && !slices.ContainsFunc(releases, same) {
			e.add(Problem, "rules", "measure the rules again with `nccltune tune verify`", fmt.Sprintf("%s:%d: the rule was tuned on NCCL %s, and this is %s", config.Path, r.Line, tuned, e.NCCL))
			return
		}
	}
}
