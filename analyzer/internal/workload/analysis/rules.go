package analysis

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/workload"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/rules"
)

// A firing is the calls of one size that one rule decided.
type firing struct {
	*account
	*entry
	*decision
}

func (a *Analysis) ruleUses() []workload.RuleUse {
	firings := map[string][]firing{}
	for _, m := range a.members {
		firings[m.Digest] = nil
	}
	for _, account := range a.accounts() {
		for _, e := range account.sorted() {
			for _, d := range e.decisions {
				if d.rule > 0 {
					firings[d.digest] = append(firings[d.digest], firing{account, e, d})
				}
			}
		}
	}
	delete(firings, rules.Digest(nil))

	var uses []workload.RuleUse
	for _, digest := range slices.Sorted(maps.Keys(firings)) {
		if config := a.configs[digest]; config != nil {
			uses = append(uses, a.fired(config, firings[digest])...)
			continue
		}
		uses = append(uses, firedLines(digest, firings[digest])...)
		a.warn("the rules with digest "+digest+" are not at hand, so those that never fired are not listed",
			"name them with --config")
	}
	if c := a.options.Config; c != nil {
		if _, used := firings[c.Digest()]; !used {
			uses = append(uses, a.wouldMatch(c)...)
			if len(a.members) > 0 {
				const cause = "no recorded rank ran with these rules, so they are only matched against the sizes"
				a.result.Warnings = append(a.result.Warnings, diag.Problem{File: c.Path, Cause: cause})
			}
		}
	}
	return uses
}

func matches(rule *rules.Rule, key workload.Key, bytes uint64) bool {
	fits := func(r rules.Range, n int) bool { return n == 0 || r.Contains(uint64(n)) }
	return rule.Collective == key.Collective && rule.Bytes.Contains(bytes) && key.Tunable() &&
		fits(rule.Nodes, key.Nodes) && fits(rule.Ranks, key.Ranks)
}

// mayOffer is true unless NCCL is known to have offered no pair of the rule's.
func mayOffer(g workload.Group, rule *rules.Rule) bool {
	return g.Offered == nil || slices.ContainsFunc(g.Offered, rule.Covers)
}

func listRules(c *rules.Config, status string) []workload.RuleUse {
	uses := make([]workload.RuleUse, len(c.Rules))
	digest := c.Digest()
	for i, rule := range c.Rules {
		uses[i] = workload.RuleUse{Digest: digest, Line: rule.Line, Rule: rule.String(), Status: status}
	}
	return uses
}

func (a *Analysis) fired(c *rules.Config, firings []firing) []workload.RuleUse {
	uses := listRules(c, "never fired")
	for _, f := range firings {
		explains := func(rule rules.Rule) bool {
			return (matches(&rule, f.key, f.bytes) || f.entry.rounded && rule.Collective == f.key.Collective) &&
				rule.Covers(f.applied.Pair) && (f.applied.Channels == 0 || f.applied.Channels == rule.Channels)
		}
		// Comments do not change a digest, but they do move lines.
		i, found := slices.BinarySearchFunc(c.Rules, f.rule, func(rule rules.Rule, line int) int {
			return cmp.Compare(rule.Line, line)
		})
		if !found || !explains(c.Rules[i]) {
			i = slices.IndexFunc(c.Rules, explains)
		}
		if i >= 0 {
			uses[i].Calls += f.scale(asked, f.decision.rows)
			uses[i].Status = "fired"
		}
	}
	for i := range uses {
		if uses[i].Calls == 0 {
			uses[i].Why = whyIdle(&c.Rules[i], a.result.Groups)
		}
	}
	return uses
}

func whyIdle(rule *rules.Rule, groups []workload.Group) string {
	why := "no such collective on that shape"
	for _, g := range groups {
		if !matches(rule, g.Key, rule.Bytes.Min) {
			continue
		}
		within := func(sizes []workload.Size) bool {
			i, _ := slices.BinarySearchFunc(sizes, rule.Bytes.Min, func(s workload.Size, bytes uint64) int {
				return cmp.Compare(s.Bytes, bytes)
			})
			return i < len(sizes) && sizes[i].Bytes <= rule.Bytes.Max
		}
		switch {
		case !within(g.Sizes) && !within(g.Merged):
			why = "no call of those sizes"
		case !mayOffer(g, rule):
			return fmt.Sprintf("NCCL did not offer %s", rule.Pair)
		default:
			return "an earlier rule, or a condition besides the size, passed it over"
		}
	}
	return why
}

func firedLines(digest string, firings []firing) []workload.RuleUse {
	byLine := map[int]workload.RuleUse{}
	for _, f := range firings {
		calls := byLine[f.rule].Calls + f.scale(asked, f.decision.rows)
		applied := fmt.Sprintf("%s: %s", f.key.Collective, f.applied)
		byLine[f.rule] = workload.RuleUse{Digest: digest, Line: f.rule, Rule: applied, Calls: calls, Status: "fired"}
	}
	return slices.SortedFunc(maps.Values(byLine), func(u, v workload.RuleUse) int { return u.Line - v.Line })
}

func (a *Analysis) wouldMatch(c *rules.Config) []workload.RuleUse {
	uses := listRules(c, "would not match")
	for _, g := range a.result.Groups {
		for _, s := range slices.Concat(g.Sizes, g.Merged) {
			for i := range c.Rules {
				if rule := &c.Rules[i]; matches(rule, g.Key, s.Bytes) && mayOffer(g, rule) {
					uses[i].Calls += s.Calls
					uses[i].Status = "would match"
					break
				}
			}
		}
	}
	return uses
}
