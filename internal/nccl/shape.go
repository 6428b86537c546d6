package nccl

import (
	"cmp"

	"github.com/nccltune/nccltune/internal/diag"
)

// A Shape is the size of a communicator, as NCCL tells it to a tuner. A number
// that is not known is 0.
type Shape struct {
	Nodes int
	Ranks int
}

// storedUnknown is how rules, measurements and journals write an unknown number.
const storedUnknown = -1

// Stored gives the numbers for a file that writes an unknown one as -1.
func (s Shape) Stored() (nodes, ranks int) {
	return cmp.Or(s.Nodes, storedUnknown), cmp.Or(s.Ranks, storedUnknown)
}

// Known reports whether both numbers are.
func (s Shape) Known() bool { return s.Nodes > 0 && s.Ranks > 0 }

// Or fills in what is unknown from another shape.
func (s Shape) Or(fallback Shape) Shape {
	return Shape{Nodes: cmp.Or(s.Nodes, fallback.Nodes), Ranks: cmp.Or(s.Ranks, fallback.Ranks)}
}

// Describe reads "2 nodes, 16 ranks", or as much of that as is known. It is not
// called String, so that a struct that embeds a Shape does not print as one.
func (s Shape) Describe() string {
	switch {
	case s.Known():
		return diag.Count(s.Nodes, "node") + ", " + diag.Count(s.Ranks, "rank")
	case s.Ranks > 0:
		return diag.Count(s.Ranks, "rank")
	case s.Nodes > 0:
		return diag.Count(s.Nodes, "node")
	default:
		return "unknown size"
	}
}
