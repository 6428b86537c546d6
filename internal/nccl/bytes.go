package nccl

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
)

// BusFactor turns algorithm bandwidth (size / time) into bus bandwidth, as
// nccl-tests defines it.
func (c Collective) BusFactor(ranks int) float64 {
	n := float64(max(ranks, 1))
	switch c {
	case AllReduce:
		return 2 * (n - 1) / n
	case AllGather, ReduceScatter, AllToAll, Scatter, Gather:
		return (n - 1) / n
	default:
		return 1
	}
}

// TunerBytes converts the per-rank size that NCCL's logs and profiler events
// give into the size a tuner sees, which for all-gather and reduce-scatter is
// the whole buffer.
func (c Collective) TunerBytes(perRank uint64, ranks int) uint64 {
	if c == AllGather || c == ReduceScatter {
		return perRank * uint64(max(ranks, 1))
	}
	return perRank
}

var sizePattern = regexp.MustCompile(`^(\d{1,20}(?:\.\d{1,20})?)[\s\x{a0}]*(?:([kmgt])(?:i?b|i)?|b|bytes)?$`)

// ParseSize reads a byte count such as 4096, 4M, 4MiB or 1.5 GiB. Every unit
// is a power of two, as in nccl-tests.
func ParseSize(s string) (uint64, error) {
	if size, ok := parseExactSize(s); ok {
		return size, nil
	}
	bad := func(why string) error {
		return diag.Problem{
			Cause: fmt.Sprintf("size %s %s", diag.Quote(s), why),
			Cure:  "write a number of bytes, or a size such as 64KiB or 4M",
		}
	}
	m := sizePattern.FindStringSubmatch(strings.ToLower(strings.TrimSpace(s)))
	if m == nil {
		return 0, bad("is not a size")
	}
	size, _ := new(big.Rat).SetString(m[1])
	if m[2] != "" {
		size.Mul(size, big.NewRat(1<<(10*(strings.Index("kmgt", m[2])+1)), 1))
	}
	switch {
	case !size.IsInt():
		return 0, bad("is not a whole number of bytes")
	case !size.Num().IsUint64():
		return 0, bad("is too large")
	}
	return size.Num().Uint64(), nil
}

// parseExactSize reads what ExactSize writes, without allocating: the plugin
// never collects the garbage of reading its rules.
func parseExactSize(s string) (uint64, bool) {
	digits := strings.TrimRight(s, "BKMGTi")
	unit := slices.Index(sizeUnits, cmp.Or(s[len(digits):], "B"))
	n, err := strconv.ParseUint(digits, 10, 64)
	if err != nil || unit < 0 || n > math.MaxUint64>>(10*unit) {
		return 0, false
	}
	return n << (10 * unit), true
}

var sizeUnits = []string{"B", "KiB", "MiB", "GiB", "TiB"}

// FormatSize rounds a byte count for people: "512 B", "4 MiB", "5.66 MiB".
func FormatSize(n uint64) string {
	value := float64(n)
	unit := 0
	for value >= 1024 && unit < len(sizeUnits)-1 {
		value /= 1024
		unit++
	}
	scale := 100.0
	if value >= 100 {
		scale = 1
	} else if value >= 10 {
		scale = 10
	}
	return strconv.FormatFloat(math.Round(value*scale)/scale, 'f', -1, 64) + " " + sizeUnits[unit]
}

// ExactSize spells a byte count in the largest unit that loses nothing, in a
// form that ParseSize reads: "4MiB", "4194305".
func ExactSize(n uint64) string {
	unit := 0
	for n != 0 && n%1024 == 0 && unit < len(sizeUnits)-1 {
		n /= 1024
		unit++
	}
	if unit == 0 {
		return strconv.FormatUint(n, 10)
	}
	return strconv.FormatUint(n, 10) + sizeUnits[unit]
}
