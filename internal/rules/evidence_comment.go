package rules

import (
	"cmp"
	"slices"
	"strings"
)

// laterKeys spells the evidence that older libraries do not know. They would refuse a
// rule with a new key, so these stand in a comment in TOML too.
func (e Evidence) laterKeys() []string {
	keys := e.BaselineTime.keys()
	if e.MeasuredUnder != "" {
		keys = append(keys, "measured_under = "+quote(e.MeasuredUnder))
	}
	return keys
}

// evidenceComment is empty for no keys.
func evidenceComment(keys []string) []string {
	if len(keys) == 0 {
		return nil
	}
	return []string{evidencePrefix + "{" + strings.Join(keys, ", ") + "}"}
}

// addComment takes the later keys from the comment among the lines of a TOML rule.
func (e *Evidence) addComment(lines []string) {
	i := slices.IndexFunc(lines, func(line string) bool { return strings.HasPrefix(line, evidencePrefix) })
	if i < 0 {
		return
	}
	inComment := evidenceIn(lines[i])
	e.BaselineTime = cmp.Or(e.BaselineTime, inComment.BaselineTime)
	e.MeasuredUnder = cmp.Or(e.MeasuredUnder, inComment.MeasuredUnder)
}
