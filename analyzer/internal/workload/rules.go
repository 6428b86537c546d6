package workload

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/rules"
)

// A RuleUse is what became of one rule.
type RuleUse struct {
	Digest string `json:"digest"`
	Line   int    `json:"line"`
	// Rule describes it; or, where its file is not at hand, what it applied.
	Rule  string `json:"rule"`
	Calls uint64 `json:"calls"`
	// Status is "fired" or "never fired"; or, for rules that the job did not run
	// with, "would match" or "would not match".
	Status string `json:"status"`
	// Why is set for a rule that never fired.
	Why string `json:"why,omitempty"`
}

// Idle reports whether the rule decides no call.
func (u RuleUse) Idle() bool { return u.Calls == 0 }

// A firing is the calls of one size that one rule decided.
type firing struct {
	*account
	*entry
	*decision
}

func (r *reading) ruleUses() []RuleUse {
	firings := map[string][]firing{}
	for _, m := range r.members {
		firings[m.Digest] = nil
	}
	for _, a := range r.accounts() {
		for _, e := range a.sorted() {
			for i := range e.decisions {
				if d := &e.decisions[i]; d.rule > 0 {
					firings[d.digest] = append(firings[d.digest], firing{a, e, d})
				}
			}
		}
	}
	delete(firings, rules.Digest(nil))

	uses := []RuleUse{}
	for _, digest := range slices.Sorted(maps.Keys(firings)) {
		if config := r.configs[digest]; config != nil {
			uses = append(uses, r.fired(config, firings[digest])...)
			continue
		}
		uses = append(uses, firedLines(digest, firings[digest])...)
		r.warn(diag.Problem{Cause: "the rules with digest " + digest + " are not at hand, so those that never fired are not listed", Cure: "name them with --config"})
	}
	if c := r.options.Config; c != nil {
		if _, used := firings[c.Digest()]; !used {
			uses = append(uses, r.wouldMatch(c)...)
			if len(r.members) > 0 {
				r.warn(diag.Problem{File: c.Path, Cause: "no recorded rank ran with these rules, so they are only matched against the sizes"})
			}
		}
	}
	return uses
}

func matches(rule *rules.Rule, key Key, bytes uint64) bool {
	fits := func(r rules.Range, n int) bool { return n == 0 || r.Contains(uint64(n)) }
	return rule.Collective == key.Collective && rule.Bytes.Contains(bytes) && key.Tunable() && fits(rule.Nodes, key.Nodes) && fits(rule.Ranks, key.Ranks)
}

func listRules(c *rules.Config, status string) []RuleUse {
	uses, digest := make([]RuleUse, len(c.Rules)), c.Digest()
	for i, rule := range c.Rules {
		uses[i] = RuleUse{Digest: digest, Line: rule.Line, Rule: rule.String(), Status: status}
	}
	return uses
}

func (r *reading) fired(c *rules.Config, firings []firing) []RuleUse {
	uses := listRules(c, "never fired")
	for _, f := range firings {
		explains := func(rule rules.Rule) bool {
			return (matches(&rule, f.key, f.bytes) || f.entry.rounded && rule.Collective == f.key.Collective) &&
				rule.Covers(f.applied.Pair) && (f.applied.Channels == 0 || f.applied.Channels == rule.Channels)
		}
		// Comments do not change a digest, but they do move lines.
		i, found := slices.BinarySearchFunc(c.Rules, f.rule, func(rule rules.Rule, line int) int { return cmp.Compare(rule.Line, line) })
		if !found || !explains(c.Rules[i]) {
			i = slices.IndexFunc(c.Rules, explains)
		}
		if i >= 0 {
			uses[i].Calls += f.scale(asked, f.decision.rows)
			uses[i].Status = "fired"
		}
	}
	for i := range uses {
		if uses[i].Idle() {
			uses[i].Why = whyIdle(&c.Rules[i], r.result.Groups)
		}
	}
	return uses
}

func whyIdle(rule *rules.Rule, groups []Group) string {
	why := "no such collective on that shape"
	for _, g := range groups {
		if !matches(rule, g.Key, rule.Bytes.Min) {
			continue
		}
		within := func(sizes []Size) bool {
			i, _ := slices.BinarySearchFunc(sizes, rule.Bytes.Min, func(s Size, bytes uint64) int { return cmp.Compare(s.Bytes, bytes) })
			return i < len(sizes) && sizes[i].Bytes <= rule.Bytes.Max
		}
		switch {
		case !within(g.Sizes) && !within(g.Merged):
			why = "no call of those sizes"
		case g.Offered != nil && !slices.ContainsFunc(g.Offered, rule.Covers):
			return fmt.Sprintf("NCCL did not offer %s", rule.Pair)
		default:
			return "an earlier rule, or a condition besides the size, passed it over"
		}
	}
	return why
}

func firedLines(digest string, firings []firing) []RuleUse {
	byLine := map[int]RuleUse{}
	for _, f := range firings {
		calls := byLine[f.rule].Calls + f.scale(asked, f.decision.rows)
		byLine[f.rule] = RuleUse{Digest: digest, Line: f.rule, Rule: fmt.Sprintf("%s: %s", f.key.Collective, f.applied), Calls: calls, Status: "fired"}
	}
	return slices.SortedFunc(maps.Values(byLine), func(a, b RuleUse) int { return cmp.Compare(a.Line, b.Line) })
}

func (r *reading) wouldMatch(c *rules.Config) []RuleUse {
	uses := listRules(c, "would not match")
	for _, g := range r.result.Groups {
		for _, s := range slices.Concat(g.Sizes, g.Merged) {
			for i := range c.Rules {
				if rule := &c.Rules[i]; matches(rule, g.Key, s.Bytes) && (g.Offered == nil || slices.ContainsFunc(g.Offered, rule.Covers)) {
					uses[i].Calls += s.Calls
					uses[i].Status = "would match"
					break
				}
			}
		}
	}
	return uses
}
