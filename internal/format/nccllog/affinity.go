package nccllog

import (
	"cmp"
	"math/bits"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/internal/nccl"
)

// recordAffinity reads a mask, or from NCCL 2.27 a list. "10" could be either, and is one CPU both ways.
func recordAffinity(p *Process, m []string, at source) {
	cpus := cpusInList(m[2])
	if isMask(m[2], cmp.Or(p.Releases.Usual(), p.Banners.Usual())) {
		cpus = 0
		for _, digit := range strings.ReplaceAll(m[2], ",", "") {
			nibble, _ := strconv.ParseUint(string(digit), 16, 4)
			cpus += bits.OnesCount64(nibble)
		}
	}
	p.Affinities.add(Affinity{GPU: atoi(m[1]), CPUs: cpus}, at)
}

// isMask goes by the text where that tells. Every release that prints a list names itself in each process.
func isMask(cpus, release string) bool {
	if strings.Contains(cpus, "-") {
		return false
	}
	return strings.ContainsAny(cpus, "abcdef") || nccl.ParseVersion(release).Before(2, 27)
}

// cpusInList counts "0-15,32". Words are none.
func cpusInList(list string) (cpus int) {
	for item := range strings.SplitSeq(list, ",") {
		first, last, _ := strings.Cut(item, "-")
		if from, err := strconv.Atoi(first); err == nil {
			cpus += max(atoi(last), from) - from + 1
		}
	}
	return cpus
}
