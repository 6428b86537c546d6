package plan

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

func asIs(s string) (string, error) { return s, nil }

func between(least, most int) func(string) (int, error) {
	return func(s string) (int, error) {
		n, err := strconv.Atoi(strings.TrimSpace(s))
		if err != nil || n < least || n > most {
			return 0, fmt.Errorf("%s is not a whole number from %d to %d", diag.Quote(s), least, most)
		}
		return n, nil
	}
}

func parseHosts(s string) (runner.Hosts, error) {
	left, right, _ := strings.Cut(strings.NewReplacer("X", "x", "×", "x").Replace(s), "x")
	count, countErr := between(1, 1<<16)(left)
	gpus, gpusErr := between(1, 1<<10)(right)
	if countErr != nil || gpusErr != nil || count*gpus < 2 {
		const wanted = "a shape of two GPUs or more, such as 2x8 for 2 nodes of 8"
		return runner.Hosts{}, fmt.Errorf("%s is not %s", diag.Quote(s), wanted)
	}
	return runner.Hosts{Count: count, GPUs: gpus}, nil
}

func parseCollective(s string) (nccl.Collective, error) {
	c, err := nccl.ParseCollective(s)
	if err == nil && !c.Tunable() && c != nccl.AllToAll && c != nccl.SendRecv {
		err = fmt.Errorf("NCCL never asks a tuner about %s; with --variables, tune %s for it",
			c, runner.BenchmarksFor(c, 2)[0])
	}
	return c, err
}

func parseSizes(s string) (rules.Range, error) {
	if !strings.Contains(s, "-") {
		s += "-" + s
	}
	all, err := ParseRanges(s)
	if err != nil {
		return rules.Range{}, err
	}
	if len(all) != 1 || all[0].Min == 0 || all[0].Max > 1<<40 {
		return rules.Range{}, fmt.Errorf("%s is not one range above 0 and up to 1TiB, such as 1KiB-1GiB", diag.Quote(s))
	}
	return all[0], nil
}

func parseDuration(s string) (time.Duration, error) {
	d, err := time.ParseDuration(strings.ReplaceAll(strings.Replace(s, "min", "m", 1), " ", ""))
	if err != nil || d <= 0 {
		return 0, fmt.Errorf("%s is not a time such as 90s, 45m or 2h", diag.Quote(s))
	}
	return d, nil
}

func parseBudget(s string) (runner.Limit, error) {
	if launches, err := between(1, 1_000_000)(strings.TrimSuffix(s, "launches")); err == nil {
		return runner.Limit{Launches: launches}, nil
	}
	limit, err := parseDuration(s)
	if err != nil {
		err = fmt.Errorf("%w, or a number of launches", err)
	}
	return runner.Limit{Time: limit}, err
}

func parseMetric(s string) (string, error) {
	pattern, err := regexp.Compile(s)
	if err == nil && s != WallTime && pattern.NumSubexp() == 0 {
		err = fmt.Errorf("%s is neither wall nor a pattern with a group, such as 'step time: ([0-9.]+)'", diag.Quote(s))
	}
	return s, err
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
		r.Min, err = nccl.ParseSize(low)
		if err == nil && strings.TrimSpace(high) != "" {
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

// GainNote says how ParseGain read a bare number. It is empty where there could be no doubt.
func GainNote(text string) string {
	gain, err := ParseGain(text)
	if err != nil || gain == 0 || strings.Contains(text, "%") {
		return ""
	}
	return fmt.Sprintf("the least gain %s is read as %.6g%%: a bare number is a fraction below 1, and a percentage from 1",
		strings.TrimSpace(text), 100*gain)
}

// ParseExtend reads a factor from 1, or "inf".
func ParseExtend(text string) (float64, error) {
	factor, err := strconv.ParseFloat(strings.TrimSuffix(text, "x"), 64)
	if err != nil || !(factor >= 1) {
		return 0, fmt.Errorf("%s is not a factor from 1, or inf", diag.Quote(text))
	}
	return factor, nil
}
