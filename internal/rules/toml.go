package rules

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/tomlfile"
	"github.com/nccltune/nccltune/internal/nccl"
)

// A file has the lowest version that can say what it holds, so that older releases read all that they can obey.
const (
	rulesVersion     = 1
	variablesVersion = 2
)

type tomlFile struct {
	Version  int            `toml:"version"`
	Rule     []tomlRule     `toml:"rule"`
	Variable []tomlVariable `toml:"variable"`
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

func newWord(text string) word {
	return word{strings.TrimSuffix(strings.TrimSpace(text), ".000000"), true}
}

func (w *word) UnmarshalText(text []byte) error {
	*w = newWord(string(text))
	return nil
}

func (w word) isAny() bool { return !w.set || w.text == "-1" || isAny(w.text) }

// readTOML decodes one table at a time, so that a slip costs one rule rather
// than the file, and so that each rule knows its lines.
func (c *Config) readTOML() error {
	c.syntax = tomlSyntax{}
	weight := 0
	for from, lines := range tomlfile.Tables(c.lines) {
		var plain tomlRule
		if plain.readPlain(lines) {
			if err := c.addTOML([]tomlRule{plain}, from, lines); err != nil {
				return err
			}
			continue
		}
		own, _ := tomlfile.Weigh(strings.Join(lines, "\n")) // a table that is too heavy is not decoded
		weight += own + weightOfTable
		if weight > tomlfile.MaxWeight {
			return diag.Problem{
				Line:  from + 1,
				Cause: "the file is past the limit of TOML that is faulty, or is not one plain value to a line",
				Cure:  `write each rule as [[rule]] and lines of key = "value", or write CSV`,
			}
		}
		if err := c.decodeTable(from, lines); err != nil {
			return err
		}
	}
	return nil
}

// weightOfTable is what it costs to start the decoder.
const weightOfTable = 8

func (c *Config) decodeTable(from int, lines []string) error {
	var file tomlFile
	keys := tomlKeys
	isVariable := strings.Contains(lines[0], "variable")
	if isVariable {
		keys = tomlVariableKeys
	}
	if err := tomlfile.Decode(lines, &file, keys); err != nil {
		fault := diag.At(c.Path, 1, err)
		fault.Line += from
		if isVariable {
			c.badVariables = append(c.badVariables, fault.Line)
		}
		return c.add(Rule{Line: fault.Line}, span{}, fault)
	}
	if file.Version > variablesVersion {
		return diag.Problem{
			Cause: fmt.Sprintf("the file is of version %d, and this release reads up to %d",
				file.Version, variablesVersion),
			Cure: "upgrade nccltune",
		}
	}
	if err := c.addVariables(file.Variable, from, lines); err != nil {
		return err
	}
	return c.addTOML(file.Rule, from, lines)
}

// addTOML adds the rules of one table, which are thousands if they are inline.
func (c *Config) addTOML(table []tomlRule, from int, lines []string) error {
	at := span{from, from + contentLength(lines)}
	keyLines := map[string]int{}
	for _, t := range table {
		r, wrongKey, err := t.rule()
		r.Line = from + 1
		if len(table) == 1 && !c.skipsEvidence {
			r.Evidence.addComment(lines[:at.to-from])
		}
		if err != nil {
			if keyLines[wrongKey] == 0 {
				keyLines[wrongKey] = tomlfile.KeyLine(lines, wrongKey)
			}
			r.Line = from + keyLines[wrongKey]
		}
		if err := c.add(r, at, err); err != nil {
			return err
		}
	}
	return nil
}

const tomlKeys = "a [[rule]] has collective, min_bytes, max_bytes, nodes, ranks, pipe_ops, reg_buff, " +
	"algorithm, protocol and channels"

// contentLength leaves out the comments at the end, which introduce what follows.
func contentLength(lines []string) int {
	n := len(lines)
	for n > 0 && isBlankOrComment(lines[n-1]) {
		n--
	}
	return n
}

func isComment(line string) bool { return strings.HasPrefix(strings.TrimSpace(line), "#") }

func isBlankOrComment(line string) bool { return strings.TrimSpace(line) == "" || isComment(line) }

func (t tomlRule) rule() (r Rule, wrongKey string, err error) {
	r.Evidence = t.Evidence
	if r.Collective, err = nccl.ParseCollective(t.Collective.text); err != nil {
		return r, "collective", err
	}
	if !t.Algorithm.set && !t.Protocol.set && !t.Channels.set {
		return r, "", diag.Problem{Cause: "the rule sets nothing", Cure: "give it an algorithm, a protocol or channels"}
	}
	var first keyFault
	r.Bytes.Min = parseKey(&first, "min_bytes", t.MinBytes, nccl.ParseSize, 0)
	r.Bytes.Max = parseKey(&first, "max_bytes", t.MaxBytes, nccl.ParseSize, NoLimit)
	r.Nodes = parseKey(&first, "nodes", t.Nodes, parseCounts, All)
	r.Ranks = parseKey(&first, "ranks", t.Ranks, parseCounts, All)
	r.PipeOps = parseKey(&first, "pipe_ops", t.PipeOps, parseInt, Any)
	r.RegBuff = parseKey(&first, "reg_buff", t.RegBuff, parseFlag, Any)
	r.Algorithm = parseKey(&first, "algorithm", t.Algorithm, nccl.ParseAlgorithm, nccl.DefaultAlgorithm)
	r.Protocol = parseKey(&first, "protocol", t.Protocol, nccl.ParseProtocol, nccl.DefaultProtocol)
	r.Channels = parseKey(&first, "channels", t.Channels, parseInt, 0)
	return r, first.key, first.err
}

type keyFault struct {
	key string
	err error
}

// parseKey keeps its error in first, and does nothing once one is there.
func parseKey[T any](first *keyFault, key string, value word, parse func(string) (T, error), ifAny T) T {
	if value.isAny() || first.err != nil {
		return ifAny
	}
	parsed, err := parse(value.text)
	if err != nil {
		*first = keyFault{key, err}
	}
	return parsed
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
	if n, err := strconv.ParseUint(s, 10, 31); err == nil {
		return Range{n, n}, nil
	}
	m := countsPattern.FindStringSubmatch(s)
	if m == nil || m[2] == "+" && m[3] != "" {
		cause := diag.Quote(s) + " is not a count or a range"
		return Range{}, diag.Problem{Cause: cause, Cure: `write 8, "2-16" or "4+"`}
	}
	low, lowErr := strconv.ParseUint(m[1], 10, 64)
	high, highErr := strconv.ParseUint(cmp.Or(m[3], m[1]), 10, 64)
	if m[2] != "" && m[3] == "" {
		high = NoLimit
	}
	return Range{low, high}, errors.Join(lowErr, highErr)
}

type tomlSyntax struct{}

func (tomlSyntax) formatRule(r Rule, withEvidence bool) []string {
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
	if !withEvidence {
		return lines
	}
	commentAt := len(lines)
	lines = append(lines, r.Evidence.keys()...)
	commentAt = min(commentAt, len(lines)-1) // at the end of a table, it would belong to the next
	return slices.Insert(lines, commentAt, evidenceComment(r.Evidence.laterKeys())...)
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
	if e.Hosts != 0 {
		keys = append(keys, "hosts = "+strconv.Itoa(e.Hosts))
	}
	return keys
}

func quote(s string) string {
	text, _ := toml.Marshal(strings.ToValidUTF8(s, "?")) // a valid string always marshals
	return string(text)
}
