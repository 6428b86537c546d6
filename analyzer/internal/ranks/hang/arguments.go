package hang

import (
	"cmp"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/ranks/flightrec"
)

func sameCalls(a, b *op) bool {
	if len(a.entries) != len(b.entries) {
		return false
	}
	for i := range a.entries {
		if x, y := a.entries[i].Call, b.entries[i].Call; x != y && !sameCall(x, y) {
			return false
		}
	}
	return true
}

func sameCall(a, b *flightrec.Call) bool {
	same := func(s, t flightrec.Tensor) bool { return s.Dtype == t.Dtype && slices.Equal(s.Shape, t.Shape) }
	return a.Op == b.Op && slices.EqualFunc(a.Inputs, b.Inputs, same) && slices.EqualFunc(a.Outputs, b.Outputs, same)
}

// commonTensors returns the tensors that must be alike on every member.
func commonTensors(c *flightrec.Call) []flightrec.Tensor {
	switch flightrec.Family(c.Op) {
	case "all_reduce", "reduce", "all_gather":
		return c.Inputs
	case "broadcast", "reduce_scatter":
		if len(c.Outputs) == 0 {
			return c.Inputs
		}
		return c.Outputs
	case "gather", "scatter":
		// Only the root has the whole, and backends differ in where they put it.
		pieces := nonEmptyTensors(c)
		if len(pieces) > 0 {
			return []flightrec.Tensor{slices.MinFunc(pieces, func(a, b flightrec.Tensor) int {
				return cmp.Or(cmp.Compare(a.Elements(), b.Elements()), len(a.Shape)-len(b.Shape))
			})}
		}
	}
	return nil
}

func nonEmptyTensors(c *flightrec.Call) []flightrec.Tensor {
	isEmpty := func(t flightrec.Tensor) bool { return t.Elements() == 0 }
	return slices.DeleteFunc(slices.Concat(c.Inputs, c.Outputs), isEmpty)
}

func sizes(c *flightrec.Call) string {
	if strings.HasSuffix(c.Op, "_v") { // uneven by design
		return ""
	}
	var text string
	for _, t := range commonTensors(c) {
		text += flightrec.Tensor{Shape: t.Shape}.String()
	}
	return text
}

func dtypes(c *flightrec.Call) string {
	list := commonTensors(c)
	if flightrec.Family(c.Op) == "all_to_all" {
		list = nonEmptyTensors(c)
	}
	var names []string
	for _, t := range list {
		names = append(names, t.Dtype)
	}
	return strings.Join(slices.Compact(names), ",")
}

func elements(tensors []flightrec.Tensor) (n int64) {
	for _, t := range tensors {
		n += t.Elements()
	}
	return n
}
