package health

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/health/nodes"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/lists"
)

// AddNodes adds a comparison of nodes and pairs, whose bandwidths are in GB/s, and a finding for each fault.
func (r *Report) AddNodes(v nodes.Verdict) {
	r.Nodes = &v
	for _, fault := range v.Faults {
		f := describeFault(fault)
		for _, e := range fault.Evidence {
			f.Evidence = append(f.Evidence, nodeEvidence(e))
		}
		r.Findings = append(r.Findings, f)
	}
}

// Exclude lists the nodes that are slow or that fail, in order.
func (r *Report) Exclude() (hosts []string) {
	for _, f := range r.Findings {
		if nodes.Kind(f.Kind).Excludes() {
			hosts = append(hosts, f.Hosts...)
		}
	}
	return lists.Distinct(hosts)
}

func describeFault(fault nodes.Fault) Finding {
	f := faultSentences(fault)
	f.Kind = Kind(fault.Kind)
	f.Hosts = fault.Hosts
	return f
}

// faultSentences gives the summary, the cost and the cure.
func faultSentences(fault nodes.Fault) Finding {
	const pace = "A collective runs at the pace of its slowest part."
	hosts := strings.Join(fault.Hosts, " and ")
	share := ""
	if len(fault.Evidence) > 0 {
		share = fmt.Sprintf("%.0f%% of the typical bandwidth", 100*fault.Evidence[0].Ratio())
	}
	switch fault.Kind {
	case nodes.FailingNode:
		return Finding{
			Summary: hosts + " keeps failing.",
			Cost:    "A job that gets such a node may crash or hang.",
			Cure:    "Exclude it. Look at its dmesg for Xid errors, and at ibstat for a port that is down.",
		}
	case nodes.SlowNode:
		return Finding{
			Summary: fmt.Sprintf("%s reaches %s.", hosts, share),
			Cost:    pace,
			Cure:    "Exclude it. Compare its nvidia-smi nvlink -s, ibstat and PCIe link widths with a sound node's.",
		}
	case nodes.FailingLink:
		return Finding{
			Summary: hosts + " keep failing together, and work with others.",
			Cost:    "A job that gets both may crash or hang.",
			Cure:    "Have the route between them checked: the switches' port counters, and the cables.",
		}
	case nodes.SlowLink:
		return Finding{
			Summary: fmt.Sprintf("%s reach %s together, and are fast with others.", hosts, share),
			Cost:    pace,
			Cure:    "Run the pair again. If it stays slow, have the switches and cables between them checked.",
		}
	case nodes.SlowPair:
		return Finding{
			Summary: fmt.Sprintf("%s reach %s together.", hosts, share),
			Cost:    pace,
			Cure:    "Run each with a sound partner, to tell a slow node from a slow link.",
		}
	}
	return Finding{
		Summary: "A run on " + hosts + " failed.",
		Cost:    "A single failure may be chance.",
		Cure:    "Run it again with NCCL_DEBUG=INFO.",
	}
}

// nodeEvidence points to the first of the bad runs.
func nodeEvidence(e nodes.Evidence) Evidence {
	var evidence Evidence
	if len(e.Bad) > 0 {
		evidence.File, evidence.Line = splitSource(e.Bad[0].Source)
	}
	runs := fmt.Sprintf("%d of %s", len(e.Bad), diag.Count(e.Runs, "run"))
	if e.Typical == 0 {
		evidence.Text = runs + " failed"
	} else {
		evidence.Text = fmt.Sprintf("%s: %.1f against %.1f GB/s, slow in %s", e.Test, e.Bandwidth, e.Typical, runs)
	}
	return evidence
}

// joinSource makes the Source of a run that was read from a file.
func joinSource(file string, line int) string { return fmt.Sprintf("%s:%d", file, line) }

// splitSource takes any other Source for a file's name.
func splitSource(source string) (file string, line int) {
	colon := strings.LastIndexByte(source, ':')
	line, err := strconv.Atoi(source[colon+1:])
	if err != nil || colon < 0 {
		return source, 0
	}
	return source[:colon], line
}
