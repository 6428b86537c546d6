package collectives

import (
	"cmp"
	"maps"
	"slices"
	"sort"

	"github.com/nccltune/nccltune/analyzer/internal/rankset"
	"github.com/nccltune/nccltune/analyzer/internal/traces/kineto"
)

// A State is what a GPU is doing. The first three are work, and the rest communication.
type State uint8

// The states. A GPU that is in none of them is idle.
const (
	Computing State = iota
	Copying
	AwaitingLaunch
	Transferring
	Waiting
	Communicating // and the traces cannot tell which of the two
	states
)

// A Picture is one step on the job's clock, coarse enough to draw.
type Picture struct {
	Step     *StepTime
	Duration int64 // from the first rank's start to the last one's end
	Rows     []PictureRow
}

// A PictureRow is one rank, or what most of a group of ranks do.
type PictureRow struct {
	Ranks               rankset.Set
	Work, Communication []Stretch // in order
}

// A Stretch is a time, from the Picture's start, that is spent mostly in one State.
type Stretch struct {
	kineto.Span
	State   State
	Share   float64      // of the stretch, over the row's ranks, that is in the State
	Subject kineto.Label // what takes most of that: a kernel, a copy, the CPU's operation or a collective
}

// PictureOfLongestStep has at most that many rows, and that many stretches in
// each. The latest rank has a row to itself. It is nil if there is no step.
func (s *Summary) PictureOfLongestStep(rows, columns int) *Picture {
	if len(s.Steps) == 0 {
		return nil
	}
	step := slices.MaxFunc(s.Steps, func(a, b StepTime) int { return cmp.Compare(a.Duration, b.Duration) })
	bounds := step.Ranks[0].onJobClock()
	for _, r := range step.Ranks {
		bounds = bounds.Including(r.onJobClock())
	}
	p := &Picture{Step: &step, Duration: bounds.Length()}
	for _, group := range s.groupRanks(step.Ranks, rows) {
		g := grid{bounds: bounds, width: bounds.Length()/int64(columns) + 1, cells: make([]cell, columns)}
		p.Rows = append(p.Rows, g.draw(group))
	}
	return p
}

func (r RankStep) onJobClock() kineto.Span { return r.Rank.spanOnJobClock(r.Span) }

func (r *Rank) spanOnJobClock(s kineto.Span) kineto.Span {
	start := r.OnJobClock(s.Start)
	return kineto.Span{Start: start, End: start + s.Length()}
}

// groupRanks puts neighbours together, a power of two at a time so that groups follow nodes.
func (s *Summary) groupRanks(ranks []RankStep, most int) (groups [][]RankStep) {
	if len(ranks) <= most {
		return slices.Collect(slices.Chunk(ranks, 1))
	}
	size := 2
	for len(ranks) > size*most {
		size *= 2
	}
	for group := range slices.Chunk(ranks, size) {
		i := slices.IndexFunc(group, func(r RankStep) bool { return s.LatenessMatters && r.Rank == s.Latest.Rank })
		if i >= 0 && len(group) > 1 {
			groups = append(groups, group[i:i+1])
			group = slices.Concat(group[:i], group[i+1:])
		}
		groups = append(groups, group)
	}
	return groups
}

// A grid divides a row into columns of one width.
type grid struct {
	bounds kineto.Span
	width  int64
	cells  []cell
}

// A cell has, for each State, the mean time in it and the share of the ranks that show it.
type cell [states]struct{ time, ranks float64 }

// visit gives all that a rank did within the grid, in time from the grid's start.
func (g *grid) visit(r *Rank, use func(kineto.Span, State, kineto.Label)) {
	clip := func(s kineto.Span, state State, subject kineto.Label) {
		s = r.spanOnJobClock(s).Within(g.bounds)
		if s.Length() > 0 {
			use(s.Shifted(-g.bounds.Start), state, subject)
		}
	}
	for i := range r.Members {
		m := &r.Members[i]
		subject := kineto.Label{Name: m.Operation.Name()}
		if wait, transfer, known := m.waitAndTransfer(); known {
			clip(wait, Waiting, subject)
			clip(transfer, Transferring, subject)
		} else {
			clip(m.Span(), Communicating, subject)
		}
	}
	if r.Activity == nil {
		return
	}
	stateOf := map[kineto.WorkKind]State{kineto.Copy: Copying, kineto.LateLaunch: AwaitingLaunch}
	for w := range r.Activity.Work() {
		label := r.Activity.Labels[w.Label]
		clip(w.Span, stateOf[label.Kind], label)
	}
}

func (g *grid) column(i int) kineto.Span {
	return kineto.Span{Start: int64(i) * g.width, End: min(int64(i+1)*g.width, g.bounds.Length())}
}

func (g *grid) draw(group []RankStep) (row PictureRow) {
	// Collectives are brief beside a step, so a faint one still shows.
	const faintest = 0.05
	own := make([][states]int64, len(g.cells))
	for _, r := range group {
		row.Ranks = append(row.Ranks, r.Rank.Rank)
		clear(own)
		g.visit(r.Rank, func(s kineto.Span, state State, _ kineto.Label) {
			for i := int(s.Start / g.width); i <= int((s.End-1)/g.width); i++ {
				own[i][state] += s.Within(g.column(i)).Length()
			}
		})
		for i := range own {
			for state, time := range own[i] {
				g.cells[i][state].time += float64(time) / float64(len(group))
				if float64(time) >= faintest*float64(g.width) {
					g.cells[i][state].ranks += 1 / float64(len(group))
				}
			}
		}
	}
	row.Work = g.stretches(Computing, Transferring)
	row.Communication = g.stretches(Transferring, states)
	g.addSubjects(group[0].Rank, row.Work, row.Communication)
	return row
}

// prevailing is the longest of the states from first up to end, if half the ranks show any of them.
func (c *cell) prevailing(first, end State) (longest State, shown bool) {
	longest = first
	ranks := 0.0
	for state := first; state < end; state++ {
		ranks += c[state].ranks
		if c[state].time > c[longest].time {
			longest = state
		}
	}
	return longest, ranks >= 0.5
}

// stretches joins the columns in which the same state prevails.
func (g *grid) stretches(first, end State) (stretches []Stretch) {
	for i := range g.cells {
		state, shown := g.cells[i].prevailing(first, end)
		if !shown {
			continue
		}
		column := g.column(i)
		n := len(stretches)
		if n == 0 || stretches[n-1].State != state || stretches[n-1].End != column.Start {
			stretches = append(stretches, Stretch{Span: column, State: state})
		}
		last := &stretches[len(stretches)-1]
		last.End = column.End
		last.Share += g.cells[i][state].time
	}
	for i := range stretches {
		stretches[i].Share = min(stretches[i].Share/float64(stretches[i].Length()), 1)
	}
	return stretches
}

// addSubjects gives each stretch the subject on which r spends most of it.
func (g *grid) addSubjects(r *Rank, work, communication []Stretch) {
	times := map[*Stretch]map[kineto.Label]int64{}
	g.visit(r, func(s kineto.Span, state State, subject kineto.Label) {
		stretches := work
		if state >= Transferring {
			stretches = communication
		}
		i := sort.Search(len(stretches), func(i int) bool { return stretches[i].End > s.Start })
		for ; i < len(stretches) && stretches[i].Start < s.End; i++ {
			if stretch := &stretches[i]; stretch.State == state {
				if times[stretch] == nil {
					times[stretch] = map[kineto.Label]int64{}
				}
				times[stretch][subject] += s.Within(stretch.Span).Length()
			}
		}
	})
	for stretch, time := range times {
		stretch.Subject = slices.MaxFunc(slices.Collect(maps.Keys(time)), func(a, b kineto.Label) int {
			byName := cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Annotation, b.Annotation))
			return cmp.Or(cmp.Compare(time[a], time[b]), byName)
		})
	}
}
