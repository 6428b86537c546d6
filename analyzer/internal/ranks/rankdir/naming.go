package rankdir

import (
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/ranks/flightrec"
	"github.com/nccltune/nccltune/analyzer/internal/rankset"
)

var (
	digits     = regexp.MustCompile(`\d+`)
	taggedRank = regexp.MustCompile(`(?i)rank[-_. =]?(\d+)`)
	lastDigits = regexp.MustCompile(`\d+\D*$`)
)

// nameForm is equal for the names that one job gives its dumps.
func nameForm(path string) string {
	return digits.ReplaceAllString(strings.TrimSuffix(filepath.Base(path), ".gz"), "#")
}

func namePrefix(path string) string { return lastDigits.ReplaceAllString(filepath.Base(path), "") }

// A naming reads the rank in a dump's path, or -1.
type naming func(path string) int

func toRank(text string) int {
	if rank, err := strconv.Atoi(text); err == nil && rank <= rankset.MaxRank {
		return rank
	}
	return -1
}

// number returns the nth number from the end of the name and its folder's.
func number(path string, n int) string {
	all := digits.FindAllString(filepath.Join(filepath.Base(filepath.Dir(path)), filepath.Base(path)), -1)
	if n >= len(all) {
		return ""
	}
	return all[len(all)-1-n]
}

// chooseNaming finds where the rank is, which only a dump's name tells.
// PyTorch puts it last, but the prefix may itself end in digits, and people add
// hosts and times. The reading wins that gives the most dumps a rank of their
// own which their groups contain.
func chooseNaming(dumps []*dumpFile) naming {
	namings := []naming{func(path string) int {
		if m := taggedRank.FindStringSubmatch(filepath.Base(path)); m != nil {
			return toRank(m[1])
		}
		return toRank(digits.FindString(lastDigits.FindString(filepath.Base(path))))
	}}
	if len(dumps) < 2 {
		return namings[0]
	}
	const mostNumbers = 8
	for n := range mostNumbers {
		namings = append(namings, func(path string) int { return toRank(number(path, n)) })
	}
	for last, n := number(dumps[0].path, 0), 1; n < len(last); n++ {
		namings = append(namings, func(path string) int {
			rest, ok := strings.CutPrefix(number(path, 0), last[:n])
			if ok && (len(rest) == 1 || !strings.HasPrefix(rest, "0")) {
				return toRank(rest)
			}
			return -1
		})
	}
	best := namings[0]
	most := 0
	for _, candidate := range namings {
		ranks := map[int]bool{}
		for _, d := range dumps {
			if rank := candidate(d.path); rank >= 0 && fits(d.Dump, rank, len(dumps)) {
				ranks[rank] = true
			}
		}
		if len(ranks) > most {
			best = candidate
			most = len(ranks)
		}
		if most == len(dumps) {
			break
		}
	}
	return best
}

// fits reports whether d can be the dump of that rank, among so many dumps.
func fits(d *flightrec.Dump, rank, dumps int) bool {
	listed := false
	for _, g := range d.Groups {
		if slices.Contains(g.Ranks, rank) {
			return true
		}
		listed = listed || len(g.Ranks) > 0
	}
	return !listed && rank < 2*dumps
}
