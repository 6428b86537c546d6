package nccltests

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"sort"
	"strings"

	"github.com/nccltune/nccltune/internal/lists"
	"github.com/nccltune/nccltune/internal/nccl"
)

// A device is one rank line.
type device struct {
	rank, group int
	index       int // among the GPUs of its host
	host, gpu   string
	ranks       int // that the line stands for
}

// place finds the shape of the first communicator: NCCL_TESTS_SPLIT makes several alike.
// People shorten the rank lines, and logs lose their heads, so the lines are not just counted.
func (t *Test) place(devices []device) {
	slices.SortStableFunc(devices, func(a, b device) int { return cmp.Compare(a.rank, b.rank) })
	devices = slices.CompactFunc(devices, func(a, b device) bool { return a.rank == b.rank })
	hosts := map[string]bool{}
	groups := map[int]bool{}
	for _, d := range devices {
		groups[d.group] = true
		t.Hosts = append(t.Hosts, d.host)
		if d.group == devices[0].group {
			hosts[d.host] = true
			t.ListedRanks += d.ranks
		}
	}
	t.Groups = len(groups)
	t.Hosts = lists.Distinct(t.Hosts)
	t.Shape = nccl.Shape{Nodes: len(hosts), Ranks: t.ListedRanks}
	if len(devices) > 0 {
		t.GPU = devices[0].gpu
		t.Simulated = t.Simulated || strings.HasPrefix(t.GPU, SimulatedGPU)
		t.allowForMissingLines(devices)
	}
	if t.Ranks == 0 && len(t.nodesByRanks) == 1 {
		t.Ranks = slices.Collect(maps.Keys(t.nodesByRanks))[0]
	}
	t.NodesLogged = t.nodesByRanks[t.Ranks] > 0
	t.Nodes = cmp.Or(t.nodesByRanks[t.Ranks], t.Nodes)
}

// allowForMissingLines goes by the highest rank, as far as the table agrees with it.
func (t *Test) allowForMissingLines(devices []device) {
	least, most := t.ranksOfTable()
	total := devices[len(devices)-1].rank + 1
	hasGaps := total > len(devices)
	if !hasGaps && (t.Ranks >= least || t.nodesByRanks[t.Ranks] > 0) {
		return
	}
	t.Abridged = true
	t.Ranks = total / t.Groups
	if t.Ranks < least || t.Ranks > most {
		t.Ranks = sole(least, most)
	}
	if t.Ranks != total || !showsEveryHost(devices) {
		t.Nodes = 0
	}
}

// showsEveryHost reports whether each gap in the list lies within one host.
func showsEveryHost(devices []device) bool {
	for i, d := range devices[1:] {
		before := devices[i]
		step := d.rank - before.rank
		if step > 1 && (d.host != before.host || d.index-before.index != step) {
			return false
		}
	}
	return devices[0].rank == 0
}

func sole(least, most int) int {
	if least == most {
		return least
	}
	return 0
}

// anyRanks is the upper end of a range of ranks that has none.
const anyRanks = math.MaxInt32

// ranksOfTable is RanksThatFit where the log tells the collective.
func (t *Test) ranksOfTable() (least, most int) {
	if len(t.Rows) == 0 {
		return 1, anyRanks
	}
	if c, named := t.Named(); named {
		return t.RanksThatFit(c)
	}
	if possible := t.Possible(); len(possible) == 1 || possible[0] != nccl.AllReduce {
		return t.RanksThatFit(possible[0]) // any other two have one bus factor
	}
	return 1, anyRanks
}

// RanksThatFit is the range of ranks that the table allows, by the share of a rank in the
// buffer or by the ratio of the two bandwidths. A table that fits no number allows any.
func (t *Test) RanksThatFit(c nccl.Collective) (least, most int) {
	row := t.fastest()
	if shares := row.Bytes / max(row.Count*TypeSize(row.Type), 1); shares > 1 && shares < anyRanks && row.Count > 0 {
		return int(shares), int(shares)
	}
	const rounding = 0.005
	enough := func(ranks int) bool { return (row.AlgBW+rounding)*c.BusFactor(ranks) >= row.BusBW-rounding }
	tooMany := func(ranks int) bool { return (row.AlgBW-rounding)*c.BusFactor(ranks) > row.BusBW+rounding }
	least = 1 + sort.Search(anyRanks, func(i int) bool { return enough(i + 1) })
	most = sort.Search(anyRanks, func(i int) bool { return tooMany(i + 1) })
	if least > most {
		return 1, anyRanks
	}
	return least, most
}

// ImpliedRanks works the rank count out of a table with no rank lines, or is 0.
func (t *Test) ImpliedRanks(c nccl.Collective) int {
	least, most := t.RanksThatFit(c)
	return sole(max(least, 2), most)
}
