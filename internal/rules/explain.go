package rules

import (
	"fmt"
	"slices"

	"github.com/nccltune/nccltune/internal/nccl"
)

// An Explanation says which rule decides a call, and why the others do not.
type Explanation struct {
	// Decides is nil where NCCL's own choice stands.
	Decides *Rule
	// ChannelsIgnored is set if its channel count is not applied.
	ChannelsIgnored bool
	// Fallbacks take over, in turn, where NCCL withholds the pair before.
	Fallbacks []Rule
	// Passed are the earlier rules for this collective and size that do not apply.
	Passed []Passed
}

// Passed is a rule that came close.
type Passed struct {
	Rule Rule
	Why  string
}

// Excluded lists the pairs that the file's own NCCL_ALGO and NCCL_PROTO keep NCCL from offering.
func (c *Config) Excluded(collective nccl.Collective) []nccl.Pair {
	variables := States(c.Variables)
	getenv := func(name string) string {
		v, _ := variables.Find(name)
		return v.Value
	}
	return slices.DeleteFunc(collective.Pairs(), func(p nccl.Pair) bool { return nccl.UserAllows(getenv, collective, p) })
}

// Explain supposes that NCCL offers every pair it can, but for the withheld ones.
func Explain(rules []Rule, call Call, withheld []nccl.Pair) Explanation {
	offered := slices.DeleteFunc(call.Collective.Pairs(), func(p nccl.Pair) bool {
		isWithheld := slices.ContainsFunc(withheld, func(w nccl.Pair) bool { return w.Covers(p) })
		return isWithheld || p.Algorithm == nccl.NVLSTree && call.Nodes == 1
	})
	var e Explanation
	decides := Decide(rules, call, nccl.Offer(offered...)).Rule
	earlier := rules
	if decides >= 0 {
		e.Decides = &rules[decides]
		e.ChannelsIgnored = e.Decides.Channels > 0 && Uncapped(e.Decides.Algorithm, call.Nodes > 1)
		earlier = rules[:decides]
	}
	for _, r := range earlier {
		if r.Collective != call.Collective || !r.Bytes.Contains(call.Bytes) {
			continue
		}
		why := fmt.Sprintf("NCCL does not offer %s here", r.Pair)
		if condition := r.Mismatch(call); condition != "" {
			why = "the call differs in " + condition
		}
		e.Passed = append(e.Passed, Passed{r, why})
	}
	for at := decides; at >= 0 && rules[at].Pair != nccl.DefaultPair; {
		offered = slices.DeleteFunc(offered, rules[at].Covers)
		at = Decide(rules, call, nccl.Offer(offered...)).Rule
		if at >= 0 {
			e.Fallbacks = append(e.Fallbacks, rules[at])
		}
	}
	return e
}
