package process

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/nccltune/nccltune/analyzer/internal/rankset"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/benchfile"
)

func (c *cluster) Nodes() []runner.Node { return c.nodes }

// awaitRanks learns which rank is on which node. The first has the plan's timeout to come, as the launcher may
// wait in a queue. The others are given up when none has come for a step's timeout.
func (c *cluster) awaitRanks(ctx context.Context) error {
	hosts := map[int]string{}
	deadline := time.Now().Add(c.runner.Plan.Timeout)
	for len(hosts) < c.trial.Hosts.Ranks() && time.Now().Before(deadline) {
		err := c.pause(ctx)
		before := len(hosts)
		c.readHosts(hosts)
		if errors.Is(err, runner.ErrLaunchEnded) && len(hosts) > 0 {
			break // those that did not come may be why it ended
		}
		if err != nil {
			return err
		}
		if len(hosts) > before {
			deadline = time.Now().Add(c.runner.stepTimeout())
		}
	}
	if len(hosts) == 0 {
		cause := "no rank started in " + c.runner.Plan.Timeout.String()
		const cure = "check the launcher, and that every node sees the folder of --dir"
		return diag.Problem{File: c.trial.Folder.Log(), Cause: cause, Cure: cure}
	}
	if err := c.listNodes(hosts); err != nil {
		return err
	}
	c.addMissingNodes(ctx, rankset.Through(c.trial.Hosts.Ranks()-1).Without(slices.Sorted(maps.Keys(hosts))))
	for _, name := range c.trial.Absent {
		c.nodes = append(c.nodes, runner.Node{Name: name})
	}
	for i := range c.nodes {
		c.nodes[i].Log = c.trial.Folder.Log()
	}
	return nil
}

// readHosts takes Slurm's name for a node, which --exclude needs, only from srun: an MPI may hand the first
// node's variables to all.
func (c *cluster) readHosts(hosts map[int]string) {
	throughSlurm := c.runner.usesSlurm()
	listed := listFolder(c.trial.Folder)
	for rank := range c.trial.Hosts.Ranks() {
		_, known := hosts[rank]
		_, present := slices.BinarySearch(listed, benchfile.HostName(rank))
		if known || !present {
			continue
		}
		text, _ := os.ReadFile(inFolder(c.trial, benchfile.HostName(rank))) // it is read again if it is not whole
		host, slurmName, whole := benchfile.ParseHost(string(text))
		if throughSlurm {
			host = cmp.Or(slurmName, host)
		}
		if whole {
			hosts[rank] = host
		}
	}
}

// listFolder has the names in order. Listing also makes NFS forget that a file was absent.
func listFolder(folder runner.Folder) (names []string) {
	entries, _ := os.ReadDir(string(folder)) // a folder that stays unreadable ends in a timeout
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func (c *cluster) listNodes(hosts map[int]string) error {
	c.ranks = map[string][]int{}
	for _, rank := range slices.Sorted(maps.Keys(hosts)) {
		name := hosts[rank]
		if c.ranks[name] == nil {
			c.nodes = append(c.nodes, runner.Node{Name: name})
		}
		c.ranks[name] = append(c.ranks[name], rank)
	}
	shape := c.trial.Hosts
	for i, node := range c.nodes {
		c.nodes[i].Ranks = len(c.ranks[node.Name])
		if c.nodes[i].Ranks > shape.GPUs || len(c.nodes) > shape.Count {
			return diag.Problem{
				Cause: fmt.Sprintf("the shape is %s, but the launcher used %s and put %s on %s", shape,
					diag.Count(len(c.nodes), "host"), diag.Count(c.nodes[i].Ranks, "rank"), diag.Quote(node.Name)),
				Cure: "have it start {gpus_per_node} ranks on each of {nodes} hosts, or correct --shapes",
			}
		}
	}
	return nil
}

// addMissingNodes names the nodes on which no rank started from the allocation, or else by their ranks.
func (c *cluster) addMissingNodes(ctx context.Context, absent rankset.Set) {
	shape := c.trial.Hosts
	missing := shape.Count - len(c.nodes)
	if missing == 0 {
		return
	}
	names := slices.DeleteFunc(c.runner.allocatedNodes(ctx), func(name string) bool {
		return c.ranks[name] != nil || slices.Contains(c.trial.Absent, name)
	})
	if len(names) == missing {
		for _, name := range names {
			c.nodes = append(c.nodes, runner.Node{Name: name})
		}
		return
	}
	name := "the node of " + absent.String()
	if missing > 1 {
		name = "the nodes of " + absent.String()
	}
	c.nodes = append(c.nodes, runner.Node{Name: name, Unnamed: true})
}

// allocatedNodes is empty outside Slurm, and if Slurm does not answer.
func (r *Runner) allocatedNodes(ctx context.Context) []string {
	list := r.Env.Get("SLURM_JOB_NODELIST")
	if list == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, r.stepTimeout())
	defer cancel()
	cmd := exec.CommandContext(ctx, "scontrol", "show", "hostnames", list)
	cmd.Env = r.Env
	text, err := cmd.Output()
	if err != nil {
		return nil
	}
	return strings.Fields(string(text))
}
