package rules

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/csvfile"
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

func (c *Config) readCSV() error {
	t, err := csvfile.NewReader(c.Path, strings.NewReader(strings.Join(c.lines, "\n")), csvLayout)
	if err != nil {
		return err
	}
	c.Rules = make([]Rule, 0, min(len(c.lines), MaxRules)) // the plugin never collects its garbage
	for t.Next() {
		r, err := csvRule(t)
		r.Line = t.Line()
		at := span{r.Line - 1, r.Line}
		if at.from > 0 && strings.HasPrefix(c.lines[at.from-1], evidencePrefix) {
			at.from--
			var comment struct{ Evidence Evidence }
			if _, err := toml.Decode(c.lines[at.from][1:], &comment); err == nil { // a damaged comment is only a comment
				r.Evidence = comment.Evidence
			}
		}
		if err := c.add(r, at, err); err != nil {
			return err
		}
	}
	c.spelling = csvSpelling{t}
	return t.Err()
}

func csvRule(t *csvfile.Reader) (r Rule, err error) {
	if err := t.Fault(); err != nil {
		return r, err
	}
	if !t.HasHeader() && t.Len() < requiredFields {
		return r, diag.Problem{Cause: fmt.Sprintf("the line has %s, and a rule has 8 to 10", diag.Count(t.Len(), "field")), Cure: "write " + csvFields}
	}
	if rest := t.Text(colPipeOps); t.Separator() == ',' && len(rest) == 3 && rest[0] == '0' && strings.Trim(rest, "0123456789") == "" {
		return r, diag.Problem{Cause: "numPipeOps is " + rest + ", as if a number had a comma in it", Cure: "write the number without a thousands separator"}
	}
	keep := func(e error) { err = cmp.Or(err, e) }
	number := func(column int) int {
		if isAny(t.Text(column)) || column >= requiredFields && t.Text(column) == "" {
			return Any
		}
		n, e := t.Int(column)
		keep(e)
		return n
	}
	size := func(column int) uint64 {
		n, e := t.Size(column)
		if e != nil && column == colMaxBytes {
			if signed, _ := t.Int(column); signed == Any || isAny(t.Text(column)) {
				return NoLimit
			}
		}
		keep(e)
		return n
	}
	keep(r.Collective.UnmarshalText([]byte(t.Text(colCollective))))
	r.Bytes = Range{size(colMinBytes), size(colMaxBytes)}
	keep(r.Algorithm.UnmarshalText([]byte(t.Text(colAlgorithm))))
	keep(r.Protocol.UnmarshalText([]byte(t.Text(colProtocol))))
	if r.Channels = number(colChannels); r.Channels == Any {
		r.Channels = 0
	}
	r.Nodes, r.Ranks = Count(number(colNodes)), Count(number(colRanks))
	r.PipeOps, r.RegBuff = number(colPipeOps), number(colRegBuff)
	return r, err
}

func isAny(s string) bool { return strings.EqualFold(s, "any") || strings.EqualFold(s, "default") }

// csvSpelling follows the separator and the column order of the file it read.
type csvSpelling struct{ table *csvfile.Reader }

func (s csvSpelling) spell(r Rule, withEvidence bool) (lines []string) {
	if keys := r.Evidence.keys(); withEvidence && len(keys) > 0 {
		lines = append(lines, evidencePrefix+"{"+strings.Join(keys, ", ")+"}")
	}
	upper := func(r Range) string {
		if r.Max == NoLimit {
			return "-1"
		}
		return strconv.FormatUint(r.Max, 10)
	}
	return append(lines, s.table.FormatRow([]string{
		r.Collective.String(), strconv.FormatUint(r.Bytes.Min, 10), upper(r.Bytes), r.Algorithm.String(), r.Protocol.String(),
		strconv.Itoa(cmp.Or(r.Channels, Any)), upper(r.Nodes), upper(r.Ranks), strconv.Itoa(r.PipeOps), strconv.Itoa(r.RegBuff),
	}))
}

func usesDefault(r Rule) bool {
	return r.Algorithm == nccl.DefaultAlgorithm || r.Protocol == nccl.DefaultProtocol
}
