package measure

import (
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/nccltests"
	"github.com/nccltune/nccltune/internal/format/textfile"
	"github.com/nccltune/nccltune/internal/lists"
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
	return lists.Distinct(append(all, more...))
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
