package nccllog

import (
	"strconv"
	"strings"
)

// CutRepeated removes the mark with which Ray prints one line in place of several,
// and says how many others it left out. Ray takes lines to be the same if they differ
// only in words with digits, so those may be of other ranks, sizes and communicators.
func CutRepeated(message string) (before string, leftOut int) {
	before, mark, found := strings.Cut(message, " [repeated ")
	if !found {
		return message, 0
	}
	count, _, found := strings.Cut(mark, "x across cluster]")
	times, err := strconv.ParseUint(count, 10, 31)
	if !found || err != nil {
		return message, 0
	}
	return strings.TrimSuffix(before, "\x1b[32m"), max(int(times)-1, 0)
}
