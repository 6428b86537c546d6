package doctor

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/job/launch"
	"github.com/nccltune/nccltune/internal/diag"
)

// ExamineCluster runs `nccltune doctor` through a launcher, set up as a job would be.
func ExamineCluster(plugin launch.Plugin, launcher launch.Command, givenNCCL string, stderr io.Writer) (Report, error) {
	self, err := os.Executable()
	if err != nil {
		return Report{}, err
	}
	job := plugin.Apply(launcher.Starting(self, "doctor", "--as-node", "--nccl="+givenNCCL))
	process := exec.Command(job.Argv[0], job.Argv[1:]...)
	process.Env = job.Env
	process.Stderr = stderr
	output, err := process.Output()
	if _, ran := errors.AsType[*exec.ExitError](err); err != nil && !ran {
		return Report{}, diag.At(job.Argv[0], 0, cmp.Or(errors.Unwrap(err), err))
	}
	nodes := collect(string(output))
	var e examination
	e.merge(nodes)
	e.compare(nodes)
	if err != nil {
		e.problem("nodes", "%s ended with %v", job.Argv[0], err)
	}
	return Report{Checks: e.Checks, Nodes: nodes}, nil
}

// marker starts a Node in a launcher's output, after whatever prefix it adds.
const marker = "nccltune-node "

// Line is the node as one line, for the doctor that launched this one.
func (n Node) Line() string {
	text, _ := json.Marshal(n) // strings and numbers always can be
	return marker + string(text) + "\n"
}

func collect(output string) (nodes []Node) {
	for _, text := range strings.Split(output, marker)[1:] {
		var n Node
		if json.NewDecoder(strings.NewReader(text)).Decode(&n) == nil {
			nodes = append(nodes, n)
		}
	}
	slices.SortStableFunc(nodes, func(a, b Node) int { return cmp.Or(a.Rank-b.Rank, cmp.Compare(a.Host, b.Host)) })
	return nodes
}

// merge takes each check once, and says where those that are not everywhere are from.
func (e *examination) merge(nodes []Node) {
	where := map[Check][]Node{}
	for _, n := range nodes {
		for _, c := range n.Checks {
			if where[c] == nil {
				e.Checks = append(e.Checks, c)
			}
			where[c] = append(where[c], n)
		}
	}
	for i, c := range e.Checks {
		if len(where[c]) < len(nodes) {
			e.Checks[i].Text = "on " + names(where[c]) + ": " + c.Text
		}
	}
}

func (e *examination) compare(nodes []Node) {
	if len(nodes) == 0 {
		e.problem("nodes", "no node answered").cure("nccltune must be at the same path on every node, " +
			"and the launcher's command must end where a program would follow, and show what that prints")
		return
	}
	before := CountProblems(e.Checks)
	hosts := map[string]bool{}
	ranks := map[int]bool{}
	for _, n := range nodes {
		hosts[n.Host] = true
		ranks[n.Rank] = true
	}
	// One torchrun among several sees only the ranks of its own node.
	if want := nodes[0].Ranks; len(ranks) < want {
		e.problem("nodes", "only %d of %s answered", len(ranks), diag.Count(want, "rank")).
			cure("use a launcher that reaches every node, and see its messages")
	}
	e.checkAlike(nodes, "library", func(n Node) string { return n.LibraryDigest })
	e.checkAlike(nodes, "rules", func(n Node) string { return n.ConfigDigest })
	e.checkAlike(nodes, "baseline tuner", func(n Node) string { return n.BaselineDigest })
	e.checkAlike(nodes, "NCCL release", func(n Node) string { return n.NCCL })
	e.checkAlike(nodes, "NCCL_ALGO or NCCL_PROTO", func(n Node) string { return n.Overrides })
	e.compareVariables(nodes)
	if CountProblems(e.Checks) == before && nodes[0].LibraryDigest != "" {
		e.ok("nodes", "library %s and rules %s on all %s of %s", nodes[0].LibraryDigest, nodes[0].ConfigDigest,
			diag.Count(len(nodes), "process"), diag.Count(len(hosts), "node"))
	}
}

func (e *examination) checkAlike(nodes []Node, what string, valueOf func(Node) string) {
	if sides := describeSides(nodes, valueOf); len(sides) > 1 {
		e.problem("nodes", "the ranks differ in their %s: %s", what, strings.Join(sides, "; ")).
			cure("make them alike, since ranks that choose differently hang")
	}
}

// describeSides says which nodes have each value, for the first few values.
func describeSides(nodes []Node, valueOf func(Node) string) (texts []string) {
	sides := map[string][]Node{}
	for _, n := range nodes {
		sides[valueOf(n)] = append(sides[valueOf(n)], n)
	}
	for _, value := range slices.Sorted(maps.Keys(sides)) {
		texts = append(texts, cmp.Or(value, "none")+" on "+names(sides[value]))
	}
	const most = 4
	if len(texts) > most {
		return append(texts[:most], "and "+diag.Count(len(texts)-most, "other value"))
	}
	return texts
}

func names(nodes []Node) string {
	const most = 3
	var all []string
	for _, n := range nodes {
		all = append(all, n.Name())
	}
	return diag.Some(all, most)
}
