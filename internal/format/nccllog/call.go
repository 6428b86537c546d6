package nccllog

import (
	"math/bits"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/internal/format/benchfile"
	"github.com/nccltune/nccltune/internal/nccl"
)

// A Call is a COLL line: one call of NCCL's API, on any rank.
type Call struct {
	Collective nccl.Collective
	// Bytes is the count times the datatype's size, so for all-gather and
	// reduce-scatter it is one rank's share.
	Bytes    uint64
	Datatype benchfile.Datatype
	// Comm is the communicator's address in the process.
	Comm  string
	Ranks int
}

// datatypeBytes is indexed by ncclDataType_t.
var datatypeBytes = [...]uint64{1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1}

// IsCall reports whether the Message of a Line is meant as a COLL line.
func IsCall(message string) bool {
	function, rest, _ := strings.Cut(message, " ")
	return strings.HasSuffix(function, ":") && strings.HasPrefix(rest, "opCount ")
}

// ParseCall reads the Message of a Line. Its fields are found by name, since
// RCCL and later releases have more of them.
func ParseCall(message string) (c Call, ok bool) {
	function, rest, _ := strings.Cut(message, ": opCount ")
	count, countOK := number(&rest, " count ")
	datatype, datatypeOK := number(&rest, " datatype ")
	c.Comm = word(&rest, " comm ")
	ranks, ranksOK := number(&rest, "[nranks=")
	if !countOK || !datatypeOK || !ranksOK || datatype >= uint64(len(datatypeBytes)) || ranks == 0 || ranks > maxRanks {
		return c, false
	}
	var err error
	c.Collective, err = nccl.ParseCollective(function)
	overflow, bytes := bits.Mul64(count, datatypeBytes[datatype])
	c.Bytes = bytes
	c.Datatype = benchfile.Datatype(datatype)
	c.Ranks = int(ranks)
	return c, err == nil && overflow == 0
}

const maxRanks = 1 << 30

// A Communicator is an INIT line that describes one, on any rank.
type Communicator struct {
	Comm        string
	Rank, Ranks int
	// Nodes is 0 where the line does not say, as in older releases.
	Nodes int
}

// ParseCommunicator reads the Message of a Line.
func ParseCommunicator(message string) (c Communicator, ok bool) {
	rest := message
	c.Comm = word(&rest, "comm ")
	if !strings.HasPrefix(rest, " rank ") || strings.Contains(rest, "Destroy") || strings.Contains(rest, "Abort") {
		return c, false
	}
	rank, rankOK := number(&rest, " rank ")
	rest = strings.ToLower(rest)
	ranks, ranksOK := number(&rest, " nranks ")
	nodes, _ := number(&rest, " nnodes ")
	c.Rank = int(rank)
	c.Ranks = int(ranks)
	c.Nodes = int(nodes)
	return c, rankOK && ranksOK && rank < ranks && nodes <= ranks && ranks <= maxRanks
}

// word returns what follows a label, and moves rest past it.
func word(rest *string, label string) string {
	_, after, found := strings.Cut(*rest, label)
	if !found {
		return ""
	}
	end := 0
	for end < len(after) && after[end] != ' ' && after[end] != ']' {
		end++
	}
	*rest = after[end:]
	return after[:end]
}

// number fails at the very end of a line, where it may have been cut short.
func number(rest *string, label string) (uint64, bool) {
	n, err := strconv.ParseUint(word(rest, label), 10, 64)
	return n, err == nil && *rest != ""
}
