package health

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/nccllog"
	"github.com/nccltune/nccltune/internal/lists"
)

// A hostGroup is the hosts that have the same value of a field.
type hostGroup[T comparable] struct {
	value     T
	hosts     []string
	sightings sightings
}

// groupHosts groups the hosts by their usual value among those that match, the
// largest group first. A host that states none is in no group.
func groupHosts[T comparable](j *job, of processField[T], matches func(T) bool) []hostGroup[T] {
	var groups []hostGroup[T]
	index := map[T]int{}
	for _, h := range j.hosts {
		values := nccllog.PoolIf(h.processes, of, matches)
		if len(values) == 0 {
			continue
		}
		value := values.Usual()
		if _, known := index[value]; !known {
			index[value] = len(groups)
			groups = append(groups, hostGroup[T]{value: value})
		}
		s := &groups[index[value]]
		s.hosts = append(s.hosts, h.name)
		s.sightings = append(s.sightings, findSightings(h.processes, of, equals(value))...)
	}
	slices.SortStableFunc(groups, func(a, b hostGroup[T]) int { return len(b.hosts) - len(a.hosts) })
	return groups
}

func hostsOf[T comparable](groups []hostGroup[T]) (hosts []string) {
	for _, s := range groups {
		hosts = append(hosts, s.hosts...)
	}
	return lists.Distinct(hosts)
}

func sightingsOf[T comparable](groups []hostGroup[T]) (all sightings) {
	for _, s := range groups {
		all = append(all, s.sightings...)
	}
	return all
}

func hostList(hosts []string) string {
	const named = 3
	return diag.Some(hosts, named)
}

// reportHostGroups reports the hosts that differ from most, if any do.
func reportHostGroups[T comparable](j *job, f Finding, what string, groups []hostGroup[T], show func(T) string) {
	if len(groups) < 2 {
		return
	}
	f.Summary = fmt.Sprintf("%s is %s on %s, and %s on %s.", what,
		show(groups[1].value), hostList(groups[1].hosts), show(groups[0].value), hostList(groups[0].hosts))
	if len(groups) > 2 {
		f.Summary += fmt.Sprintf(" It has %s more.", diag.Count(len(groups)-2, "value"))
	}
	j.report(f, sightingsOf(groups[1:]), groups[0].sightings)
}

// withoutTorn drops a text that only one line has, and that is the usual text cut
// short, perhaps with another program's words after it.
func withoutTorn[T comparable](groups []hostGroup[T], text func(T) string) []hostGroup[T] {
	if len(groups) < 2 {
		return groups
	}
	all := slices.Clone(groups)
	return slices.DeleteFunc(groups, func(s hostGroup[T]) bool {
		odd := text(s.value)
		return s.sightings.lines() == 1 && !strings.HasSuffix(s.sightings[0].text, ".") &&
			slices.ContainsFunc(all, func(other hostGroup[T]) bool {
				whole := text(other.value)
				cut := strings.HasPrefix(whole, odd) && !isNumber(whole)
				return other.value != s.value && (cut || strings.Count(odd, " ") > strings.Count(whole, " ")+1)
			})
	})
}

func isNumber(text string) bool { return strings.Trim(text, "0123456789") == "" }
