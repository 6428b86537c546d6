package rules

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/csvfile"
	"github.com/nccltune/nccltune/internal/format/tomlfile"
	"github.com/nccltune/nccltune/internal/nccl"
)

const (
	colCollective = iota
	colMinBytes
	colMaxBytes
	colAlgorithm
	colProtocol
	colChannels
	colNodes
	colRanks
	colPipeOps
	colRegBuff

	requiredFields = colPipeOps
	csvFields      = "collective_type,min_bytes,max_bytes,algorithm,protocol,channels,nNodes,nRanks,numPipeOps,regBuff"
	// evidencePrefix starts the comment above a rule, which goes on as a TOML inline table.
	evidencePrefix = "# evidence = "
)

var csvLayout = csvfile.Layout{Positional: true, Columns: []csvfile.Column{
	{Name: "collective_type", Aliases: []string{"collective", "colltype"}, Required: true},
	{Name: "min_bytes", Required: true},
	{Name: "max_bytes", Required: true},
	{Name: "algorithm", Aliases: []string{"algo"}, Required: true},
	{Name: "protocol", Aliases: []string{"proto"}, Required: true},
	{Name: "channels", Aliases: []string{"nChannels"}, Required: true},
	{Name: "nNodes", Aliases: []string{"nodes"}, Required: true},
	{Name: "nRanks", Aliases: []string{"ranks"}, Required: true},
	{Name: "numPipeOps", Aliases: []string{"pipeOps"}, Stem: "pipeop"},
	{Name: "regBuff", Stem: "regbu"},
}}

func (c *Config) readCSV(text string) error {
	t, err := csvfile.NewReader(c.Path, strings.NewReader(text), csvLayout)
	if err != nil {
		return err
	}
	for t.Next() {
		r, err := csvRule(t)
		r.Line = t.Line()
		at := span{r.Line - 1, r.Line}
		if at.from > 0 && strings.HasPrefix(c.lines[at.from-1], evidencePrefix) {
			at.from--
			if !c.skipsEvidence {
				r.Evidence = evidenceIn(c.lines[at.from])
			}
		}
		if err := c.add(r, at, err); err != nil {
			return err
		}
	}
	c.syntax = csvSyntax{t}
	return t.Err()
}

// evidenceIn gives none for a damaged comment, which is only a comment.
func evidenceIn(comment string) Evidence {
	const mostWeight = 1000
	text := strings.TrimPrefix(comment, "#")
	if weight, err := tomlfile.Weigh(text); err != nil || weight > mostWeight {
		return Evidence{}
	}
	var decoded struct{ Evidence Evidence }
	if _, err := toml.Decode(text, &decoded); err != nil {
		return Evidence{}
	}
	return decoded.Evidence
}

func rowFault(t *csvfile.Reader) error {
	if err := t.Fault(); err != nil {
		return err
	}
	if !t.HasHeader() && t.Len() < requiredFields {
		cause := fmt.Sprintf("the line has %s, and a rule has 8 to 10", diag.Count(t.Len(), "field"))
		return diag.Problem{Cause: cause, Cure: "write " + csvFields}
	}
	rest := t.Text(colPipeOps)
	if t.Separator() == ',' && len(rest) == 3 && rest[0] == '0' && strings.Trim(rest, "0123456789") == "" {
		return diag.Problem{
			Cause: "numPipeOps is " + rest + ", as if a number had a comma in it",
			Cure:  "write the number without a thousands separator",
		}
	}
	return nil
}

func csvRule(t *csvfile.Reader) (r Rule, err error) {
	if err := rowFault(t); err != nil {
		return r, err
	}
	if r.Collective, err = nccl.ParseCollective(t.Text(colCollective)); err != nil {
		return r, err
	}
	if r.Bytes, err = csvBytes(t); err != nil {
		return r, err
	}
	if r.Algorithm, err = nccl.ParseAlgorithm(t.Text(colAlgorithm)); err != nil {
		return r, err
	}
	if r.Protocol, err = nccl.ParseProtocol(t.Text(colProtocol)); err != nil {
		return r, err
	}
	var numbers [colRegBuff + 1]int
	for column := colChannels; column <= colRegBuff; column++ {
		if isAny(t.Text(column)) || column >= requiredFields && t.Text(column) == "" {
			numbers[column] = Any
		} else if numbers[column], err = t.Int(column); err != nil {
			return r, err
		}
	}
	if numbers[colChannels] != Any {
		r.Channels = numbers[colChannels]
	}
	r.Nodes = Count(numbers[colNodes])
	r.Ranks = Count(numbers[colRanks])
	r.PipeOps = numbers[colPipeOps]
	r.RegBuff = numbers[colRegBuff]
	return r, nil
}

func csvBytes(t *csvfile.Reader) (Range, error) {
	least, err := t.Size(colMinBytes)
	if err != nil {
		return Range{}, err
	}
	if text := t.Text(colMaxBytes); text == "-1" || isAny(text) {
		return Range{least, NoLimit}, nil
	}
	most, err := t.Size(colMaxBytes)
	if err == nil {
		return Range{least, most}, nil
	}
	if signed, _ := t.Int(colMaxBytes); signed == Any { // as a spreadsheet may spell it
		return Range{least, NoLimit}, nil
	}
	return Range{}, err
}

func isAny(s string) bool { return strings.EqualFold(s, "any") || strings.EqualFold(s, "default") }

// csvSyntax follows the separator and the column order of the file it read.
type csvSyntax struct{ table *csvfile.Reader }

func (s csvSyntax) formatRule(r Rule, withEvidence bool) (lines []string) {
	if withEvidence {
		lines = evidenceComment(append(r.Evidence.keys(), r.Evidence.laterKeys()...))
	}
	upper := func(r Range) string {
		if r.Max == NoLimit {
			return "-1"
		}
		return strconv.FormatUint(r.Max, 10)
	}
	return append(lines, s.table.FormatRow([]string{
		r.Collective.String(), strconv.FormatUint(r.Bytes.Min, 10), upper(r.Bytes),
		r.Algorithm.String(), r.Protocol.String(), strconv.Itoa(cmp.Or(r.Channels, Any)),
		upper(r.Nodes), upper(r.Ranks), strconv.Itoa(r.PipeOps), strconv.Itoa(r.RegBuff),
	}))
}

func usesDefault(r Rule) bool {
	return r.Algorithm == nccl.DefaultAlgorithm || r.Protocol == nccl.DefaultProtocol
}
