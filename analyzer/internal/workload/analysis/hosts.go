package analysis

import (
	"github.com/nccltune/nccltune/analyzer/internal/input/recording"
	"github.com/nccltune/nccltune/internal/nccl"
)

// hostsByShape is the most hosts that one communicator of each shape was recorded on.
func (a *Analysis) hostsByShape() map[nccl.Shape]int {
	type communicator struct {
		id string
		nccl.Shape
	}
	most := map[nccl.Shape]int{}
	hosts := map[communicator]map[string]bool{}
	add := func(c communicator, host string) {
		if hosts[c] == nil {
			hosts[c] = map[string]bool{}
		}
		hosts[c][host] = true
		most[c.Shape] = max(most[c.Shape], len(hosts[c]))
	}
	for _, p := range a.peers {
		add(communicator{p.Comm, p.Shape}, p.Host)
	}
	for _, members := range communicators(a.members) {
		shape := members[0].shape()
		if !members[0].HasComm {
			most[shape] = max(most[shape], hostsWithoutIDs(members))
			continue
		}
		for _, m := range members {
			add(communicator{recording.CommName(m.Comm), shape}, m.Host)
		}
	}
	return most
}

// hostsWithoutIDs is for members that may be of several communicators. One of
// them spans at least as many hosts as it takes to hold its ranks.
func hostsWithoutIDs(members []*member) int {
	byHost := map[string][]*member{}
	for _, m := range members {
		byHost[m.Host] = append(byHost[m.Host], m)
	}
	perHost := 1
	for _, onHost := range byHost {
		perHost = max(perHost, countGPUs(onHost))
	}
	return min(len(byHost), (members[0].Ranks+perHost-1)/perHost)
}
