package measure

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/csvfile"
	"github.com/nccltune/nccltune/internal/format/textfile"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// cells reads the typed cells of a row, and keeps the first fault.
type cells struct {
	*csvfile.Reader
	err error
}

func (c *cells) keep(err error) { c.err = cmp.Or(c.err, err) }

// count reads a number from least to most, or rules.Any.
func (c *cells) count(column int, name string, least, most int) int {
	switch textfile.Fold(c.Text(column)) {
	case "default", "any", "auto":
		return rules.Any
	}
	n, err := c.Int(column)
	if err == nil && n != rules.Any && (n < least || n > most) {
		err = diag.Problem{
			Cause: fmt.Sprintf("%s %d is out of range", name, n), Cure: fmt.Sprintf("use %d to %d, or -1", least, most),
		}
	}
	c.keep(err)
	return n
}

func (c *cells) optionalCount(column int, name string, least, most int) int {
	if c.Text(column) == "" {
		return rules.Any
	}
	return c.count(column, name, least, most)
}

func isBlank(cell string) bool {
	folded := textfile.Fold(cell)
	return folded == "" || folded == "na" || folded == "nan" || folded == "null"
}

func csvSample(t *csvfile.Reader, known *texts) (s Sample, err error) {
	c := cells{t, t.Fault()}
	c.keep(s.Collective.UnmarshalText([]byte(t.Text(colCollective))))
	s.Bytes, err = t.Size(colSize)
	c.keep(err)
	c.keep(s.Setting.Algorithm.UnmarshalText([]byte(t.Text(colAlgorithm))))
	c.keep(s.Setting.Protocol.UnmarshalText([]byte(t.Text(colProtocol))))
	s.Setting.Channels = max(c.count(colChannels, "channels", 0, math.MaxInt16), 0)
	s.Nodes = c.count(colNodes, "nodes", 1, math.MaxInt32)
	s.Ranks = c.count(colRanks, "ranks", 1, math.MaxInt32)
	s.PipeOps = c.optionalCount(colPipeOps, "pipeOps", 0, math.MaxInt32)
	s.RegBuff = c.optionalCount(colRegBuff, "regBuff", 0, 1)
	for m, column := range metricColumns {
		if isBlank(t.Text(column)) {
			continue
		}
		if s.Values[m], err = t.Float(column); err == nil && s.Values[m] < 0 {
			err = diag.Problem{
				Cause: fmt.Sprintf("%s %s is negative", Metric(m), t.Text(column)),
				Cure:  "leave the cell empty if nothing was measured",
			}
		}
		c.keep(err)
	}
	s.Run = t.Text(colRun)
	s.Placement = strings.ToLower(t.Text(colPlacement))
	s.Datatype = strings.ToLower(t.Text(colDatatype))
	s.Origin = Origin{t.Text(colHardware), t.Text(colVersion), isYes(t.Text(colSimulated))}
	s.Options, err = known.canonical(t.Text(colOptions))
	c.keep(err)
	s.Wrong = c.wrong()
	s.Ran = c.ran()
	return s, c.err
}

func isYes(cell string) bool {
	folded := textfile.Fold(cell)
	return folded != "" && folded != "0" && folded != "no" && folded != "false"
}

func (c *cells) wrong() int {
	switch folded := textfile.Fold(c.Text(colWrong)); {
	case isBlank(folded):
		return Unchecked
	case folded == "false" || folded == "no":
		return 0
	case folded == "true" || folded == "yes":
		return 1
	}
	n, err := c.Float(colWrong)
	c.keep(err)
	return int(max(Unchecked, min(math.Ceil(n), math.MaxInt32)))
}

func (c *cells) ran() (s nccl.Setting) {
	if c.Text(colRan) == "" {
		return nccl.DefaultSetting
	}
	parts := append(strings.Split(c.Text(colRan), "/"), "0", "0")
	channels, err := strconv.ParseUint(parts[2], 10, 8)
	s.Channels = int(channels)
	if errors.Join(err, s.Algorithm.UnmarshalText([]byte(parts[0])),
		s.Protocol.UnmarshalText([]byte(parts[1]))) != nil {
		c.keep(diag.Problem{
			Cause: "ran " + diag.Quote(c.Text(colRan)) + " is not a setting",
			Cure:  "write algorithm/protocol/channels, or leave it empty",
		})
	}
	return s
}
