package runner

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
)

// Untuned names some sizes of a shape that cannot be tuned, and why.
type Untuned struct {
	measure.Shape
	Sizes []uint64
	Why   string
}

func (u Untuned) String() string {
	const mostNamed = 6
	var sizes []string
	for _, bytes := range u.Sizes {
		sizes = append(sizes, nccl.FormatSize(bytes))
	}
	return fmt.Sprintf("%s, at %s: %s", u.Shape, diag.Some(sizes, mostNamed), u.Why)
}

// WhyUntunable is empty for a size of a job that a rule can reach, and the profiler can time.
func WhyUntunable(seen measure.Observation) string {
	switch {
	case seen.Untimed != "":
		return "no GPU time: " + seen.Untimed
	case !seen.Asked:
		return "NCCL asked the tuner nothing about it, as when it uses symmetric memory"
	case seen.Micros > 0:
		return ""
	case seen.Calls == 0:
		return "the profiler saw no call of this size, as on NCCL before 2.27"
	case seen.Calls == 1:
		return "it was called only once, and the first call is a warm-up"
	}
	return "no GPU time"
}

// FindUntuned sorts the sizes of a job that cannot be tuned by shape and reason.
func FindUntuned(observations []measure.Observation) (all []Untuned) {
	for _, seen := range observations {
		why := WhyUntunable(seen)
		if why == "" {
			continue
		}
		i := slices.IndexFunc(all, func(u Untuned) bool { return u.Shape == seen.Shape && u.Why == why })
		if i < 0 {
			i = len(all)
			all = append(all, Untuned{Shape: seen.Shape, Why: why})
		}
		all[i].Sizes = append(all[i].Sizes, seen.Bytes)
	}
	return all
}

// DescribeUntuned is FindUntuned for a message.
func DescribeUntuned(observations []measure.Observation) string {
	var parts []string
	for _, u := range FindUntuned(observations) {
		parts = append(parts, u.String())
	}
	return strings.Join(parts, "; ")
}

// OnlyOwnChoice is the Why of a shape for which NCCL offers no candidate.
const OnlyOwnChoice = "NCCL offers nothing but its own choice, as when NCCL_ALGO and NCCL_PROTO are set"
