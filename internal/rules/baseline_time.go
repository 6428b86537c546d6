package rules

import "strconv"

// A BaselineTime is how long a call took without the rule, at one of its sizes. A gain is only a
// ratio, and cannot show that a whole cluster has slowed down.
//
// In TOML too it is written as a comment, since an older library would refuse a rule with a new key.
type BaselineTime struct {
	BaselineBytes  uint64  `toml:"baseline_bytes"`
	BaselineMicros float64 `toml:"baseline_us"`
	// BaselineInJob says that it was timed in a job, and not by a benchmark.
	BaselineInJob bool `toml:"baseline_in_job"`
}

// HasBaselineTime reports whether there is a time and a size.
func (b BaselineTime) HasBaselineTime() bool { return b.BaselineBytes > 0 && b.BaselineMicros > 0 }

// keys spells it as TOML assignments.
func (b BaselineTime) keys() []string {
	if !b.HasBaselineTime() {
		return nil
	}
	keys := []string{
		"baseline_bytes = " + strconv.FormatUint(b.BaselineBytes, 10),
		"baseline_us = " + strconv.FormatFloat(b.BaselineMicros, 'f', 2, 64),
	}
	if b.BaselineInJob {
		keys = append(keys, "baseline_in_job = true")
	}
	return keys
}
