package traceset

import (
	"fmt"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/rankset"
	"github.com/nccltune/nccltune/analyzer/internal/traces/kineto"
	"github.com/nccltune/nccltune/internal/diag"
)

// A file need not be one rank's whole trace: it may hold several GPUs, or one
// of several profiling windows.

// splitGPUs makes a rank of each GPU. Where the file does not say which, they
// follow its own rank; if there is no room for that, each process's rank stands
// for as many as it has GPUs.
func (s *Set) splitGPUs(files []candidate) (all []candidate) {
	firstRank := func(c candidate) int {
		if c.Rank != kineto.Unknown {
			return c.Rank
		}
		return max(c.named, 0)
	}
	firsts := map[int]bool{}
	hasRoom := true
	for _, c := range files {
		if gpus := len(c.Others) + 1; gpus > 1 && !recordsRanks(c.Trace) {
			first := firstRank(c)
			firsts[first] = true
			hasRoom = hasRoom && first%gpus == 0 && (c.WorldSize == kineto.Unknown || first+gpus <= c.WorldSize)
		}
	}
	for _, c := range files {
		if len(c.Others) == 0 {
			all = append(all, c)
			continue
		}
		gpus := append([]*kineto.Trace{c.Trace}, c.Others...)
		how := "as their calls record"
		if !recordsRanks(c.Trace) {
			how = "in the order of the GPUs"
			switch first := firstRank(c); {
			case c.WorldSize == len(gpus) && len(firsts) == 1:
				numberGPUs(gpus, 0, c.WorldSize)
			case hasRoom:
				numberGPUs(gpus, first, c.WorldSize)
			default:
				numberGPUs(gpus, first*len(gpus), max(c.WorldSize*len(gpus), kineto.Unknown))
			}
		}
		var ranks []int
		for _, t := range gpus {
			ranks = append(ranks, t.Rank)
			all = append(all, candidate{t, c.path, t.Rank})
		}
		c.Others = nil
		cause := fmt.Sprintf("holds %d GPUs, which are taken for %s, %s", len(gpus), rankset.Of(ranks...), how)
		s.warn(c.Source, cause, "")
	}
	return all
}

func recordsRanks(t *kineto.Trace) bool { return t.Rank != t.Others[0].Rank }

func numberGPUs(gpus []*kineto.Trace, first, worldSize int) {
	first = min(first, kineto.MaxRanks-len(gpus))
	for i, t := range gpus {
		t.Rank = first + i
		t.WorldSize = min(worldSize, kineto.MaxRanks)
	}
}

// joinWindows leaves one candidate for each rank.
func (s *Set) joinWindows(all []candidate) (joined []candidate, err error) {
	byRank := map[int][]candidate{}
	for _, c := range all {
		if byRank[c.Rank] == nil {
			joined = append(joined, c)
		}
		byRank[c.Rank] = append(byRank[c.Rank], c)
	}
	var most []candidate
	for i, c := range joined {
		files := byRank[c.Rank]
		if len(files) == 1 {
			continue
		}
		if joined[i].Trace, err = joinFiles(files); err != nil {
			return nil, err
		}
		if len(files) > len(most) {
			most = files
		}
	}
	if most != nil {
		const text = "is one of %d profiling windows of rank %d, and the windows of each rank are read together"
		cause := fmt.Sprintf(text, len(most), most[0].Rank)
		s.warn(most[0].Source, cause, "for one window, give its files alone")
	}
	return joined, nil
}

func joinFiles(files []candidate) (*kineto.Trace, error) {
	slices.SortStableFunc(files, func(a, b candidate) int { return kineto.CompareStarts(a.Trace, b.Trace) })
	windows := []*kineto.Trace{files[0].Trace}
	for i, later := range files[1:] {
		if err := kineto.CheckFollows(files[i].Trace, later.Trace); err != nil {
			const text = "two files for rank %d: %s and %s are not windows of one run, as %v"
			first := min(files[i].path, later.path)
			second := max(files[i].path, later.path)
			return nil, diag.Problem{
				Cause: fmt.Sprintf(text, later.Rank, first, second, err),
				Cure:  "give the files of one run, by name or with --trace_glob",
			}
		}
		windows = append(windows, later.Trace)
	}
	return kineto.JoinWindows(windows), nil
}
