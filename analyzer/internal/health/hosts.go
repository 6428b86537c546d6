package health

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/nccllog"
	"github.com/nccltune/nccltune/internal/lists"
)

// A side is the hosts that agree on a matter.
type side[T comparable] struct {
	value     T
	hosts     []string
	sightings sightings
}

// compareHosts groups the hosts by their usual value among those that match, the
// largest group first. A host that states none is in no group.
func compareHosts[T comparable](j *job, of matter[T], matches func(T) bool) []side[T] {
	var sides []side[T]
	index := map[T]int{}
	for _, h := range j.hosts {
		values := nccllog.PoolIf(h.processes, of, matches)
		if len(values) == 0 {
			continue
		}
		value := values.Usual()
		if _, known := index[value]; !known {
			index[value] = len(sides)
			sides = append(sides, side[T]{value: value})
		}
		s := &sides[index[value]]
		s.hosts = append(s.hosts, h.name)
		s.sightings = append(s.sightings, sight(h.processes, of, equals(value))...)
	}
	slices.SortStableFunc(sides, func(a, b side[T]) int { return len(b.hosts) - len(a.hosts) })
	return sides
}

func hostsOf[T comparable](sides []side[T]) (hosts []string) {
	for _, s := range sides {
		hosts = append(hosts, s.hosts...)
	}
	return lists.Distinct(hosts)
}

func sightingsOf[T comparable](sides []side[T]) (all sightings) {
	for _, s := range sides {
		all = append(all, s.sightings...)
	}
	return all
}

func hostList(hosts []string) string {
	const named = 3
	return diag.Some(hosts, named)
}

// reportSides reports the hosts that differ from most, if any do.
func reportSides[T comparable](j *job, f Finding, what string, sides []side[T], show func(T) string) {
	if len(sides) < 2 {
		return
	}
	f.Summary = fmt.Sprintf("%s is %s on %s, and %s on %s.", what,
		show(sides[1].value), hostList(sides[1].hosts), show(sides[0].value), hostList(sides[0].hosts))
	if len(sides) > 2 {
		f.Summary += fmt.Sprintf(" It has %s more.", diag.Count(len(sides)-2, "value"))
	}
	j.report(f, sightingsOf(sides[1:]), sides[0].sightings)
}

// withoutTorn drops a text that only one line has, and that is the usual text cut
// short, perhaps with another program's words after it.
func withoutTorn[T comparable](sides []side[T], text func(T) string) []side[T] {
	if len(sides) < 2 {
		return sides
	}
	all := slices.Clone(sides)
	return slices.DeleteFunc(sides, func(s side[T]) bool {
		odd := text(s.value)
		return s.sightings.lines() == 1 && !strings.HasSuffix(s.sightings[0].text, ".") &&
			slices.ContainsFunc(all, func(other side[T]) bool {
				whole := text(other.value)
				cut := strings.HasPrefix(whole, odd) && !isNumber(whole)
				return other.value != s.value && (cut || strings.Count(odd, " ") > strings.Count(whole, " ")+1)
			})
	})
}

func isNumber(text string) bool { return strings.Trim(text, "0123456789") == "" }

func itself(s string) string { return s }

// checkReleases finds a job whose ranks load different releases of NCCL.
func checkReleases(j *job) {
	f := Finding{
		Kind:    MixedReleases,
		Summary: "The ranks load different releases of NCCL.",
		Cost:    "From release 2.23 NCCL refuses to start. Before it, a job can hang or crash.",
		Cure:    "Give every host the same image, or the same LD_LIBRARY_PATH.",
	}
	all := nccllog.Pool(j.processes, releases)
	// A program may load two copies of NCCL, and a rank may be seen to use either.
	twoCopies := slices.ContainsFunc(j.processes, func(p *nccllog.Process) bool { return len(releases(p)) > 1 })
	mismatch := j.events(nccllog.ReleasesDiffer)
	sides := compareHosts(j, releases, anything)
	switch {
	case len(mismatch) == 0 && (len(all) < 2 || twoCopies || j.setup.Ranks == 0):
	case len(sides) > 1:
		reportSides(j, f, "NCCL's release", sides, itself)
	default:
		usual := all.Usual()
		others := sight(j.processes, releases, func(release string) bool { return release != usual })
		j.report(f, others, mismatch, sight(j.processes, releases, equals(usual)))
	}
}

// checkHosts finds hosts of one job whose network, NICs, driver or variables differ.
func checkHosts(j *job) {
	if j.setup.Ranks == 0 {
		return
	}
	f := Finding{
		Kind: HostsDiffer,
		Cost: "The slowest host sets the pace, and ranks that choose differently can hang.",
		Cure: "Make the hosts alike, or run without those that differ.",
	}
	if j.needsNetwork() {
		reportSides(j, f, "The network", withoutTorn(compareHosts(j, networks, anything), itself), itself)
		if !j.has(MissingNIC) {
			reportSides(j, f, "The slowest NIC", compareHosts(j, slowestNIC(j), anything), gigabits)
		}
	}
	reportSides(j, f, "The driver's CUDA", compareHosts(j, drivers, anything), cudaVersion)
	f.Cure = "Set it alike everywhere: look in /etc/nccl.conf and ~/.nccl.conf, and give mpirun -x for each variable."
	for _, name := range slices.Sorted(maps.Keys(j.setup.Variables)) {
		if !ownedByHost(name) {
			checkVariableAlike(j, f, name)
		}
	}
}

// slowestNIC gives the speed in GB/s of a host's slowest NIC, among those that the job's connections use.
func slowestNIC(j *job) matter[float64] {
	used := map[string]bool{}
	for _, c := range nccllog.PoolIf(j.processes, connections, overRDMA).Distinct() {
		used[strconv.FormatInt(int64(c.NIC), 16)] = true
	}
	return func(p *nccllog.Process) (slowest nccllog.Values[float64]) {
		for _, seen := range p.Links {
			link := seen.Value
			index := strings.ToLower(link.To[strings.LastIndexAny(link.To, "/-")+1:]) // "NET/0-a" is the tenth
			if link.Kind == "NET" && used[index] && (slowest == nil || link.GBps < slowest[0].Value) {
				slowest = nccllog.Values[float64]{{Value: link.GBps, Line: seen.Line, Text: seen.Text, Count: 1}}
			}
		}
		return slowest
	}
}

func gigabits(gbps float64) string { return fmt.Sprintf("%.0f Gbit/s", 8*gbps) }

func cudaVersion(code int) string { return strconv.Itoa(code/1000) + "." + strconv.Itoa(code%1000/10) }

// checkVariableAlike takes silence for "unset" only from a host whose ranks all finished
// start-up, and only for a variable that every rank reads by then.
func checkVariableAlike(j *job, f Finding, name string) {
	value := func(v nccllog.Variable) string { return v.Value }
	sides := compareHosts(j, variables, func(v nccllog.Variable) bool { return v.Name == name })
	stating := hostsOf(sides)
	sides = withoutTorn(sides, value)
	if len(sides) != 1 {
		reportSides(j, f, name, sides, value)
		return
	}
	set := sides[0]
	var silent []*nccllog.Process
	for _, h := range j.hosts {
		finished := len(sight(h.processes, channels, anything)) == len(h.processes)
		if _, states := slices.BinarySearch(stating, h.name); finished && !states {
			silent = append(silent, h.processes...)
		}
	}
	// With one process on each host, a single line that is lost would look the same.
	believable := len(silent) >= enoughLines || len(silent) == 1 && len(set.sightings) == 1
	if !believable || !readByEveryRank[name] || j.deduplicated() {
		return
	}
	unset := j.extent(silent)
	f.Summary = fmt.Sprintf("%s is %s on %s, and unset on %s.",
		name, set.value.Value, hostList(set.hosts), hostList(unset.Hosts))
	j.report(f, set.sightings)
	if len(unset.Hosts) < len(set.hosts) {
		j.findings[len(j.findings)-1].Extent = unset
	}
}

func (j *job) deduplicated() bool {
	return slices.ContainsFunc(j.logs, func(log *nccllog.Log) bool { return log.Deduplicated })
}
