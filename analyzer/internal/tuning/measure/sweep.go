package measure

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/logname"
	"github.com/nccltune/nccltune/internal/lists"
	"github.com/nccltune/nccltune/internal/nccl"
)

// A sweep is the logs that no manifest lists. What each forced is taken from the log, or else from its name.
type sweep struct {
	runs []unlistedRun
	// noLogs are the files of its folders that hold no benchmark output.
	noLogs []string
	byStem map[string]string
}

// A naming is what the path of such a log says.
type naming struct {
	logname.Name
	isLoose bool
}

// An unlistedRun is one test of such a log.
type unlistedRun struct {
	file string
	naming
	// like has what its samples share.
	like              Sample
	smallest, largest uint64
	evidence          evidence
	// namedHosts are those of its hosts that its path names.
	namedHosts string
}

// evidence is where a run's setting comes from.
type evidence string

const (
	fromFlags    evidence = "by the flags"
	fromLog      evidence = "by the log"
	fromName     evidence = "by the name"
	fromBoth     evidence = "by the log and the name"
	fromNoSource evidence = "since nothing says otherwise"
)

// withName fills in from the name what the flags and the log leave open. The log wins:
// one that lists NCCL's variables shows that those which it does not list were not set.
func (l testLog) withName(s nccl.Setting) nccl.Setting {
	if l.labels.naming == nil {
		return s
	}
	named := l.labels.naming.Setting
	isOpen := func(variable string) bool { return l.Variables[variable] == "" && !l.ShowsForcing }
	if l.labels.Algorithm == nil && isOpen("ALGO") {
		s.Algorithm = named.Algorithm
	}
	if l.labels.Protocol == nil && isOpen("PROTO") {
		s.Protocol = named.Protocol
	}
	isLimit := l.Variables["MAX_NCHANNELS"] == strconv.Itoa(named.Channels)
	if l.labels.Channels == nil && s.Channels == 0 && (isOpen("MAX_NCHANNELS") || isLimit) {
		s.Channels = named.Channels
	}
	contradicts := !named.Covers(s.Pair) || named.Channels > 0 && named.Channels != s.Channels ||
		l.labels.naming.SaysDefault && named == nccl.DefaultSetting && s != nccl.DefaultSetting
	if contradicts && !l.labels.saySetting() {
		l.set.warnOnce(l.name, fmt.Sprintf("the name says %s, but the log shows %s, and is read as that", named, s),
			"if the name is right, list the file in a manifest")
	}
	return s
}

func (l Labels) saySetting() bool {
	return l.Algorithm != nil || l.Protocol != nil || l.Channels != nil
}

// namedCollective is the name's, for a file in a folder, where no flag could be given for it alone, if
// the table could be of it.
func (l testLog) namedCollective(possible []nccl.Collective) (c nccl.Collective, ok bool) {
	if l.labels.naming == nil || !l.labels.naming.isLoose || l.labels.naming.Collective == nil {
		return c, false
	}
	c = *l.labels.naming.Collective
	return c, slices.Contains(possible, c)
}

func (l testLog) evidence() evidence {
	logTells := l.ShowsForcing || len(l.Variables) > 0
	named := l.labels.naming
	nameTells := named.SaysSetting() && !l.ShowsForcing
	nameAdds := l.labels.Algorithm == nil && named.Algorithm != nccl.DefaultAlgorithm ||
		l.labels.Protocol == nil && named.Protocol != nccl.DefaultProtocol ||
		l.labels.Channels == nil && named.Channels > 0
	switch {
	case l.labels.saySetting() && !nameAdds:
		return fromFlags
	case logTells && nameTells:
		return fromBoth
	case logTells:
		return fromLog
	case nameTells:
		return fromName
	}
	return fromNoSource
}

func (s *sweep) note(l testLog, like Sample) {
	if l.labels.naming == nil {
		return
	}
	run := unlistedRun{file: l.name, naming: *l.labels.naming, like: like, evidence: l.evidence()}
	run.namedHosts = hostsIn(l.name, l.Hosts)
	run.smallest = l.Rows[0].Bytes
	for _, row := range l.Rows {
		run.smallest = min(run.smallest, row.Bytes)
		run.largest = max(run.largest, row.Bytes)
	}
	s.runs = append(s.runs, run)
	if s.byStem == nil {
		s.byStem = map[string]string{}
	}
	s.byStem[stem(l.name)] = l.name
}

func hostsIn(path string, hosts []string) string {
	var named []string
	for _, host := range hosts {
		short, _, _ := strings.Cut(host, ".")
		if len(short) > 1 && strings.Contains(path, short) {
			named = append(named, short)
		}
	}
	return strings.Join(named, " ")
}

// Inferred says how the logs that no manifest lists were read, with a line for each setting.
// It is empty if all were named one by one, and no name was needed.
func (set *Set) Inferred() []string {
	isNews := func(r unlistedRun) bool {
		return r.isLoose || r.Setting != nccl.DefaultSetting && (r.evidence == fromName || r.evidence == fromBoth)
	}
	if !slices.ContainsFunc(set.sweep.runs, isNews) {
		return nil
	}
	runs := slices.Clone(set.sweep.runs)
	order := func(a, b unlistedRun) int {
		return cmp.Or(a.like.Setting.Compare(b.like.Setting), cmp.Compare(a.evidence, b.evidence))
	}
	slices.SortStableFunc(runs, order)
	lines := []string{"With no " + ManifestName + ", the logs are read as:"}
	reading := func(r unlistedRun) string { return fmt.Sprintf("%s, %s", r.like.Setting, r.evidence) }
	for _, alike := range lists.SplitBy(runs, reading) {
		lines = append(lines, fmt.Sprintf("  %s: %s", reading(alike[0]), listFiles(alike)))
	}
	return lines
}

func listFiles(runs []unlistedRun) string {
	var files []string
	for _, run := range runs {
		files = append(files, run.file)
	}
	const most = 3
	return diag.Some(slices.Compact(files), most)
}
