package workload

// hosts is the most hosts that one communicator of a shape was recorded on, and
// at least its nodes. With no ids, a communicator is taken to fill one host
// after another.
func (r *reading) hosts(key Key) int {
	most, byComm := key.Nodes, map[string]map[string]bool{}
	add := func(comm, host string, nodes, ranks int) {
		if nodes != key.Nodes || ranks != key.Ranks {
			return
		}
		if byComm[comm] == nil {
			byComm[comm] = map[string]bool{}
		}
		byComm[comm][host] = true
		most = max(most, len(byComm[comm]))
	}
	for _, p := range r.peers {
		add(p.comm, p.host, p.nodes, p.ranks)
	}
	for _, m := range r.members {
		if m.HasComm {
			add(commName(m.Comm), m.Host, m.Nodes, m.Ranks)
		}
	}
	return most
}
