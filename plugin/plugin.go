// Package plugin is the Go half of libnccl-tuner.so: settings and rules in, a
// lookup table out. It runs while a communicator is created and never again;
// the C half answers NCCL's calls from the table.
//
// It is the library's own entry point, not an interface for other programs:
// what it passes around is declared in an internal package.
package plugin

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/nccltune/nccltune/internal/baseline"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/policy"
	"github.com/nccltune/nccltune/internal/rules"
	"github.com/nccltune/nccltune/internal/version"
)

// maxWarnings keeps a wrong file from flooding the log of every rank.
const maxWarnings = 20

// A source is a config path as it was when the process first read it.
type source struct {
	rules   []rules.Rule
	digest  string
	problem error // the first reason why the rules may not be the ones meant
}

var (
	mutex   sync.Mutex
	sources = map[string]*source{}
	// baselineDigests is by file.
	baselineDigests = map[string]string{}
)

// Prepare makes the policy of one communicator. It never fails: what went
// wrong is in the policy's warnings, or in its refusal.
func Prepare(s policy.Settings) policy.Policy {
	mutex.Lock()
	defer mutex.Unlock()

	var p policy.Policy
	path := cmp.Or(s.ConfigFile, rules.DefaultPath)
	src := sources[path]
	if src == nil {
		src, p.Warnings = read(path, s.Getenv)
		sources[path] = src
		if _, err := os.Lstat(path); s.Recording && s.ConfigFile == "" && errors.Is(err, fs.ErrNotExist) {
			p.Warnings = nil // a job that is only being recorded needs no rules
		}
	}
	problem := src.problem
	table, fitting, err := compile(src.rules, s.Nodes, s.Ranks)
	if err != nil {
		problem = diag.At(path, 0, err)
		p.Warnings = append(p.Warnings, problem.Error()+"; NCCL's own choices stand")
	}
	p.Table = table
	p.Digest = src.digest
	p.Greeting = fmt.Sprintf("%s loaded: %s from %s, digest %s; %d for this communicator of %s on %s",
		version.Number, diag.Count(len(src.rules), "rule"), path, src.digest,
		fitting, diag.Count(int(s.Ranks), "rank"), diag.Count(int(s.Nodes), "node"))

	if rules.DigestsDiffer(s.Digest, src.digest) {
		p.Refusal = fmt.Sprintf("%s has digest %s on this rank, but NCCL_TUNER_CONFIG_DIGEST is %s; "+
			"give every rank the same file, or take the new digest from `nccltune check`",
			path, src.digest, diag.Quote(s.Digest))
	}
	if p.Refusal == "" {
		p.Refusal = checkBaseline(s)
	}
	if problem != nil && s.Strict {
		p.Refusal = "NCCL_TUNER_STRICT is set, and " + problem.Error()
	}
	return p
}

// checkBaseline is empty unless a digest is given, and is that of another baseline than this rank's.
func checkBaseline(s policy.Settings) (refusal string) {
	if strings.TrimSpace(s.Digest) == "" {
		return ""
	}
	digest, known := baselineDigests[s.Baseline]
	if !known {
		var err error
		if digest, err = baseline.Digest(s.Baseline); err != nil {
			return "the baseline tuner cannot be checked: " + diag.At(s.Baseline, 0, err).Error()
		}
		baselineDigests[s.Baseline] = digest
	}
	if _, given := rules.SplitDigest(s.Digest); given == digest {
		return ""
	}
	has := "no baseline tuner"
	if s.Baseline != "" {
		has = "the baseline tuner " + s.Baseline + ", with digest " + digest
	}
	return fmt.Sprintf("this rank has %s, but NCCL_TUNER_CONFIG_DIGEST is %s, where a baseline's digest follows a +; "+
		"give every rank the same NCCL_TUNER_BASELINE and library, or take the digest from `nccltune run --dry-run`",
		has, diag.Quote(s.Digest))
}

func read(path string, getenv func(string) string) (src *source, warnings []string) {
	config, err := rules.LoadInJob(path)
	if err != nil {
		warning := err.Error() + "; no rules are loaded, so NCCL's own choices stand"
		return &source{digest: rules.Digest(nil), problem: err}, []string{warning}
	}
	src = &source{rules: config.Rules, digest: config.Digest()}
	if len(config.Faults) > 0 {
		src.problem = config.Faults[0]
	}
	problems := slices.Concat(config.Faults, config.Impossible())
	for i, p := range diag.Limit(problems, maxWarnings, "which `nccltune check` lists") {
		warning := diag.At(path, 0, p).Error()
		if i < min(len(config.Faults), maxWarnings) {
			warning += "; the " + config.Subject(p) + " is ignored"
		}
		warnings = append(warnings, warning)
	}
	return src, append(warnings, checkVariables(config, getenv)...)
}
