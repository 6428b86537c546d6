package rules

import (
	"github.com/nccltune/nccltune/internal/nccl"
)

// GuardRatio is how far above its best NCCL may price a pair that a rule still
// forces. NCCL multiplies Ring by 1024 for fp8 above 8 ranks, where it loses
// precision; a tuner is not told the datatype, so the price is the only sign.
// csrc/lookup.h has the same number.
const GuardRatio = 128

// A Call is what NCCL tells a tuner. RegBuff is Any on NCCL before 2.24,
// which does not tell: no rule that depends on it matches then.
type Call struct {
	Collective   nccl.Collective
	Bytes        uint64
	Nodes, Ranks int
	PipeOps      int
	RegBuff      int
}

// Matches reports whether the conditions admit the call.
func (c Conditions) Matches(call Call) bool { return c.Mismatch(call) == "" }

// Mismatch names the first condition that the call fails, or is empty.
func (c Conditions) Mismatch(call Call) string {
	switch {
	case c.Collective != call.Collective:
		return "collective"
	case !c.Nodes.Contains(uint64(call.Nodes)):
		return "nodes"
	case !c.Ranks.Contains(uint64(call.Ranks)):
		return "ranks"
	case c.PipeOps != Any && c.PipeOps != call.PipeOps:
		return "pipeOps"
	case c.RegBuff != Any && c.RegBuff != call.RegBuff:
		return "regBuff"
	case !c.Bytes.Contains(call.Bytes):
		return "size"
	}
	return ""
}

// A Decision is what the rules make of a call.
type Decision struct {
	// Rule is the index of the deciding rule, or -1.
	Rule int
	// Setting has the one cell that is forced, or the default pair, and the
	// channel count that is set, or 0.
	nccl.Setting
}

// Decide is the reference for the plugin's lookup in C, which a property test
// holds equal to it.
func Decide(rules []Rule, call Call, costs nccl.Costs) Decision {
	for i, r := range rules {
		if !r.Matches(call) {
			continue
		}
		runs, offered := costs.Cheapest(r.Pair)
		if !offered || r.Pair != nccl.DefaultPair && guarded(costs, runs) {
			continue
		}
		d := Decision{i, r.Setting}
		if r.Pair != nccl.DefaultPair {
			d.Pair = runs
		}
		if Uncapped(runs.Algorithm, call.Nodes > 1) {
			d.Channels = 0
		}
		return d
	}
	return Decision{-1, nccl.DefaultSetting}
}

func guarded(costs nccl.Costs, p nccl.Pair) bool {
	for _, row := range costs {
		for _, cost := range row {
			if cost > 0 && cost < costs.Of(p)/GuardRatio {
				return true
			}
		}
	}
	return false
}

// Uncapped reports whether NCCL would use a channel count without checking it
// against the channels that exist. A tuner cannot see how many do, so it must
// leave the count alone.
func Uncapped(a nccl.Algorithm, multiNode bool) bool {
	return a == nccl.CollNetDirect || a == nccl.CollNetChain || a == nccl.NVLS && multiNode
}
