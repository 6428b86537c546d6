package torchtrace

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"strconv"
	"time"

	"github.com/nccltune/nccltune/analyzer/internal/rankset"
	"github.com/nccltune/nccltune/internal/format/textfile"
)

var namePattern = regexp.MustCompile(`(?i)dedicated_log_torch_trace(?:_rank_(\d+))?(?:[_ .].*)?\.log(?:\.gz)?$`)

// ParseName reports whether a file is named as a log is, and gives the rank in
// the name. That is -1 for a log opened before the process group existed.
func ParseName(name string) (rank int, ok bool) {
	m := namePattern.FindStringSubmatch(name)
	if m == nil || m[1] == "" {
		return -1, m != nil
	}
	rank, err := strconv.Atoi(m[1])
	return rank, err == nil && rank <= rankset.MaxRank
}

// FindRank returns the first rank that a record names, or -1.
func FindRank(in io.Reader) int {
	rank := -1
	found := errors.New("found")
	s := splitter{faults: new(faults), handle: func(r *record) error {
		if r.rank < 0 || r.rank > rankset.MaxRank {
			return nil
		}
		rank = r.rank
		return found
	}}
	_ = s.run(in) // whatever else ends the search is reported when the log is read
	return rank
}

var epochPattern = regexp.MustCompile(`\t"ts": (\d{10})\d{6}\b`)

// StartTime is when a log's first record was written, by its writer's clock,
// or the zero time if it starts with none. Headers have no year: that comes
// from a trace event, or else from when the file was modified.
func StartTime(in io.Reader, modified time.Time) time.Time {
	head, _ := textfile.Decode(in).Peek(32 << 10)
	latest := modified
	if m := epochPattern.FindSubmatch(head); m != nil {
		seconds, _ := strconv.ParseInt(string(m[1]), 10, 64)
		latest = time.Unix(seconds, 0).AddDate(0, 6, 0)
	}
	latest = latest.AddDate(0, 0, 2) // the header's zone is unknown
	for line := range bytes.Lines(head) {
		start, _ := findHeader(line)
		if start < 0 {
			continue
		}
		fields := bytes.Fields(line[start+1:])
		stamp, err := time.Parse("0102 15:04:05", string(fields[0])+" "+string(fields[1]))
		if err != nil {
			continue
		}
		stamp = stamp.AddDate(latest.Year(), 0, 0)
		if stamp.After(latest) {
			stamp = stamp.AddDate(-1, 0, 0)
		}
		return stamp
	}
	return time.Time{}
}
