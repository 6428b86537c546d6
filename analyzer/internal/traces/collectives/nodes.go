package collectives

import "slices"

// A Span says whether a group's traffic leaves a node.
type Span string

// The spans.
const (
	IntraNode   Span = "intra_node"
	InterNode   Span = "inter_node"
	UnknownSpan Span = "unknown"
)

// placement is how ranks are put on nodes.
type placement struct {
	byHost      bool
	gpusPerNode int  // 0 if unknown
	guessed     bool // gpusPerNode is the GPUs that one process saw
}

func (j *Job) placeRanks(gpusPerNode int) {
	p := placement{gpusPerNode: gpusPerNode}
	if gpusPerNode == 0 {
		p.guessed = true
		p.byHost = !slices.ContainsFunc(j.Ranks, func(r *Rank) bool { return r.Host == "" })
		if i := slices.IndexFunc(j.Ranks, func(r *Rank) bool { return r.Devices > 0 }); i >= 0 {
			p.gpusPerNode = j.Ranks[i].Devices
		}
	}
	hosts := map[string]int{}
	for _, r := range j.Ranks {
		r.Node = p.nodeOf(r.Rank)
		if p.byHost {
			if _, ok := hosts[r.Host]; !ok {
				hosts[r.Host] = len(hosts)
			}
			r.Node = hosts[r.Host]
		}
	}
	j.nodes = p
	j.HasNodes = p.byHost || p.gpusPerNode > 0
}

// NodesInDoubt reports whether every rank is taken for a node only because
// each process sees one GPU.
func (j *Job) NodesInDoubt() bool {
	return j.nodes.guessed && !j.nodes.byHost && j.nodes.gpusPerNode == 1 && j.WorldSize > 1
}

func (p placement) nodeOf(rank int) int {
	if p.gpusPerNode == 0 {
		return Unknown
	}
	return rank / p.gpusPerNode
}

// Place returns how many nodes the ranks are on, and their Span. The second
// may be known without the first.
func (j *Job) Place(ranks []int) (nodes int, span Span) {
	seen := map[int]bool{}     // the nodes of the ranks that have a trace
	reckoned := map[int]bool{} // the nodes of all, going by their numbers
	allTraced := true
	for _, number := range ranks {
		if number == Unknown {
			return Unknown, UnknownSpan
		}
		if r := j.byNumber[number]; r != nil {
			seen[r.Node] = true
		} else {
			allTraced = false
		}
		reckoned[j.nodes.nodeOf(number)] = true
	}
	switch p := j.nodes; {
	case len(ranks) == 0 || !j.HasNodes:
		return Unknown, UnknownSpan
	case p.byHost && allTraced:
		nodes = len(seen)
	case !p.byHost || p.gpusPerNode > 1 && len(reckoned) >= len(seen):
		nodes = len(reckoned)
	case len(seen) > 1:
		return Unknown, InterNode
	default:
		return Unknown, UnknownSpan
	}
	if nodes == 1 {
		return nodes, IntraNode
	}
	return nodes, InterNode
}

func (j *Job) placeGroup(g *Group) {
	g.Nodes, g.Span = j.Place(g.Ranks)
	for _, number := range g.Ranks {
		if j.byNumber[number] != nil {
			g.traced++
		}
	}
}
