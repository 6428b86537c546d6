package csvfile

import (
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/textfile"
	"github.com/nccltune/nccltune/internal/nccl"
)

// decimalMarks is which of the two conventions a number, or a file, fits.
type decimalMarks struct{ point, comma bool }

var (
	withPoint = regexp.MustCompile(
		`^[-+]?(?:(?:\d+|[1-9]\d{0,2}(?:,\d{3})+|\d{1,3}(?: \d{3})+)(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d{1,3})?$`)
	withComma = regexp.MustCompile(
		`^[-+]?(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+|\d{1,3}(?: \d{3})+)(?:,\d+)?(?:[eE][-+]?\d{1,3})?$`)

	fromPoint = strings.NewReplacer(",", "", " ", "")
	fromComma = strings.NewReplacer(".", "", " ", "", ",", ".")

	// Excel's plain CSV has the one byte A0 for a no-break space.
	typography = strings.NewReplacer("\u2212", "-", "\u2013", "-",
		"\u00a0", " ", "\xa0", " ", "\u202f", " ", "\u2009", " ", "'", " ", "\u2019", " ", "_", " ")
)

const maxNumberLength = 100

// plain undoes typography: wide digits, group spaces and apostrophes, and the
// accountant's ways to write a minus.
func plain(cell string) string {
	s := strings.TrimSpace(strings.Map(textfile.Narrow, typography.Replace(cell)))
	if len(s) > 2 && s[0] == '(' && s[len(s)-1] == ')' {
		return "-" + s[1:len(s)-1]
	}
	if len(s) > 1 && s[len(s)-1] == '-' {
		return "-" + s[:len(s)-1]
	}
	return s
}

func fits(s string) decimalMarks {
	if s == "" || len(s) > maxNumberLength || s[0] > '9' {
		return decimalMarks{}
	}
	m := decimalMarks{withPoint.MatchString(s), withComma.MatchString(s)}
	if m.point && m.comma && strings.ContainsAny(s, "eE") { // a mantissa has no thousands
		m = decimalMarks{!strings.Contains(s, ","), !strings.Contains(s, ".")}
	}
	return m
}

func looksNumeric(cell string) bool { return fits(plain(cell)) != decimalMarks{} }

// sniffDecimalMarks collects the evidence of the numbers that fit only one convention.
func sniffDecimalMarks(r *records) (file decimalMarks) {
	var cells []string
	for _, line := range r.ahead {
		cells, _ = split(cells[:0], line, r.separator, r.oneLine)
		if isComment(cells) {
			continue
		}
		for _, cell := range cells {
			if !strings.ContainsAny(cell, ".,") {
				continue
			}
			if m := fits(plain(cell)); m.point != m.comma {
				file.point = file.point || m.point
				file.comma = file.comma || m.comma
			}
		}
	}
	return file
}

// number rewrites a cell as strconv would read it.
func (t *Reader) number(column int, whole bool) (string, error) {
	s := plain(t.cell(column))
	m := fits(s)
	if m.point && m.comma && strings.ContainsAny(s, ".,") { // 1.234 or 1,234
		point := strings.Contains(s, ".")
		switch {
		case whole && !strings.HasSuffix(s, "000"):
			m.point = !point
		case t.marks.point != t.marks.comma:
			m = t.marks
		case !t.marks.comma && t.Separator() == ',' && point && !whole:
		case !t.marks.comma && t.Separator() == ',' && !point && whole:
		default:
			return "", t.badCell(column, "can be read with a decimal mark or with a thousands separator",
				"save the numbers without thousands separators and with a decimal point")
		}
	}
	switch {
	case m.point:
		return fromPoint.Replace(s), nil
	case m.comma:
		return fromComma.Replace(s), nil
	}
	return "", t.badCell(column, "is not a number", "write the number alone")
}

func (t *Reader) badCell(column int, why, cure string) error {
	name := fmt.Sprintf("cell %d", column+1)
	if column < len(t.layout.Columns) {
		name = t.layout.Columns[column].Name
	}
	if t.Text(column) == "" {
		return t.Problem(diag.Problem{Cause: name + " is empty", Cure: "fill it in"})
	}
	return t.Problem(diag.Problem{Cause: fmt.Sprintf("%s %s %s", name, diag.Quote(t.Text(column)), why), Cure: cure})
}

// Float reads a finite number.
func (t *Reader) Float(column int) (float64, error) {
	s := t.Text(column)
	// Most numbers are digits with a point that no thousands separator could be.
	if point := strings.IndexByte(s, '.'); strings.Trim(s, "0123456789.") == "" && (point < 0 || len(s)-point != 4) {
		if f, err := strconv.ParseFloat(s, 64); err == nil && !strings.ContainsAny(s, "xX_") {
			return f, nil
		}
	}
	s, err := t.number(column, false)
	if err != nil {
		return 0, err
	}
	f, err := strconv.ParseFloat(s, 64)
	if err != nil {
		return 0, t.badCell(column, "is out of range", "correct it")
	}
	return f, nil
}

// Rounding is an error for a number such as 1.05E+06, whose last whole digits are lost.
func (t *Reader) Rounding(column int) error {
	cell := t.cell(column)
	if !strings.ContainsAny(cell, "eE") || !looksNumeric(cell) {
		return nil
	}
	mantissa, exponent, _ := strings.Cut(strings.ToLower(plain(cell)), "e")
	_, decimals, _ := strings.Cut(strings.ReplaceAll(mantissa, ",", "."), ".")
	if e, _ := strconv.Atoi(exponent); decimals == "" || len(decimals) >= e {
		return nil
	}
	return t.badCell(column, "has lost its last digits, as when a spreadsheet shortens a long number",
		"format the column as whole numbers and save it again from the original")
}

func (t *Reader) whole(column int) (*big.Int, error) {
	if err := t.Rounding(column); err != nil {
		return nil, err
	}
	s, err := t.number(column, true)
	if err != nil {
		return nil, err
	}
	n, ok := new(big.Rat).SetString(s)
	if !ok || !n.IsInt() {
		return nil, t.badCell(column, "is not a whole number", "correct it")
	}
	return n.Num(), nil
}

// Int reads a whole number.
func (t *Reader) Int(column int) (int, error) {
	if n, err := strconv.Atoi(t.Text(column)); err == nil {
		return n, nil
	}
	n, err := t.whole(column)
	if err != nil {
		return 0, err
	}
	if !n.IsInt64() || n.Int64() > math.MaxInt || n.Int64() < math.MinInt {
		return 0, t.badCell(column, "is out of range", "correct it")
	}
	return int(n.Int64()), nil
}

// Size reads a byte count: a whole number, or one with a unit such as 4MiB.
func (t *Reader) Size(column int) (uint64, error) {
	s := t.cell(column)
	if n, err := strconv.ParseUint(s, 10, 64); err == nil {
		return n, nil
	}
	if s != "" && !looksNumeric(s) {
		n, err := nccl.ParseSize(s)
		if err != nil {
			return 0, t.badCell(column, "is not a size", "write a number of bytes, or a size such as 64KiB or 4M")
		}
		return n, nil
	}
	n, err := t.whole(column)
	if err != nil {
		return 0, err
	}
	if !n.IsUint64() {
		return 0, t.badCell(column, "is out of range", "write a number of bytes from 0")
	}
	return n.Uint64(), nil
}
