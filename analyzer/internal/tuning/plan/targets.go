package plan

import (
	"fmt"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
)

// FormatTargets reads "sendrecv on 2x8 at 1MiB-64MiB; alltoall on ...". It is empty for the job.
func FormatTargets(targets []runner.Target) string {
	var parts []string
	for _, t := range targets {
		if !t.Job {
			parts = append(parts, fmt.Sprintf("%s at %s-%s", t, nccl.ExactSize(t.First), nccl.ExactSize(t.Last)))
		}
	}
	return strings.Join(parts, "; ")
}

// ParseTargets undoes FormatTargets, with the plan's factor between the sizes.
func (p *Plan) ParseTargets(text string) (targets []runner.Target, err error) {
	for part := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ';' }) {
		var name, shape, span string
		_, scanErr := fmt.Sscanf(strings.TrimSpace(part), "%s on %s at %s", &name, &shape, &span)
		collective, collectiveErr := parseCollective(name)
		hosts, hostsErr := parseHosts(shape)
		sizes, sizesErr := parseSizes(span)
		if scanErr != nil || collectiveErr != nil || hostsErr != nil || sizesErr != nil {
			return nil, fmt.Errorf(`%s is not calls such as "sendrecv on 2x8 at 1MiB-64MiB"`, diag.Quote(part))
		}
		target := p.Target(hosts, collective)
		target.First = sizes.Min
		target.Last = sizes.Max
		targets = append(targets, target)
	}
	return targets, nil
}
