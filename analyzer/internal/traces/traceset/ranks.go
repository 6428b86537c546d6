package traceset

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"github.com/nccltune/nccltune/analyzer/internal/traces/kineto"
	"github.com/nccltune/nccltune/internal/diag"
)

// DefaultRankInName is TraceLens' default. The rank is the group named rank,
// or else the first group.
var DefaultRankInName = regexp.MustCompile(`rank[\[\-_/]?(?P<rank>\d+)`)

// rankOf looks at the file's name, and then at its folders, the nearest first.
func rankOf(path string, re *regexp.Regexp) int {
	re = cmp.Or(re, DefaultRankInName)
	m := re.FindStringSubmatch(filepath.Base(path))
	if all := re.FindAllStringSubmatch(filepath.ToSlash(path), -1); m == nil && all != nil {
		m = all[len(all)-1]
	}
	if group := max(re.SubexpIndex("rank"), 1); group < len(m) {
		if rank, err := strconv.Atoi(m[group]); err == nil && rank >= 0 && rank < kineto.MaxRanks {
			return rank
		}
	}
	return kineto.Unknown
}

type candidate struct {
	*kineto.Trace
	path  string // not the Source, if it is an extract
	named int    // the rank in its name
}

// assignRanks believes the rank that a trace records, since its groups speak
// of that one. Names decide where there is none, or where only they tell the
// traces apart.
func (s *Set) assignRanks(all []candidate) ([]*kineto.Trace, error) {
	all = s.splitGPUs(all)
	for _, c := range all {
		if c.Rank == kineto.Unknown {
			c.Rank = c.named
		}
	}
	all = s.dropCopies(all, func(c candidate) [2]int { return [2]int{c.Rank, c.named} })
	all, err := s.placeRankless(all)
	if err != nil {
		return nil, err
	}
	a, b, clash := collision(all, func(c candidate) int { return c.Rank })
	_, _, namesClash := collision(all, func(c candidate) int { return c.named })
	if clash && !namesClash && !slices.ContainsFunc(all, func(c candidate) bool { return c.named == kineto.Unknown }) {
		const text = "records rank %d, and so does %s, so all ranks are taken from the file names"
		s.warn(b.Source, fmt.Sprintf(text, a.Rank, a.Source), "check that the traces are of one run")
		for _, c := range all {
			c.Rank = c.named
		}
	}
	all = s.dropCopies(all, func(c candidate) [2]int { return [2]int{c.Rank} })
	if all, err = s.joinWindows(all); err != nil {
		return nil, err
	}
	traces := make([]*kineto.Trace, len(all))
	for i, c := range all {
		traces[i] = c.Trace
	}
	i := slices.IndexFunc(all, func(c candidate) bool { return c.named != kineto.Unknown && c.named != c.Rank })
	if i >= 0 {
		const text = "is named for rank %d but records rank %d; the recorded ranks are used"
		s.warn(all[i].Source, fmt.Sprintf(text, all[i].named, all[i].Rank), "")
	}
	return traces, nil
}

// placeRankless deals with traces that give no rank. A truncated one may have
// lost it, which must not cost the report of the others.
func (s *Set) placeRankless(all []candidate) (kept []candidate, err error) {
	var rankless []candidate
	taken := map[int]bool{}
	worldSize := 0
	for _, c := range all {
		if c.Rank == kineto.Unknown {
			rankless = append(rankless, c)
		} else {
			kept = append(kept, c)
			taken[c.Rank] = true
			worldSize = max(worldSize, c.WorldSize, c.Rank+1)
		}
	}
	for _, c := range rankless {
		p := diag.Problem{
			File: c.Source, Cause: "neither the trace nor its name gives a rank",
			Cure: `say where the name has it, as in --rank_regex 'worker(\d+)'`,
		}
		switch {
		case len(all) == 1:
			c.Rank = 0
			return all, nil
		case len(rankless) == 1 && len(taken) == worldSize-1 && len(c.Kernels) > 0:
			for c.Rank = 0; taken[c.Rank]; {
				c.Rank++
			}
			kept = append(kept, c)
			p.Cause = fmt.Sprintf("%s, so it is taken for the one that is missing, %d", p.Cause, c.Rank)
			p.Cure = ""
		case len(taken) > 0:
			p.Cause = "skipped: " + p.Cause
		default:
			return nil, p
		}
		s.Problems = append(s.Problems, p)
	}
	return kept, nil
}

func collision(all []candidate, rank func(candidate) int) (first, second candidate, found bool) {
	seen := map[int]candidate{}
	for _, c := range all {
		if other, ok := seen[rank(c)]; ok {
			return other, c, true
		}
		seen[rank(c)] = c
	}
	return first, second, false
}

// dropCopies keeps one of the files that have the same key and the same
// kernels, such as a trace and its compressed copy or extract.
func (s *Set) dropCopies(all []candidate, key func(candidate) [2]int) []candidate {
	seen := map[[2]int][]candidate{}
	return slices.DeleteFunc(all, func(c candidate) bool {
		earlier := seen[key(c)]
		i := slices.IndexFunc(earlier, c.isCopyOf)
		if i < 0 {
			seen[key(c)] = append(earlier, c)
			return false
		}
		const text = "skipped: a second file for rank %d, with the same kernels as %s"
		s.warn(c.path, fmt.Sprintf(text, c.Rank, earlier[i].path), "")
		return true
	})
}

func (c candidate) isCopyOf(other candidate) bool {
	return c.Rank != kineto.Unknown && slices.EqualFunc(other.Kernels, c.Kernels, func(a, b kineto.Kernel) bool {
		return a.Start == b.Start && a.Duration == b.Duration && *a.Call == *b.Call
	})
}
