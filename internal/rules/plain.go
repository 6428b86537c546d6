package rules

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// The plugin never collects its garbage, and the TOML decoder leaves 12 KiB of
// it for a rule. So a table as `tune` and most people write it, one plain value
// to a line, is read here without allocating. Anything else is left to the
// decoder, and a property test holds the two equal.
const (
	plainString  = `"[^"\\\x00-\x1f\x7f]*"|'[^'\x00-\x1f\x7f]*'`
	plainNumber  = `0|-?[1-9](_?\d){0,14}|-?(0|[1-9]\d{0,14})\.\d{1,20}`
	plainComment = `[ \t]*(#[^\x00-\x08\x0a-\x1f\x7f]*)?$`
	plainValue   = `(` + plainString + `|` + plainNumber + `|true|false)`
)

var (
	plainHeader = regexp.MustCompile(`^[ \t]*\[\[[ \t]*rule[ \t]*\]\]` + plainComment)
	plainLine   = regexp.MustCompile(`^[ \t]*([a-z_]+[ \t]*=[ \t]*` + plainValue + `)?` + plainComment)
)

// readPlain reports whether the lines are one plain [[rule]], which is then in t.
func (t *tomlRule) readPlain(lines []string) bool {
	if !plainHeader.MatchString(lines[0]) || !utf8.ValidString(lines[0]) {
		return false
	}
	seen := make([]string, 0, 32)
	for _, line := range lines[1:] {
		if !plainLine.MatchString(line) || !utf8.ValidString(line) {
			return false
		}
		if isBlankOrComment(line) {
			continue
		}
		key, value, _ := strings.Cut(line, "=")
		key = strings.TrimSpace(key)
		if slices.Contains(seen, key) || !t.setPlain(key, cutPlainValue(strings.TrimSpace(value))) {
			return false
		}
		seen = append(seen, key)
	}
	return true
}

// A plain value's text has no quotes or underscores.
type plain struct {
	text   string
	quoted bool
}

func cutPlainValue(text string) plain {
	if text[0] == '"' || text[0] == '\'' {
		inner, _, _ := strings.Cut(text[1:], text[:1])
		return plain{inner, true}
	}
	text, _, _ = strings.Cut(text, "#")
	return plain{strings.ReplaceAll(strings.TrimSpace(text), "_", ""), false}
}

// setPlain reports whether the key is known, and the value is of its type.
func (t *tomlRule) setPlain(key string, value plain) bool {
	switch key {
	case "collective":
		return value.intoWord(&t.Collective)
	case "min_bytes":
		return value.intoWord(&t.MinBytes)
	case "max_bytes":
		return value.intoWord(&t.MaxBytes)
	case "nodes":
		return value.intoWord(&t.Nodes)
	case "ranks":
		return value.intoWord(&t.Ranks)
	case "pipe_ops":
		return value.intoWord(&t.PipeOps)
	case "reg_buff":
		return value.intoWord(&t.RegBuff)
	case "algorithm":
		return value.intoWord(&t.Algorithm)
	case "protocol":
		return value.intoWord(&t.Protocol)
	case "channels":
		return value.intoWord(&t.Channels)
	case "gain":
		return value.intoFloat(&t.Gain)
	case "gain_low":
		return value.intoFloat(&t.GainLow)
	case "gain_high":
		return value.intoFloat(&t.GainHigh)
	case "provisional":
		return value.intoBool(&t.Provisional)
	case "simulated":
		return value.intoBool(&t.Simulated)
	case "hardware":
		t.Hardware = value.text
		return value.quoted
	case "nccl_version":
		t.NCCLVersion = value.text
		return value.quoted
	case "hosts":
		var err error
		t.Hosts, err = strconv.Atoi(value.text)
		return !value.quoted && err == nil
	}
	return false
}

func (p plain) intoWord(target *word) bool {
	*target = newWord(p.text)
	return p.quoted || !strings.Contains(p.text, ".") // the decoder rounds a float
}

func (p plain) intoFloat(target *float64) bool {
	var err error
	*target, err = strconv.ParseFloat(p.text, 64)
	return !p.quoted && err == nil
}

func (p plain) intoBool(target *bool) bool {
	*target = p.text == "true"
	return !p.quoted && (*target || p.text == "false")
}
