package flightrec

import "strings"

// Family names a collective by what goes over the wire, since PyTorch has
// several spellings of each.
func Family(name string) string {
	plain := strings.ReplaceAll(strings.ToLower(name), "_", "")
	for _, known := range [...][2]string{
		{"barrier", "barrier"}, {"sparse", "sparse_all_reduce"},
		{"allreduce", "all_reduce"}, {"reducescatter", "reduce_scatter"},
		{"allgather", "all_gather"}, {"alltoall", "all_to_all"}, {"broadcast", "broadcast"}, {"reduce", "reduce"},
	} {
		if strings.Contains(plain, known[0]) {
			return known[1]
		}
	}
	return name
}

// HasRoot reports whether a collective takes the rank at which it starts or ends, which nothing records.
func HasRoot(name string) bool {
	switch Family(name) {
	case "broadcast", "reduce", "gather", "scatter":
		return true
	}
	return false
}
