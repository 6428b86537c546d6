package measure

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/nccltests"
	"github.com/nccltune/nccltune/internal/format/textfile"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// Labels are what the user says of a log, in a manifest or in flags. What is
// nil or 0 is taken from the log.
type Labels struct {
	Collective   *nccl.Collective
	Algorithm    *nccl.Algorithm
	Protocol     *nccl.Protocol
	Channels     *int
	Nodes, Ranks int

	// naming is nil for a log that a manifest lists.
	naming *naming
}

// ReadLog adds the tests in a benchmark's output. Failed and empty runs are warnings.
func (set *Set) ReadLog(name string, r io.Reader, labels Labels) error {
	tests, skipped, err := set.readTests(name, r)
	if err != nil {
		return err
	}
	set.Warnings = append(set.Warnings, skipped...)
	if len(tests) == 0 {
		set.warn(name, 0, "the run is empty: there is no benchmark output in the file",
			"give the output of nccl-tests, or a performance CSV")
	}
	return set.addTests(name, tests, labels)
}

func (set *Set) readTests(name string, r io.Reader) ([]nccltests.Test, []diag.Problem, error) {
	text := textfile.Decode(r)
	if _, err := text.Peek(text.Size()); err != nil { // too short to be worth counting
		return nccltests.Read(name, text)
	}
	r, _, err := set.countAhead(name, text, logRows)
	if err != nil {
		return nil, nil, err
	}
	return nccltests.Read(name, r)
}

func (set *Set) addTests(name string, tests []nccltests.Test, labels Labels) error {
	rows := 0
	for i := range tests {
		rows += len(tests[i].Rows)
	}
	if len(set.Samples)+rows > MaxSamples {
		return diag.At(name, 0, errTooMany)
	}
	samples := make([]Sample, 0, rows)
	for i := range tests {
		l := testLog{set, name, &tests[i], labels}
		l.noteCrash()
		l.noteSurroundings()
		if !l.usable() {
			continue
		}
		like, ok, err := l.describe(len(tests) > 1)
		if err != nil {
			return diag.At(name, l.Line, err)
		}
		like.Run = name
		if len(tests) > 1 {
			like.Run += "#" + strconv.Itoa(i+1)
		}
		if ok {
			samples = l.appendSamples(samples, like)
			set.sweep.note(l, like)
		}
	}
	if len(samples) == 0 {
		return nil
	}
	return set.add(name, samples)
}

// A testLog is one test on its way to being samples.
type testLog struct {
	set  *Set
	name string
	*nccltests.Test
	labels Labels
}

func (l testLog) warn(cause, cure string) { l.set.warn(l.name, l.Line, cause, cure) }

// noteCrash blames what was forced. A run that does not say what it was of blames nothing.
func (l testLog) noteCrash() {
	if !l.Crashed() {
		return
	}
	quiet := l
	quiet.set = &Set{} // its warnings are given once, where the rows are read
	like, ok := quiet.describeCrash()
	if ok && like.Setting != nccl.DefaultSetting {
		why := fmt.Sprintf("its run failed (%s:%d)", l.name, l.FailureLine)
		l.set.Failures = l.set.Failures.With(Failure{Shape: like.Shape, Setting: like.Setting, Why: why})
	}
}

// describeCrash does without a table where the run left none.
func (l testLog) describeCrash() (s Sample, ok bool) {
	if len(l.Rows) > 0 {
		s, ok, err := l.describe(true)
		return s, ok && err == nil
	}
	collective, named := l.Named()
	if !named && l.labels.Collective == nil {
		return s, false
	}
	if !named {
		collective = *l.labels.Collective
	}
	nodes, ranks := nccl.Shape{Nodes: l.labels.Nodes, Ranks: l.labels.Ranks}.Or(l.Shape).Stored()
	s.Shape = NewShape(collective, nodes, ranks)
	s.Setting, ok = l.setting(collective)
	return s, ok
}

func (l testLog) noteSurroundings() {
	const mostShown = 200
	l.set.Hosts = union(l.set.Hosts, l.Hosts...)
	for _, v := range l.Environment {
		entry := v.Name + "=" + v.Value
		if i, found := slices.BinarySearch(l.set.Variables, entry); !found && len(l.set.Variables) < mostShown {
			l.set.Variables = slices.Insert(l.set.Variables, i, entry)
		}
	}
	for name, value := range l.Variables {
		l.set.Variables = union(l.set.Variables, "NCCL_"+name+"="+value)
	}
}

func union(all []string, more ...string) []string {
	all = append(all, more...)
	slices.Sort(all)
	return slices.Compact(all)
}

func (l testLog) usable() bool {
	switch {
	case l.Failure != "" && len(l.Rows) == 0:
		l.set.warn(l.name, l.FailureLine, "the run failed before its first result: "+l.Failure, "")
	case l.Failure != "":
		l.set.warn(l.name, l.FailureLine, fmt.Sprintf("the run failed after %s, which are kept: %s",
			diag.Count(len(l.Rows), "result"), l.Failure), "")
	case len(l.Rows) == 0:
		l.warn("the run is empty: it printed no results", "")
	}
	if l.CPUTime {
		l.warn("skipped a run that reports CPU time", "run it without -C 1")
	}
	return len(l.Rows) > 0 && !l.CPUTime
}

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

func (l testLog) appendSamples(samples []Sample, like Sample) []Sample {
	if l.Aggregated > 1 {
		l.set.warnOnce(l.name,
			fmt.Sprintf("operations were grouped by %d, so sizes and times are those of a group, as a tuner sees it",
				l.Aggregated), "")
	}
	firstWrong := slices.IndexFunc(l.Rows, func(r nccltests.Row) bool { return r.Wrong > 0 })
	if (firstWrong >= 0 || l.OutOfBounds) && !l.set.IsForComparison {
		l.set.warn(l.name, l.Rows[max(firstWrong, 0)].Line,
			fmt.Sprintf("%s computed wrong results, which disqualifies it", like.Setting), "")
	}
	likely := like.Shape
	likely.Ranks, _ = l.RanksThatFit(like.Collective)
	for _, row := range l.Rows {
		s := like
		s.Bytes = row.Bytes * uint64(l.Aggregated)
		s.Datatype = row.Type
		s.Wrong = row.Wrong
		s.Placement = PlacementOf(row.InPlace)
		if l.OutOfBounds && firstWrong < 0 { // the footer does not say where
			s.Wrong = 1
		}
		s.Ran, _ = l.Ran(s.Collective, row, s.Ranks)
		s.SetTime(roundTo(12, row.Micros*float64(l.Aggregated)))
		if s.Ranks == rules.Any { // the bus factor is then the table's own
			s.Values[Bandwidth] = roundTo(6, likely.BusBandwidth(s.Bytes, s.Values[Latency]))
		}
		samples = append(samples, s)
	}
	return samples
}
