package rules

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/tomlfile"
	"github.com/nccltune/nccltune/internal/nccl"
)

const tomlVersion = 1

type tomlFile struct {
	Version int        `toml:"version"`
	Rule    []tomlRule `toml:"rule"`
}

// A tomlRule leaves out what does not matter to it.
type tomlRule struct {
	Collective word `toml:"collective"`
	MinBytes   word `toml:"min_bytes"`
	MaxBytes   word `toml:"max_bytes"`
	Nodes      word `toml:"nodes"`
	Ranks      word `toml:"ranks"`
	PipeOps    word `toml:"pipe_ops"`
	RegBuff    word `toml:"reg_buff"`
	Algorithm  word `toml:"algorithm"`
	Protocol   word `toml:"protocol"`
	Channels   word `toml:"channels"`
	Evidence
}

// A word is a value that may be written with or without quotes.
type word struct {
	text string
	set  bool
}

func (w *word) UnmarshalText(text []byte) error {
	*w = word{strings.TrimSuffix(strings.TrimSpace(string(text)), ".000000"), true}
	return nil
}

func (w word) isAny() bool { return !w.set || w.text == "-1" || isAny(w.text) }

// readTOML decodes one table at a time, so that a slip costs one rule rather
// than the file, and so that each rule knows its lines.
func (c *Config) readTOML() error {
	c.spelling = tomlSpelling{}
	for _, at := range tomlfile.Tables(c.lines) {
		lines := c.lines[at[0]:at[1]]
		var file tomlFile
		if err := tomlfile.Decode(lines, &file, tomlKeys); err != nil {
			p := diag.At(c.Path, 1, err)
			p.Line += at[0]
			if err := c.add(Rule{Line: p.Line}, span{}, p); err != nil {
				return err
			}
			continue
		}
		if file.Version > tomlVersion {
			return diag.Problem{Cause: fmt.Sprintf("the file is of version %d, and this release reads up to %d", file.Version, tomlVersion), Cure: "upgrade nccltune"}
		}
		for _, t := range file.Rule {
			r, key, err := t.rule()
			if r.Line = at[0] + 1; err != nil {
				r.Line = at[0] + tomlfile.KeyLine(lines, key)
			}
			if err := c.add(r, span{at[0], at[0] + contentLength(lines)}, err); err != nil {
				return err
			}
		}
	}
	return nil
}

const tomlKeys = "a [[rule]] has collective, min_bytes, max_bytes, nodes, ranks, pipe_ops, reg_buff, algorithm, protocol and channels"

// contentLength leaves out the comments at the end, which introduce what follows.
func contentLength(lines []string) int {
	n := len(lines)
	for n > 0 && (strings.TrimSpace(lines[n-1]) == "" || isComment(lines[n-1])) {
		n--
	}
	return n
}

func isComment(line string) bool { return strings.HasPrefix(strings.TrimSpace(line), "#") }

// rule also names the key that is wrong.
func (t tomlRule) rule() (r Rule, key string, err error) {
	r = Rule{Conditions: Conditions{Bytes: All, Nodes: All, Ranks: All, PipeOps: Any, RegBuff: Any}, Setting: nccl.DefaultSetting, Evidence: t.Evidence}
	if r.Collective, err = nccl.ParseCollective(t.Collective.text); err != nil {
		return r, "collective", err
	}
	if !t.Algorithm.set && !t.Protocol.set && !t.Channels.set {
		return r, "", diag.Problem{Cause: "the rule sets nothing", Cure: "give it an algorithm, a protocol or channels"}
	}
	for _, field := range []struct {
		key   string
		value word
		parse func(string) error
	}{
		{"min_bytes", t.MinBytes, into(&r.Bytes.Min, nccl.ParseSize)},
		{"max_bytes", t.MaxBytes, into(&r.Bytes.Max, nccl.ParseSize)},
		{"nodes", t.Nodes, into(&r.Nodes, parseCounts)},
		{"ranks", t.Ranks, into(&r.Ranks, parseCounts)},
		{"pipe_ops", t.PipeOps, into(&r.PipeOps, parseInt)},
		{"reg_buff", t.RegBuff, into(&r.RegBuff, parseFlag)},
		{"algorithm", t.Algorithm, into(&r.Algorithm, nccl.ParseAlgorithm)},
		{"protocol", t.Protocol, into(&r.Protocol, nccl.ParseProtocol)},
		{"channels", t.Channels, into(&r.Channels, parseInt)},
	} {
		if !field.value.isAny() {
			if err := field.parse(field.value.text); err != nil {
				return r, field.key, err
			}
		}
	}
	return r, "", nil
}

func into[T any](target *T, parse func(string) (T, error)) func(string) error {
	return func(s string) (err error) {
		*target, err = parse(s)
		return err
	}
}

func parseInt(s string) (int, error) {
	n, err := strconv.Atoi(s)
	if err != nil {
		return 0, diag.Problem{Cause: diag.Quote(s) + " is not a whole number", Cure: "correct it"}
	}
	return n, nil
}

func parseFlag(s string) (int, error) {
	switch strings.ToLower(s) {
	case "true", "1":
		return 1, nil
	case "false", "0":
		return 0, nil
	}
	return 0, diag.Problem{Cause: diag.Quote(s) + " is neither true nor false", Cure: "correct it"}
}

var countsPattern = regexp.MustCompile(`^(\d{1,10})\s*(?:(-|\+)\s*(\d{1,10})?)?$`)

func parseCounts(s string) (Range, error) {
	m := countsPattern.FindStringSubmatch(s)
	if m == nil || m[2] == "+" && m[3] != "" {
		return Range{}, diag.Problem{Cause: diag.Quote(s) + " is not a count or a range", Cure: `write 8, "2-16" or "4+"`}
	}
	low, lowErr := strconv.ParseUint(m[1], 10, 64)
	high, highErr := strconv.ParseUint(cmp.Or(m[3], m[1]), 10, 64)
	if m[2] != "" && m[3] == "" {
		high = NoLimit
	}
	return Range{low, high}, errors.Join(lowErr, highErr)
}

type tomlSpelling struct{}

func (tomlSpelling) spell(r Rule, withEvidence bool) []string {
	lines := []string{"[[rule]]"}
	add := func(wanted bool, key, value string) {
		if wanted {
			lines = append(lines, key+" = "+value)
		}
	}
	counts := func(r Range) string {
		switch r.Max {
		case r.Min:
			return strconv.FormatUint(r.Min, 10)
		case NoLimit:
			return fmt.Sprintf(`"%d+"`, r.Min)
		}
		return fmt.Sprintf(`"%d-%d"`, r.Min, r.Max)
	}
	add(true, "collective", quote(r.Collective.String()))
	add(r.Bytes.Min != 0, "min_bytes", quote(nccl.ExactSize(r.Bytes.Min)))
	add(r.Bytes.Max != NoLimit, "max_bytes", quote(nccl.ExactSize(r.Bytes.Max)))
	add(r.Nodes != All, "nodes", counts(r.Nodes))
	add(r.Ranks != All, "ranks", counts(r.Ranks))
	add(r.PipeOps != Any, "pipe_ops", strconv.Itoa(r.PipeOps))
	add(r.RegBuff != Any, "reg_buff", strconv.FormatBool(r.RegBuff == 1))
	add(true, "algorithm", quote(r.Algorithm.String()))
	add(true, "protocol", quote(r.Protocol.String()))
	add(r.Channels != 0, "channels", strconv.Itoa(r.Channels))
	if withEvidence {
		lines = append(lines, r.Evidence.keys()...)
	}
	return lines
}

// keys spells what is known, as TOML assignments.
func (e Evidence) keys() (keys []string) {
	if e.Gain != 0 {
		keys = append(keys, fmt.Sprintf("gain = %.3f", e.Gain))
	}
	if e.GainLow != 0 || e.GainHigh != 0 {
		keys = append(keys, fmt.Sprintf("gain_low = %.3f", e.GainLow), fmt.Sprintf("gain_high = %.3f", e.GainHigh))
	}
	if e.Provisional {
		keys = append(keys, "provisional = true")
	}
	if e.Simulated {
		keys = append(keys, "simulated = true")
	}
	if e.Hardware != "" {
		keys = append(keys, "hardware = "+quote(e.Hardware))
	}
	if e.NCCLVersion != "" {
		keys = append(keys, "nccl_version = "+quote(e.NCCLVersion))
	}
	return keys
}

func quote(s string) string {
	text, _ := toml.Marshal(strings.ToValidUTF8(s, "?")) // a valid string always marshals
	return string(text)
}
