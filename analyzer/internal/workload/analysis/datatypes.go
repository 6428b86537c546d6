package analysis

import (
	"cmp"
	"slices"
)

// mostDatatypes is more than NCCL has, and bounds what a damaged input can cost.
const mostDatatypes = 16

type datatypeUse struct {
	name  string
	bytes float64
}

// addDatatype takes an empty name for one that is not known.
func (a *account) addDatatype(name string, bytes float64) {
	for i := range a.datatypes {
		if a.datatypes[i].name == name {
			a.datatypes[i].bytes += bytes
			return
		}
	}
	if name != "" && len(a.datatypes) < mostDatatypes {
		a.datatypes = append(a.datatypes, datatypeUse{name, bytes})
	}
}

func (a *account) usualDatatype() string {
	if len(a.datatypes) == 0 {
		return ""
	}
	return slices.MaxFunc(a.datatypes, func(d, e datatypeUse) int { return cmp.Compare(d.bytes, e.bytes) }).name
}
