package runner

import (
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/internal/diag"
)

// Origins are the GPU models and the NCCL releases that some launches name.
type Origins struct{ models, releases []string }

func (o *Origins) add(origin measure.Origin) {
	if origin.Hardware != "" && !slices.Contains(o.models, origin.Hardware) {
		o.models = append(o.models, origin.Hardware)
	}
	if origin.NCCLVersion != "" && !slices.Contains(o.releases, origin.NCCLVersion) {
		o.releases = append(o.releases, origin.NCCLVersion)
	}
}

// ChangeTo says how an origin differs from them all, or is empty. What either side does not name is no change.
func (o *Origins) ChangeTo(now measure.Origin) string {
	var changes []string
	note := func(what string, before []string, value string) {
		if len(before) > 0 && value != "" && !slices.Contains(before, value) {
			changes = append(changes, what+" was "+diag.Some(before, 3)+", and is "+value)
		}
	}
	note("the GPU", o.models, now.Hardware)
	note("NCCL", o.releases, now.NCCLVersion)
	return strings.Join(changes, "; ")
}
