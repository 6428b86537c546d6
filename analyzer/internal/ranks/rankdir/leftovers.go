package rankdir

import (
	"slices"
	"time"

	"github.com/nccltune/nccltune/analyzer/internal/ranks/flightrec"
	"github.com/nccltune/nccltune/analyzer/internal/rankset"
)

// moment is how close in time two ranks must be to count as together.
const moment = time.Minute

// newestRun leaves out what an earlier run left behind for the ranks that wrote
// no dump this time. It takes one dump for each rank. The ranks that are ahead
// ended far later than most, though nothing else tells their runs apart.
func newestRun(dumps []*dumpFile) (current map[*dumpFile]bool, ahead rankset.Set) {
	byAge := slices.SortedStableFunc(slices.Values(dumps), func(a, b *dumpFile) int { return b.when.Compare(a.when) })
	byAge = withoutContradicted(withinWorld(byAge))
	median := byAge[(len(byAge)-1)/2]
	grace, start := span(median)
	current = map[*dumpFile]bool{}
	for _, d := range byAge {
		current[d] = d.when.IsZero() || !d.when.Before(start) || met(d, median)
		if !median.when.IsZero() && d.when.Sub(median.when) > grace && !met(d, median) {
			ahead = ahead.Union(rankset.Set{d.rank})
		}
	}
	return current, ahead
}

// withinWorld keeps the ranks that the first dump's job has.
func withinWorld(byAge []*dumpFile) []*dumpFile {
	for _, g := range byAge[0].Groups {
		if g.Description == "default_pg" && slices.Contains(g.Ranks, byAge[0].rank) {
			world := rankset.Of(g.Ranks...)
			return slices.DeleteFunc(byAge, func(d *dumpFile) bool { return !world.Has(d.rank) })
		}
	}
	return byAge
}

// span is how long any timeout would let d run on without a peer, and the
// earliest that a peer's last entry can therefore be.
func span(d *dumpFile) (grace time.Duration, start time.Time) {
	grace = time.Hour
	for _, e := range d.Entries {
		grace = max(grace, 2*e.Timeout)
	}
	start = d.when.Add(-grace)
	if len(d.Entries) > 0 && d.Entries[0].Record == 0 {
		const clockSkew = 10 * time.Minute
		if first := time.Unix(0, d.Entries[0].Created).Add(-clockSkew); first.After(start) {
			start = first
		}
	}
	return grace, start
}

// A groupKey tells apart the parts of a split, which share a name.
type groupKey struct {
	name  string
	first int
}

// A reach is how far a dump got among the collectives of a group.
type reach struct {
	dump             *dumpFile
	issued, finished int64
}

func reaches(d *dumpFile) map[groupKey]reach {
	byName := map[string]*reach{}
	for i := range d.Entries {
		e := &d.Entries[i]
		if e.P2P {
			continue
		}
		r := byName[e.Group]
		if r == nil {
			r = &reach{dump: d}
			byName[e.Group] = r
		}
		r.issued = e.Seq
		if e.Completed || e.Retired && i < len(d.Entries)-1 { // a timeout retires the last too
			r.finished = e.Seq
		}
	}
	all := map[groupKey]reach{}
	for name, r := range byName {
		key := groupKey{name: name}
		if members := d.Groups[name].Ranks; len(members) > 0 {
			key.first = members[0]
		}
		all[key] = *r
	}
	return all
}

// withoutContradicted drops a dump if it or a newer one finished a collective
// that the other never issued. Time alone would mistake a wrong clock for a
// restart, and a job is often restarted within minutes.
func withoutContradicted(byAge []*dumpFile) []*dumpFile {
	newest := map[groupKey]reach{}
	return slices.DeleteFunc(byAge, func(d *dumpFile) bool {
		own := reaches(d)
		for key, r := range own {
			n, ok := newest[key]
			contradicts := ok && (n.finished > r.issued || r.finished > n.issued)
			if contradicts && !d.when.IsZero() && n.dump.when.Sub(d.when) > moment && !met(d, n.dump) {
				return true
			}
		}
		for key, r := range own {
			if _, ok := newest[key]; !ok {
				newest[key] = r
			}
		}
		return false
	})
}

// met reports whether two ranks issued some collective together, which proves
// that they are of one run, however long one of them has been silent since.
func met(a, b *dumpFile) bool {
	type collective struct {
		group string
		seq   int64
	}
	created := map[collective]int64{}
	for _, e := range a.Entries {
		if !e.P2P {
			created[collective{e.Group, e.Seq}] = e.Created
		}
	}
	return slices.ContainsFunc(b.Entries, func(e flightrec.Entry) bool {
		other, ok := created[collective{e.Group, e.Seq}]
		return ok && !e.P2P && time.Duration(e.Created-other).Abs() < moment
	})
}
