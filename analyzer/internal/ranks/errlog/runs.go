package errlog

import (
	"cmp"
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

// joinRuns puts each part with the newest run that it does not contradict.
func joinRuns(singles []*run) (joined []*run) {
	slices.Reverse(singles)
	// A part with no time is placed as the one before it is, which keeps the order of the files.
	age := map[*run]time.Time{}
	var previous time.Time
	for _, r := range singles {
		previous = later(previous, r.last)
	}
	for _, r := range singles {
		previous = cmp.Or(r.last, previous)
		age[r] = previous
	}
	slices.SortStableFunc(singles, func(a, b *run) int { return age[b].Compare(age[a]) })
	restarted := wasRestarted(singles)
	for _, single := range singles {
		i := slices.IndexFunc(joined, func(r *run) bool { return !r.contradicts(single, restarted) })
		if i < 0 {
			joined = append(joined, single)
			continue
		}
		joined[i].parts = append(joined[i].parts, single.parts...)
		joined[i].attempt = max(joined[i].attempt, single.attempt)
		joined[i].note(single.parts[0])
	}
	slices.SortStableFunc(joined, func(a, b *run) int {
		if a.last.IsZero() || b.last.IsZero() {
			return b.attempt - a.attempt
		}
		return b.last.Compare(a.last)
	})
	return joined
}

// wasRestarted reports whether any rank ended twice.
func wasRestarted(singles []*run) bool {
	endings := map[int]*Event{}
	for _, r := range singles {
		for rank, e := range r.endings {
			if other := endings[rank]; other != nil && !sameEnding(e, other) {
				return true
			}
			endings[rank] = e
		}
	}
	return false
}

// sameEnding is true of one message in two files, as with torchrun --tee.
func sameEnding(a, b *Event) bool {
	sameTime := a.Time.IsZero() || b.Time.IsZero() || a.Time.Sub(b.Time).Abs() < time.Minute
	return a.Kind == b.Kind && a.Seq == b.Seq && a.Text == b.Text && sameTime
}

// contradicts takes a run of one part that is no newer than r.
func (r *run) contradicts(older *run, restarted bool) bool {
	p := older.parts[0]
	if r.attempt != Unknown && older.attempt != Unknown && r.attempt != older.attempt {
		return true
	}
	if p.superseded && slices.ContainsFunc(r.parts, func(other part) bool { return other.log == p.log }) {
		return true
	}
	for rank, e := range older.endings {
		if own := r.endings[rank]; own != nil && !sameEnding(e, own) {
			return true
		}
	}
	for _, e := range p.events {
		if own := r.endings[e.Rank]; e.Kind == Exit && own != nil && !e.Time.IsZero() && own.Began().After(e.Time) {
			return true
		}
	}
	// Without a restart, a rank that times out long after the others has come late.
	if restarted && !older.lastTimeout.IsZero() && older.lastTimeout.Before(r.first) {
		return true
	}
	const longestWait = 2 * time.Hour
	return !older.last.IsZero() && r.last.Sub(older.last) > longestWait+2*r.longestLimit
}

// takesQuiet reports whether a file with no trouble in it is that of ranks that stayed silent in r.
func (r *run) takesQuiet(q *run, owners []int) bool {
	if q.attempt != r.attempt && q.attempt != Unknown {
		return false
	}
	ranks := slices.Clone(owners)
	for _, e := range q.parts[0].events {
		if e.Rank != Unknown {
			ranks = append(ranks, e.Rank)
		}
	}
	isPerRank := len(owners) == 1
	hasEnded := func(rank int) bool { return r.endings[rank] != nil }
	return isPerRank || len(ranks) > 0 && !slices.ContainsFunc(ranks, hasEnded)
}

func (r *run) export(owners map[*Log][]int, perRank bool) Run {
	var out Run
	var heard []int
	events := 0
	for _, p := range r.parts {
		events += len(p.events)
	}
	out.Events = slices.Grow(out.Events, events)
	slices.SortStableFunc(r.parts, func(a, b part) int {
		return cmp.Or(cmp.Compare(a.log.File, b.log.File), a.firstLine()-b.firstLine())
	})
	for _, p := range r.parts {
		out.Cut = out.Cut || p.log.cut && !p.superseded
		heard = append(heard, owners[p.log]...)
		for _, e := range p.events {
			if e.Rank != Unknown {
				heard = append(heard, e.Rank)
			}
			switch {
			case e.Kind <= Verdict:
				out.Events = append(out.Events, e)
			case e.Kind == worldSize:
				out.World = max(out.World, e.count)
			case e.Kind == folded:
				out.Folded = true
			}
		}
	}
	out.Heard = rankset.Of(heard...)
	out.HostSize = r.hostSize(perRank)
	return out
}

func (p part) firstLine() int {
	if len(p.events) == 0 {
		return 0
	}
	return p.events[0].Line
}

// hostSize goes by torchrun's local ranks, and by the ranks that share a file or a label where there are several.
func (r *run) hostSize(perRank bool) int {
	type source struct {
		log  *Log
		task int
	}
	type span struct{ low, high int }
	spans := map[source]span{}
	files := map[*Log]bool{}
	size := 2
	for _, p := range r.parts {
		for _, e := range p.events {
			size = max(size, e.localRank+1)
			if e.Rank == Unknown || e.Kind == Exit {
				continue
			}
			files[p.log] = true
			s, ok := spans[source{p.log, e.task}]
			if !ok {
				s = span{e.Rank, e.Rank}
			}
			spans[source{p.log, e.task}] = span{min(s.low, e.Rank), max(s.high, e.Rank)}
		}
	}
	widest, covered, highest := 0, 0, 0
	for _, s := range spans {
		widest = max(widest, s.high-s.low+1)
		covered += s.high - s.low + 1
		highest = max(highest, s.high)
	}
	switch {
	case perRank || widest == 1 && len(files) > 1:
		return 1
	case len(spans) > 1 && covered <= highest+1:
		return max(size, widest)
	}
	return size
}
