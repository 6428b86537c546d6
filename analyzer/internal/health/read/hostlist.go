package read

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/textfile"
)

// maxHosts is the most hosts in one row.
const maxHosts = 4096

var nodeCount = regexp.MustCompile(`^[1-9]\d*$`)

// expandHosts reads names that commas or spaces part, where "n[01-02,05]" is three, as in Slurm.
func expandHosts(list string) (hosts []string, err error) {
	if nodeCount.MatchString(list) {
		return nil, diag.Problem{
			Cause: diag.Quote(list) + " looks like a count of nodes, and runs on different counts cannot be compared",
			Cure:  "write the names of the nodes, as in n1,n2 or n[1-2]",
		}
	}
	const separators = ", "
	for rest := strings.Trim(list, separators); rest != ""; rest = strings.TrimLeft(rest, separators) {
		if len(hosts) == maxHosts {
			return nil, notAList(list)
		}
		end := lengthBefore(rest, separators+"[")
		name := rest[:end]
		rest = rest[end:]
		if !strings.HasPrefix(rest, "[") {
			hosts = append(hosts, textfile.Shorten(name))
			continue
		}
		ranges, after, closed := strings.Cut(rest[1:], "]")
		end = lengthBefore(after, separators)
		numbers, err := expandRanges(ranges)
		if !closed || err != nil || len(hosts)+len(numbers) > maxHosts {
			return nil, notAList(list)
		}
		for _, number := range numbers {
			hosts = append(hosts, textfile.Shorten(name+number+after[:end]))
		}
		rest = after[end:]
	}
	if hosts == nil {
		return nil, diag.Problem{Cause: "the row names no node", Cure: "fill in the column nodes"}
	}
	return hosts, nil
}

func notAList(list string) error {
	return diag.Problem{
		Cause: fmt.Sprintf("%s is not a list of up to %d hosts", diag.Quote(list), maxHosts),
		Cure:  "write it as in n1,n2 or n[1-2]",
	}
}

// lengthBefore is that of text as far as the first of some characters, or else to its end.
func lengthBefore(text, characters string) int {
	if end := strings.IndexAny(text, characters); end >= 0 {
		return end
	}
	return len(text)
}

var errRange = errors.New("not a range")

func expandRanges(ranges string) (numbers []string, err error) {
	for item := range strings.SplitSeq(ranges, ",") {
		first, last, isRange := strings.Cut(item, "-")
		if !isRange {
			last = first
		}
		from, fromErr := strconv.ParseUint(first, 10, 31)
		to, toErr := strconv.ParseUint(last, 10, 31)
		if fromErr != nil || toErr != nil || to < from || len(numbers)+int(to-from) >= maxHosts {
			return nil, errRange
		}
		for n := from; n <= to; n++ {
			numbers = append(numbers, fmt.Sprintf("%0*d", len(first), n))
		}
	}
	return numbers, nil
}
