package doctor

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
)

// marker starts a Node in a launcher's output, after whatever prefix it adds.
const marker = "nccltune-node "

// Line is the node as one line, for Collect.
func (n Node) Line() string {
	text, _ := json.Marshal(n) // strings and numbers always can be
	return marker + string(text) + "\n"
}

// Collect finds the nodes in a launcher's output.
func Collect(output string) (nodes []Node) {
	for _, text := range strings.Split(output, marker)[1:] {
		var n Node
		if json.NewDecoder(strings.NewReader(text)).Decode(&n) == nil {
			nodes = append(nodes, n)
		}
	}
	slices.SortStableFunc(nodes, func(a, b Node) int { return cmp.Or(cmp.Compare(a.Rank, b.Rank), cmp.Compare(a.Host, b.Host)) })
	return nodes
}

// Compare merges the checks of all nodes, saying where those that are not
// everywhere are from, and adds whether the nodes are alike.
func Compare(nodes []Node) (all []Check) {
	if len(nodes) == 0 {
		return []Check{{Problem, "nodes", "no node answered", "nccltune must be at the same path on every node, and the launcher's command must end where a program would follow"}}
	}
	var order []Check
	where := map[Check][]Node{}
	for _, n := range nodes {
		for _, c := range n.Checks {
			if where[c] = append(where[c], n); len(where[c]) == 1 {
				order = append(order, c)
			}
		}
	}
	for _, c := range order {
		if on := where[c]; len(on) < len(nodes) {
			c.Text = "on " + names(on) + ": " + c.Text
		}
		all = append(all, c)
	}
	return append(all, alike(nodes)...)
}

func alike(nodes []Node) (checks []Check) {
	hosts, ranks := map[string]bool{}, map[int]bool{}
	for _, n := range nodes {
		hosts[n.Host], ranks[n.Rank] = true, true
	}
	// One torchrun among several sees only the ranks of its own node.
	if want := nodes[0].Ranks; len(ranks) < want {
		checks = append(checks, Check{Problem, "nodes", fmt.Sprintf("only %d of %s answered", len(ranks), diag.Count(want, "rank")), "use a launcher that reaches every node, and see its messages"})
	}
	for _, aspect := range []struct {
		name string
		of   func(Node) string
	}{
		{"library", func(n Node) string { return n.LibraryDigest }},
		{"rules", func(n Node) string { return n.ConfigDigest }},
		{"NCCL release", func(n Node) string { return n.NCCL }},
		{"NCCL_ALGO or NCCL_PROTO", func(n Node) string { return n.Overrides }},
	} {
		sides := map[string][]Node{}
		for _, n := range nodes {
			sides[aspect.of(n)] = append(sides[aspect.of(n)], n)
		}
		var texts []string
		for _, value := range slices.Sorted(maps.Keys(sides)) {
			texts = append(texts, cmp.Or(value, "none")+" on "+names(sides[value]))
		}
		if len(sides) > 1 {
			checks = append(checks, Check{Problem, "nodes", "the ranks differ in their " + aspect.name + ": " + strings.Join(texts, "; "), "make them alike, since ranks that choose differently hang"})
		}
	}
	if checks == nil && nodes[0].LibraryDigest != "" {
		return []Check{{OK, "nodes", fmt.Sprintf("library %s and rules %s on all %s of %s", nodes[0].LibraryDigest, nodes[0].ConfigDigest, diag.Count(len(nodes), "process"), diag.Count(len(hosts), "node")), ""}}
	}
	return checks
}

func names(nodes []Node) string {
	const most = 3
	var all []string
	for _, n := range nodes {
		all = append(all, n.Name())
	}
	return diag.Some(all, most)
}
