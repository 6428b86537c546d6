package hang

import (
	"maps"
	"runtime"
	"slices"
	"sync"

	"github.com/nccltune/nccltune/analyzer/internal/ranks/flightrec"
	"github.com/nccltune/nccltune/analyzer/internal/rankset"
)

// A job is the dumps of all ranks, joined by process group.
type job struct {
	processes map[int]*process
	ranks     rankset.Set // that have a dump
	world     rankset.Set // that are known to exist
	groups    []*group
	named     map[string][]*group
}

// A group is a process group. A split gives its parts one name, so the name
// alone does not identify it.
type group struct {
	name, description string
	order             []int // global ranks by position
	members           rankset.Set
	inferred          bool // no dump lists the members, so these are the ranks seen in it
	meetings          map[int64]*meeting
}

func (g *group) String() string {
	if g.description == "" {
		return "group " + g.name
	}
	return "group " + g.name + " (" + g.description + ")"
}

func newJob(dumps []*flightrec.Dump, others rankset.Set) *job {
	j := &job{processes: map[int]*process{}, named: map[string][]*group{}}
	var ranks []int
	for _, d := range dumps {
		j.processes[d.Rank] = &process{Dump: d, lanes: map[*group]*lane{}, names: map[int64]string{}}
		ranks = append(ranks, d.Rank)
	}
	j.ranks = rankset.Of(ranks...)
	highest := slices.Max(j.ranks.Union(others))
	for _, rank := range j.ranks {
		listed := j.processes[rank].Groups
		for _, name := range slices.Sorted(maps.Keys(listed)) {
			if g := j.declare(listed[name]); g != nil {
				highest = max(highest, g.members[len(g.members)-1])
			}
		}
	}
	j.world = rankset.Through(highest)
	j.eachProcess((*process).findFirstCalls)
	for _, rank := range j.ranks {
		j.openLanes(j.processes[rank])
	}
	j.eachProcess(func(p *process) {
		p.addOps()
		p.nameIdleGroups()
		p.inferFinished()
	})
	for _, g := range j.groups {
		j.reopenAbandoned(g)
	}
	return j
}

// eachProcess works on several at once, since a large job has millions of entries.
func (j *job) eachProcess(work func(*process)) {
	var workers sync.WaitGroup
	for ranks := range slices.Chunk(j.ranks, len(j.ranks)/runtime.GOMAXPROCS(0)+1) {
		workers.Go(func() {
			for _, rank := range ranks {
				work(j.processes[rank])
			}
		})
	}
	workers.Wait()
}

func (j *job) declare(config flightrec.Group) *group {
	if len(config.Ranks) == 0 {
		return nil
	}
	for _, g := range j.named[config.Name] {
		isShared := len(g.order) == len(config.Ranks) && &g.order[0] == &config.Ranks[0]
		if isShared || slices.Equal(g.order, config.Ranks) {
			return g
		}
	}
	return j.add(&group{
		name: config.Name, description: config.Description, order: config.Ranks, members: rankset.Of(config.Ranks...),
	})
}

func (j *job) add(g *group) *group {
	g.meetings = map[int64]*meeting{}
	j.groups = append(j.groups, g)
	j.named[g.name] = append(j.named[g.name], g)
	return g
}

// groupOf finds the group in which a rank made a call. Gloo and early versions
// list no members: the default group then has every rank, and another has
// those that used it.
func (j *job) groupOf(rank int, call *flightrec.Call) *group {
	candidates := j.named[call.Group]
	if i := slices.IndexFunc(candidates, func(g *group) bool { return g.members.Has(rank) }); i >= 0 {
		return candidates[i]
	}
	if i := slices.IndexFunc(candidates, func(g *group) bool { return g.inferred }); i >= 0 {
		g := candidates[i]
		g.members = append(g.members, rank) // ranks are added in ascending order
		return g
	}
	if call.Description == "default_pg" || call.Group == "0" {
		return j.add(&group{name: call.Group, description: call.Description, order: j.world, members: j.world})
	}
	return j.add(&group{name: call.Group, description: call.Description, members: rankset.Set{rank}, inferred: true})
}

func (j *job) openLanes(p *process) {
	for _, call := range p.firstCalls {
		l := &lane{group: j.groupOf(p.Rank, call)}
		p.names[call.GroupID] = call.Group
		p.lanes[l.group] = l
	}
}

// reopenAbandoned finds the collective that Gloo gave up on. A timeout retires
// an entry just as success does, but nobody can have finished the last
// collective of a group if a member stopped short of it, or came too late.
func (j *job) reopenAbandoned(g *group) {
	var top int64
	var before int64 // the collective that precedes top, since Gloo skips numbers
	lanes := j.lanesOf(g)
	for _, l := range lanes {
		if n := len(l.collectives); n > 0 && l.collectives[n-1].seq > top {
			top = l.collectives[n-1].seq
			before = 0
			if n > 1 {
				before = l.collectives[n-2].seq
			}
		}
	}
	short := slices.ContainsFunc(g.members, func(rank int) bool {
		p := j.processes[rank]
		if p == nil {
			return false
		}
		if l := p.lanes[g]; l != nil {
			return l.issued == before
		}
		return before == 0 && p.Whole()
	})
	var last []*op
	for _, l := range lanes {
		if o := l.find(top); o != nil && !reportsState(o.entries[0].Call) {
			last = append(last, o)
		}
	}
	if short || len(last) > 0 && len(j.latecomers(last)) > 0 {
		for _, o := range last {
			o.finished = false
		}
	}
}

func (j *job) lanesOf(g *group) (lanes []*lane) {
	for _, rank := range g.members {
		if p := j.processes[rank]; p != nil && p.lanes[g] != nil {
			lanes = append(lanes, p.lanes[g])
		}
	}
	return lanes
}
