package view

import (
	"fmt"

	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/search"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
)

// SlowdownWarnings has one for each shape, of its worst size.
func SlowdownWarnings(rulesPath string, worstFirst []search.Slowdown) (warnings []diag.Problem) {
	warned := map[string]bool{}
	for _, s := range worstFirst {
		if warned[s.Shape.String()] {
			continue
		}
		warned[s.Shape.String()] = true
		warnings = append(warnings, diag.Problem{
			File: rulesPath,
			Cause: fmt.Sprintf("the baseline has become slower: without the rules, %s takes %s at %s, where it took %s",
				s.Shape, table.Micros(s.Now), nccl.FormatSize(s.Bytes), table.Micros(s.Then)),
			Cure: "unless the plan differs from the tuning's, look for the cause with `nccltune diagnose`",
		})
	}
	return warnings
}

// writeSlowdown follows the count of the rules that hold, which alone would look like good news.
func writeSlowdown(s *table.Screen, worstFirst []search.Slowdown) {
	if len(worstFirst) > 0 {
		const text = "The baseline itself has become slower: it takes up to %.1f times as long as the rules' evidence says."
		s.Lines(fmt.Sprintf(text, worstFirst[0].Ratio()))
	}
}

type slowdownJSON struct {
	Collective string  `json:"collective"`
	Nodes      int     `json:"nodes"`
	Ranks      int     `json:"ranks"`
	Bytes      uint64  `json:"bytes"`
	OldMicros  float64 `json:"old_us"`
	NewMicros  float64 `json:"new_us"`
}

func newSlowdownJSON(s search.Slowdown) slowdownJSON {
	return slowdownJSON{s.Shape.Collective.String(), s.Shape.Nodes, s.Shape.Ranks, s.Bytes, s.Then, s.Now}
}
