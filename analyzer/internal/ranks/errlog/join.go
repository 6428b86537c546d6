package errlog

import (
	"cmp"
	"slices"
	"time"
)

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
