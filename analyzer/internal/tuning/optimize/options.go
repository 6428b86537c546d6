package optimize

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// FiveRanges are the fixed ranges of NVIDIA's optimizer.
var FiveRanges = []rules.Range{
	{Min: 0, Max: 1 << 10}, {Min: 1<<10 + 1, Max: 64 << 10}, {Min: 64<<10 + 1, Max: 1 << 20},
	{Min: 1<<20 + 1, Max: 16 << 20}, {Min: 16<<20 + 1, Max: math.MaxUint32},
}

// ParseRanges reads "0-64K,65537-1G". A range may have no end, and a size that
// ends one range and starts the next belongs to the first.
func ParseRanges(text string) (all []rules.Range, err error) {
	for item := range strings.SplitSeq(text, ",") {
		low, high, found := strings.Cut(item, "-")
		if !found {
			return nil, fmt.Errorf("%s is not a range such as 0-64K", diag.Quote(item))
		}
		r := rules.All
		if r.Min, err = nccl.ParseSize(low); err == nil && strings.TrimSpace(high) != "" {
			r.Max, err = nccl.ParseSize(high)
		}
		if err != nil {
			return nil, err
		}
		if r.Min > r.Max {
			return nil, fmt.Errorf("%s ends before it starts", diag.Quote(item))
		}
		all = append(all, r)
	}
	slices.SortFunc(all, func(a, b rules.Range) int { return cmp.Compare(a.Min, b.Min) })
	for i := 1; i < len(all); i++ {
		if all[i].Min == all[i-1].Max && all[i].Min < all[i].Max {
			all[i].Min++
		}
		if all[i].Overlaps(all[i-1]) {
			return nil, fmt.Errorf("the ranges %s and %s overlap", all[i-1].Sizes(), all[i].Sizes())
		}
	}
	return all, nil
}

// ParseGain reads "2%". A bare number is a fraction below 1, and a percentage from 1.
func ParseGain(text string) (float64, error) {
	number, isPercent := strings.CutSuffix(strings.TrimSpace(text), "%")
	gain, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if isPercent || gain >= 1 {
		gain /= 100
	}
	if err != nil || !(gain >= 0 && gain < 1) {
		return 0, fmt.Errorf("%s is not a gain such as 2%%", diag.Quote(text))
	}
	return gain, nil
}

// ParseExtend reads a factor from 1, or "inf".
func ParseExtend(text string) (float64, error) {
	factor, err := strconv.ParseFloat(strings.TrimSuffix(text, "x"), 64)
	if err != nil || !(factor >= 1) {
		return 0, fmt.Errorf("%s is not a factor from 1, or inf", diag.Quote(text))
	}
	return factor, nil
}
