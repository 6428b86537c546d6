package nccltests

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/internal/lists"
	"github.com/nccltune/nccltune/internal/nccl"
)

// tableReader joins the pieces of rows.
type tableReader struct {
	hasHeader    bool
	hasRoot      bool
	milliseconds bool // the first release
	deviations   bool // the last cell is a largest error, not a count of wrong elements
	perIteration bool // four more cells follow each placement
	inPlaceOnly  bool

	open             bool
	row              Row // its leading cells
	placements       int
	firstRow         int // index of the open row's first placement
	inIterationCells bool
}

func (t *tableReader) header(fields []string) {
	t.hasHeader = true
	t.hasRoot = slices.Contains(fields, "root")
	t.milliseconds = fields[0] == "bytes"
	t.deviations = !slices.Contains(fields, "#wrong")
	t.perIteration = slices.Contains(fields, "i_min")
}

const typeNames = `u?int(?:8|32|64)?|char|half|float|double|bfloat16|f(?:p)?8_?e\dm\d`

const number = `(?:\d+(?:\.\d+)?(?:e[-+]\d+)?|-?nan|inf)`

var (
	leadingCells = regexp.MustCompile(
		`^\s*(\d{1,19})\s+(\d{1,19})\s+(` + typeNames + `)(?:\s+(sum|prod|max|min|avg|mulsum|none))?`)
	typeCell  = regexp.MustCompile(`^(?:` + typeNames + `)$`)
	rootCell  = regexp.MustCompile(`^\s+(-1|\d+)(?:$|[^.\d])`)
	placement = regexp.MustCompile(
		`^\s*(` + number + `)\s+(` + number + `)\s+(` + number + `)\s+(N/A|` + number + `)\*?`)
	settingCells = regexp.MustCompile(`^\s+([A-Za-z_]+)\s+([A-Za-z]\w+)\s+(\d{1,3})\s*$`)
	prefixedRow  = regexp.MustCompile(`^[^#]*\S\s+\d+\s+\d+\s+[a-z]\w*\s.*\d\s+\d+\.\d+\s+\d+\.\d+`)
	rowLike      = regexp.MustCompile(`^\s*\d+\s+\d+\s+[a-z]\w*\s.*\d\s+[\d.]+\s+[\d.]+`)
)

// pieces reads those at the start of text, and reports whether there were any.
func (t *textReader) pieces(text string) (found bool) {
	if first := strings.TrimLeft(text, " \t"); first == "" || first[0] < '0' || first[0] > '9' {
		return false
	}
	table := &t.table
	if m := leadingCells.FindStringSubmatch(text); m != nil {
		t.endRow()
		t.enter(tableLines)
		text = t.startRow(m, text[len(m[0]):])
		found = true
	} else if t.stage == tableLines && rowLike.MatchString(text) {
		t.endRow()
		t.skip(t.line, "skipped a row that could not be read")
	}
	for table.open {
		m := placement.FindStringSubmatch(text)
		if m == nil || !table.inIterationCells && !t.addPlacement(m) {
			break
		}
		text = text[len(m[0]):]
		found = true
		table.inIterationCells = table.perIteration && !table.inIterationCells
	}
	if m := settingCells.FindStringSubmatch(text); m != nil && table.open { // rccl-tests' -M 1
		s := nccl.Setting{Channels: atoi(m[3])}
		if s.Algorithm.UnmarshalText([]byte(m[1])) == nil && s.Protocol.UnmarshalText([]byte(m[2])) == nil {
			for i := table.firstRow; i < len(t.test.Rows); i++ {
				t.test.Rows[i].printedSetting = s
			}
		}
	}
	return found
}

func (t *textReader) startRow(m []string, rest string) string {
	table := &t.table
	table.open = true
	table.placements = 0
	table.inIterationCells = false
	table.firstRow = len(t.test.Rows)
	table.row = Row{
		Line: t.line, Type: keep(m[3]), Reduces: m[4] != "" && m[4] != "none", printedSetting: nccl.DefaultSetting,
	}
	t.test.clues.noteReduction(m[4])
	table.row.Bytes, _ = strconv.ParseUint(m[1], 10, 64)
	table.row.Count, _ = strconv.ParseUint(m[2], 10, 64)
	// With no header, a root shows as one cell more than the placements hold.
	root := rootCell.FindStringSubmatchIndex(rest)
	if root == nil {
		return rest
	}
	negative := rest[root[2]] == '-'
	if table.hasRoot || !table.hasHeader && (negative || len(strings.Fields(rest))%4 != 0) {
		table.row.Rooted = !negative
		return rest[root[3]:]
	}
	return rest
}

func (t *textReader) addPlacement(m []string) bool {
	table := &t.table
	row := table.row
	row.Micros, _ = strconv.ParseFloat(m[1], 64)
	row.AlgBW, _ = strconv.ParseFloat(m[2], 64)
	row.BusBW, _ = strconv.ParseFloat(m[3], 64)
	if table.milliseconds {
		row.Micros *= 1000
	}
	// Four numbers on a later line may be another program's, and then do not
	// agree with the size. Early releases left one share out of the bandwidth.
	implied := float64(row.Bytes) / row.Micros / 1000
	disagrees := row.Bytes > 0 && !t.test.CPUTime && (row.AlgBW > 1.2*implied+0.02 || implied > 2.4*row.AlgBW+0.02)
	if table.placements == 2 || row.Line != t.line && disagrees {
		return false
	}
	row.InPlace = table.placements == 1 || table.inPlaceOnly
	table.placements++
	switch wrong, err := strconv.ParseFloat(m[4], 64); {
	case err != nil:
		row.Wrong = Unchecked
	case strings.HasSuffix(m[0], "*") || math.IsNaN(wrong):
		row.Wrong = 1
	case !table.deviations && (table.hasHeader || !strings.Contains(m[4], "e-")):
		row.Wrong = int(min(math.Ceil(wrong), math.MaxInt32))
	}
	switch {
	case row.Bytes == 0:
	case row.Micros > 0 && !math.IsInf(row.Micros, 0):
		t.test.Rows = lists.Push(t.test.Rows, row)
	default:
		t.skip(row.Line, "skipped a result whose time is "+keep(m[1]))
	}
	return true
}

func (t *textReader) endRow() {
	if t.table.open && t.table.placements == 0 && t.test.Failure == "" {
		t.skip(t.table.row.Line, "skipped a row that ends before its times")
	}
	t.table.open = false
}
