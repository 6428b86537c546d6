package rankdir

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nccltune/nccltune/analyzer/internal/input"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/torchtrace"
	"github.com/nccltune/nccltune/analyzer/internal/rankset"
	"github.com/nccltune/nccltune/internal/diag"
)

// chooseLogs gives each rank its log of the newest run.
func (f *Folder) chooseLogs(logs []file) {
	byRank := map[int][]file{}
	var unranked []file
	for _, log := range logs {
		if log.rank < 0 {
			log.rank = findRank(log.path)
		}
		if log.rank < 0 {
			unranked = append(unranked, log)
		} else {
			byRank[log.rank] = append(byRank[log.rank], log)
		}
	}
	if len(byRank) == 0 && len(unranked) > 0 {
		f.note(f.Path, "no log names a rank, so this is taken as a job of one process, rank 0", "")
		for _, log := range unranked {
			log.rank = 0
			byRank[0] = append(byRank[0], log)
		}
	} else if len(unranked) > 0 {
		f.note(f.Path, fmt.Sprintf("skipped %s that no rank wrote: %s",
			diag.Count(len(unranked), "log"), f.names(paths(unranked))), "")
	}

	var older []file
	if len(logs)-len(unranked) > len(byRank) || len(byRank[0]) > 1 {
		older = dropOlderRuns(byRank)
	}
	for _, rank := range slices.Sorted(maps.Keys(byRank)) {
		f.logs = append(f.logs, byRank[rank][0])
	}
	ranks := f.LogRanks()
	if len(older) > 0 {
		f.note(f.Path, fmt.Sprintf("the folder holds several runs: using the newest, of %s, and not %s: %s",
			ranks, diag.Count(len(older), "older log"), f.names(paths(older))),
			"give each run a folder of its own")
		f.noteEarlyLogs()
	}
	if len(ranks) > 0 {
		if gaps := rankset.Through(ranks[len(ranks)-1]).Without(ranks); len(gaps) > 0 {
			f.note(f.Path, fmt.Sprintf("%s %s no compile log", gaps, gaps.Agree("has", "have")),
				"a rank writes none until it compiles; otherwise copy the logs of every host here")
		}
	}
}

// noteEarlyLogs tells of logs that are kept although they may be leftovers.
func (f *Folder) noteEarlyLogs() {
	latest := slices.MaxFunc(f.logs, func(a, b file) int { return a.when.Compare(b.when) })
	var early rankset.Set
	for _, log := range f.logs {
		if !log.when.IsZero() && latest.when.Sub(log.when) > 30*time.Minute {
			early = append(early, log.rank)
		}
	}
	if len(early) > 0 {
		f.note(f.Path, fmt.Sprintf("%s began to log long before rank %d, and may be of an earlier run",
			early, latest.rank), "remove the logs of other runs")
	}
}

func paths(list []file) []string {
	names := make([]string, len(list))
	for i, f := range list {
		names[i] = f.path
	}
	return names
}

func findRank(path string) int {
	in, err := input.Open(path)
	if err != nil {
		return -1
	}
	defer in.Close()
	return torchtrace.FindRank(in)
}

// startTime goes by the log, since copying a file resets its own times.
func startTime(log file) time.Time {
	in, err := input.Open(log.path)
	if err != nil {
		return time.Time{}
	}
	defer in.Close()
	return torchtrace.StartTime(in, log.modified)
}

// dropOlderRuns leaves each rank's newest log first, and returns the others.
// An earlier run may have had more ranks, whose logs are then dropped too.
func dropOlderRuns(byRank map[int][]file) (older []file) {
	var rerun []int
	for _, rank := range slices.Sorted(maps.Keys(byRank)) {
		logs := byRank[rank]
		for i := range logs {
			logs[i].when = startTime(logs[i])
		}
		slices.SortFunc(logs, func(a, b file) int {
			return cmp.Or(b.when.Compare(a.when), b.modified.Compare(a.modified), cmp.Compare(b.path, a.path))
		})
		older = append(older, logs[1:]...)
		if len(logs) > 1 && !logs[1].when.IsZero() && logs[0].when.After(logs[1].when) {
			rerun = append(rerun, rank)
		}
	}
	if len(rerun) == 0 {
		return older
	}
	newest := byRank[slices.MaxFunc(rerun, func(a, b int) int { return byRank[a][0].when.Compare(byRank[b][0].when) })]
	boundary := newest[1].when.Add(newest[0].when.Sub(newest[1].when) / 2)
	// One rank with two logs shows no new run: it may have started a child process.
	if len(slices.DeleteFunc(rerun, func(rank int) bool { return byRank[rank][0].when.Before(boundary) })) < 2 {
		return older
	}
	for rank, logs := range byRank {
		if len(logs) < len(newest) && !logs[0].when.IsZero() && logs[0].when.Before(boundary) {
			older = append(older, logs[0])
			delete(byRank, rank)
		}
	}
	return older
}
