package errlog

import (
	"regexp"
	"slices"
	"time"

	"github.com/nccltune/nccltune/analyzer/internal/rankset"
)

// A run is the parts, of any files, that are of one attempt.
type run struct {
	parts   []part
	attempt int            // from torchrun's folder, or Unknown
	endings map[int]*Event // the first of each rank
	// first is when the earliest of the timeouts' work was issued, and last the time of the latest trouble.
	first, last  time.Time
	lastTimeout  time.Time
	longestLimit time.Duration
}

// Runs sorts the logs of a job into its attempts, newest first, and gives events their
// ranks. The logs are taken to be in the order of their age, where no times say otherwise.
// It also returns the files that have no part in any run.
func Runs(logs []*Log) (runs []Run, unused []string) {
	if !slices.ContainsFunc(logs, (*Log).IsEvidence) {
		for _, l := range logs {
			unused = append(unused, l.File)
		}
		return nil, unused
	}
	owners, perRank := settleRanks(logs)
	crossNewYear(logs)
	var troubled, quiet []*run
	for _, l := range logs {
		parts := splitAttempts(l)
		before := len(troubled)
		for _, p := range parts {
			if p.hasTrouble() {
				troubled = append(troubled, newRun(p))
			}
		}
		if len(troubled) == before {
			quiet = append(quiet, newRun(parts[len(parts)-1]))
		}
	}
	joined := joinRuns(troubled)
	for _, q := range quiet {
		l := q.parts[0].log
		i := slices.IndexFunc(joined, func(r *run) bool { return r.takesQuiet(q, owners[l]) })
		if i >= 0 {
			joined[i].parts = append(joined[i].parts, q.parts...)
		} else {
			unused = append(unused, l.File)
		}
	}
	for _, r := range joined {
		runs = append(runs, r.export(owners, perRank))
	}
	if perRank && joined[0].attempt == Unknown {
		runs[0].hearAll(owners)
	}
	return runs, unused
}

// hearAll adds the ranks whose files hold only earlier attempts: such a file is added to
// by each. Ranks above the highest of this run may have been a larger job's.
func (r *Run) hearAll(owners map[*Log][]int) {
	var ranks []int
	for _, own := range owners {
		ranks = append(ranks, own...)
	}
	if n := len(r.Heard); n > 0 {
		r.Heard = r.Heard.Union(rankset.Of(ranks...).Intersect(rankset.Through(max(r.Heard[n-1], r.World-1))))
	}
}

// crossNewYear puts January after December, since glog's times have no year.
func crossNewYear(logs []*Log) {
	inDecember := func(e Event) bool { return e.Time.Month() == time.December }
	if !slices.ContainsFunc(logs, func(l *Log) bool { return slices.ContainsFunc(l.events, inDecember) }) {
		return
	}
	for _, l := range logs {
		for i := range l.events {
			if e := &l.events[i]; !e.Time.IsZero() && e.Time.Month() == time.January {
				e.Time = e.Time.AddDate(1, 0, 0)
			}
		}
	}
}

var attemptFolder = regexp.MustCompile(`attempt_(\d+)[/\\]`)

func newRun(p part) *run {
	r := &run{parts: []part{p}, attempt: Unknown, endings: map[int]*Event{}}
	if m := attemptFolder.FindStringSubmatch(p.log.File); m != nil {
		r.attempt = toRank(m[1])
	}
	r.note(p)
	return r
}

func (r *run) note(p part) {
	for i := range p.events {
		e := &p.events[i]
		if e.endsProcess() && e.Rank != Unknown && r.endings[e.Rank] == nil {
			r.endings[e.Rank] = e
		}
		if e.isTrouble() && e.Time.After(r.last) {
			r.last = e.Time
		}
		if began := e.Began(); !began.IsZero() {
			if r.first.IsZero() || began.Before(r.first) {
				r.first = began
			}
			r.lastTimeout = later(r.lastTimeout, e.Time)
			r.longestLimit = max(r.longestLimit, e.Limit)
		}
	}
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
