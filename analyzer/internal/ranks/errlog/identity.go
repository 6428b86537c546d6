package errlog

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/rankset"
)

// settleRanks gives a rank to the events that PyTorch did not tag, where the process
// id, the launcher's label or the file's name shows it. It returns the ranks that
// each log stands for by its labels or its name, and whether each file is one rank's.
func settleRanks(logs []*Log) (owners map[*Log][]int, perRank bool) {
	owners = map[*Log][]int{}
	settleByProcess(logs)
	for _, l := range logs {
		l.settleByLocalRank()
	}
	if tasksAreRanks(logs) {
		for _, l := range logs {
			for task := range l.tasks {
				owners[l] = append(owners[l], task)
			}
			l.settle(func(e *Event) int { return e.task })
		}
	}
	numbers := fileNumbers(logs)
	byName := func(l *Log, _ *Event) int { return numbers[l] }
	if numbers == nil || !agreesWithRanks(logs, byName) {
		return owners, false
	}
	for _, l := range logs {
		if number := numbers[l]; number != Unknown {
			owners[l] = append(owners[l], number)
			l.settle(func(*Event) int { return number })
		}
	}
	return owners, true
}

func (l *Log) settle(rankOf func(*Event) int) {
	for i := range l.events {
		if e := &l.events[i]; e.Rank == Unknown {
			e.Rank = rankOf(e)
		}
	}
}

// settleByProcess goes by NCCL's own log, in which the largest communicator is taken to be the job's.
func settleByProcess(logs []*Log) {
	places := map[string]membership{}
	largest := 0
	for _, l := range logs {
		for process, place := range l.processes {
			largest = max(largest, place.size)
			if place.size > places[process].size {
				places[process] = place
			}
		}
	}
	for _, l := range logs {
		l.settle(func(e *Event) int {
			if place, ok := places[e.process]; ok && place.size == largest {
				return place.rank
			}
			return Unknown
		})
	}
}

// settleByLocalRank adds the first rank of a host to a local one, where a file or a label is one host's.
func (l *Log) settleByLocalRank() {
	firsts := map[int]int{} // by label; Unknown for one with several hosts
	for _, e := range l.events {
		if e.Rank == Unknown || e.localRank == Unknown {
			continue
		}
		first := e.Rank - e.localRank
		if other, ok := firsts[e.task]; first < 0 || ok && other != first {
			first = Unknown
		}
		firsts[e.task] = first
	}
	l.settle(func(e *Event) int {
		first, ok := firsts[e.task]
		if !ok || first == Unknown || e.localRank == Unknown || e.Position > first+e.localRank {
			return Unknown
		}
		return min(first+e.localRank, rankset.MaxRank)
	})
}

// tasksAreRanks tells srun that starts the ranks from srun that starts a torchrun on
// each host, and both from the line numbers of a log that was copied from a page.
func tasksAreRanks(logs []*Log) bool {
	lines := 0
	tasks := 0
	highest := 0
	for _, l := range logs {
		if l.torchrun {
			return false
		}
		for task, n := range l.tasks {
			lines += n
			tasks++
			highest = max(highest, task)
		}
	}
	mayBeLineNumbers := lines == tasks && highest > 2*tasks
	return !mayBeLineNumbers && agreesWithRanks(logs, func(_ *Log, e *Event) int { return e.task })
}

// agreesWithRanks reports whether a numbering can be that of the ranks. It must equal
// every rank that is known. A rank's number within a group is at most its own, and
// several numbers in one collective mean several processes.
func agreesWithRanks(logs []*Log, numberOf func(*Log, *Event) int) bool {
	type wait struct {
		number int
		seq    int64
	}
	positions := map[wait]int{}
	for _, l := range logs {
		for i := range l.events {
			e := &l.events[i]
			number := numberOf(l, e)
			if number == Unknown {
				continue
			}
			if e.Rank != Unknown && e.Rank != number || e.Position > number {
				return false
			}
			if e.Kind != Timeout || e.Repeated || e.Position == Unknown {
				continue
			}
			if other, ok := positions[wait{number, e.Seq}]; ok && other != e.Position {
				return false
			}
			positions[wait{number, e.Seq}] = e.Position
		}
	}
	return true
}

var (
	rankInPath   = regexp.MustCompile(`(?i)(?:rank|task)[-_. =]?(\d+)[^/]*(?:/std\w+(?:\.\w+)*)?$`)
	numberInPath = regexp.MustCompile(`(\d+)(?:/std\w+)?[^\d/]*$`)
	hostInPath   = regexp.MustCompile(`(?i)(?:node|host)[^/]*$`)
)

// fileNumbers reads the number in each file's name, or in the folder of one that is
// called stderr. It is nil unless the numbers count processes, as job numbers do not.
func fileNumbers(logs []*Log) map[*Log]int {
	numbers := map[*Log]int{}
	var distinct []int
	for _, l := range logs {
		numbers[l] = Unknown
		path := strings.TrimSuffix(filepath.ToSlash(l.File), ".gz")
		if m := rankInPath.FindStringSubmatch(path); m != nil {
			numbers[l] = toRank(m[1])
		} else if m := numberInPath.FindStringSubmatch(path); m != nil && !l.torchrun && !hostInPath.MatchString(path) {
			if n := toRank(m[1]); n < 2*len(logs) {
				numbers[l] = n
			}
		}
		if numbers[l] != Unknown {
			distinct = append(distinct, numbers[l])
		}
	}
	slices.Sort(distinct)
	if len(slices.Compact(distinct)) < 2 {
		return nil
	}
	return numbers
}
