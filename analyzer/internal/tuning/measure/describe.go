package measure

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// describe works out what the rows of a test share.
func (l testLog) describe(oneOfSeveral bool) (s Sample, ok bool, err error) {
	collective, named := l.Named()
	possible := l.Possible()
	if c, fits := l.namedCollective(possible); fits {
		possible = []nccl.Collective{c}
	}
	switch said := l.labels.Collective; {
	case named:
		if said != nil && *said != collective && !oneOfSeveral {
			l.warn(fmt.Sprintf("the log is of %s, not of %s, and is read as that", collective, *said), "")
		}
	case l.Binary != "" && said == nil && strings.Contains(l.Binary, "_perf"):
		l.warn("skipped a run of "+diag.Quote(l.Binary)+", which is not one of NCCL's collectives",
			"if it is, name it with --collective")
		return s, false, nil
	case said != nil:
		collective = *said
		if !slices.Contains(possible, collective) {
			l.warn(fmt.Sprintf("the table looks like %s, but is read as %s", possible[0], collective),
				"check the collective that was named")
		}
	case len(possible) == 1:
		collective = possible[0]
	default:
		return s, false, diag.Problem{
			Cause: fmt.Sprintf("the log does not tell whether it is of %s or %s", possible[0], possible[1]),
			Cure:  "name it with --collective",
		}
	}

	s.Shape = l.shape(collective)
	s.Origin = Origin{l.GPU, l.NCCLVersion, l.Simulated}
	s.Setting, ok = l.setting(collective)
	s.Variables = l.variablesBeside(s.Setting, collective)
	s.Options = l.Options.String()
	return s, ok, nil
}

// shape is the labels', or else the log's.
func (l testLog) shape(c nccl.Collective) Shape {
	said := nccl.Shape{Nodes: l.labels.Nodes, Ranks: l.labels.Ranks}
	nodes, ranks := said.Or(l.Shape).Or(nccl.Shape{Ranks: l.ImpliedRanks(c)}).Stored()
	shape := NewShape(c, nodes, ranks)
	if l.Ranks > 0 && ranks != l.Ranks {
		l.warn(fmt.Sprintf("the log lists %s, but is read as %d", diag.Count(l.Ranks, "rank"), ranks),
			"check the number that was given")
	}
	switch {
	case l.set.IsForComparison:
	case l.Abridged && !said.Known():
		l.warn(fmt.Sprintf("some rank lines are missing: the log has %d, and by their numbers and the table "+
			"it is read as of %s", l.ListedRanks, shape.Over(rules.All).Shape()),
			"give the whole log, or --nodes and --ranks")
	case l.HostsUntold && said.Nodes == 0:
		l.set.warnOnce(l.name, "rccl-tests writes 1 node for any number of hosts, so the file is read as of "+
			shape.Over(rules.All).Shape(), "give --nodes")
	case l.Ranks == 0 && !said.Known():
		l.set.warnOnce(l.name, "the log has no rank lines, so its rules would be for "+shape.Over(rules.All).Shape(),
			"give --nodes and --ranks")
	case l.NodesLogged && nodes != l.Nodes:
		l.warn(fmt.Sprintf("NCCL's log shows %s, but is read as %d, so its rules would not fire",
			diag.Count(l.Nodes, "node"), nodes), "leave the number out: NCCL counts an NVLink domain as one node")
	case l.NodesInDoubt() && said.Nodes == 0:
		l.set.warnOnce(l.name, fmt.Sprintf("the log is read as of %d nodes, one for each host, but hosts with %s "+
			"may share an NVLink domain, which NCCL counts as one node; its rules would then not fire", nodes, l.GPU),
			"give the number of domains with --nodes, or run the benchmark with NCCL_DEBUG=INFO")
	}
	return shape
}

// setting is the labels', or else what the log shows was forced, or else what its name says.
func (l testLog) setting(c nccl.Collective) (s nccl.Setting, ok bool) {
	algorithm, algorithmErr := nccl.ParseAlgorithm(nccl.ParseSelection(l.Variables["ALGO"], c).Forced())
	protocol, protocolErr := nccl.ParseProtocol(nccl.ParseSelection(l.Variables["PROTO"], c).Forced())
	if l.set.IsForComparison && (algorithmErr != nil || protocolErr != nil) && !l.labels.saySetting() {
		return nccl.DefaultSetting, true // the list is among its variables
	}
	if l.labels.Algorithm == nil && algorithmErr != nil || l.labels.Protocol == nil && protocolErr != nil {
		l.warn("skipped a run whose NCCL_ALGO or NCCL_PROTO is not a single name",
			"say what it measures with --algorithm and --protocol, or in a manifest")
		return s, false
	}
	s.Pair = nccl.Pair{
		Algorithm: *cmp.Or(l.labels.Algorithm, &algorithm), Protocol: *cmp.Or(l.labels.Protocol, &protocol),
	}
	if shown := (nccl.Pair{Algorithm: algorithm, Protocol: protocol}); !shown.Covers(s.Pair) {
		l.warn(fmt.Sprintf("the log shows that %s was forced, but is read as %s", shown, s.Pair),
			"check the setting that was named")
	}
	if l.SharesHeading && !l.labels.saySetting() {
		l.set.warnOnce(l.name, "runs with no heading of their own are read as of the setting announced above them",
			"have the script print NCCL_ALGO and NCCL_PROTO before every run")
	}
	most := l.Variables["MAX_NCHANNELS"]
	if l.labels.Channels != nil {
		s.Channels = *l.labels.Channels
	} else if n, err := strconv.ParseUint(most, 10, 8); err == nil && most == l.Variables["MIN_NCHANNELS"] {
		s.Channels = int(n)
		if !l.set.IsForComparison {
			l.set.warnOnce(l.name, "channels were set by environment, which reshapes the communicator as no rule can",
				"confirm any such rule with `nccltune tune verify`")
		}
	}
	return l.withName(s), true
}
