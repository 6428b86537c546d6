package optimize

import (
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/internal/nccl"
)

// NoteVariables adds to each rule's evidence the variables that its shape was measured under.
func (groups Groups) NoteVariables(under map[measure.Shape]nccl.Variables) {
	for _, g := range groups {
		for i := range g.Rules {
			g.Rules[i].Evidence.MeasuredUnder = under[g.Shape].String()
		}
	}
}
