package health

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/internal/format/nccllog"
)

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
	groups := groupHosts(j, releases, anything)
	switch {
	case len(mismatch) == 0 && (len(all) < 2 || twoCopies || j.setup.Ranks == 0):
	case len(groups) > 1:
		reportHostGroups(j, f, "NCCL's release", groups, itself)
	default:
		usual := all.Usual()
		others := findSightings(j.processes, releases, func(release string) bool { return release != usual })
		j.report(f, others, mismatch, findSightings(j.processes, releases, equals(usual)))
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
		reportHostGroups(j, f, "The network", withoutTorn(groupHosts(j, networks, anything), itself), itself)
		if !j.has(MissingNIC) {
			reportHostGroups(j, f, "The slowest NIC", groupHosts(j, slowestNIC(j), anything), gigabits)
		}
	}
	reportHostGroups(j, f, "The driver's CUDA", groupHosts(j, drivers, anything), cudaVersion)
	f.Cure = "Set it alike everywhere: look in /etc/nccl.conf and ~/.nccl.conf, and give mpirun -x for each variable."
	for _, name := range slices.Sorted(maps.Keys(j.setup.Variables)) {
		if !ownedByHost(name) {
			checkVariableAlike(j, f, name)
		}
	}
}

// slowestNIC gives the speed in GB/s of a host's slowest NIC, among those that the job's connections use.
func slowestNIC(j *job) processField[float64] {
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
	groups := groupHosts(j, variables, func(v nccllog.Variable) bool { return v.Name == name })
	stating := hostsOf(groups)
	groups = withoutTorn(groups, value)
	if len(groups) != 1 {
		reportHostGroups(j, f, name, groups, value)
		return
	}
	set := groups[0]
	var silent []*nccllog.Process
	for _, h := range j.hosts {
		finished := len(findSightings(h.processes, channels, anything)) == len(h.processes)
		if _, states := slices.BinarySearch(stating, h.name); finished && !states {
			silent = append(silent, h.processes...)
		}
	}
	// With one process on each host, a single line that is lost would look the same.
	isEnoughEvidence := len(silent) >= enoughLines || len(silent) == 1 && len(set.sightings) == 1
	if !isEnoughEvidence || !readByEveryRank[name] || j.deduplicated() {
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
