package table

import (
	"archive/zip"
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/xuri/excelize/v2"
)

func reopen(t *testing.T, l limits, sheets ...Sheet) (*excelize.File, []string) {
	t.Helper()
	var b bytes.Buffer
	notes, err := writeXLSX(&b, l, sheets)
	require.NoError(t, err)
	f, err := excelize.OpenReader(&b)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, f.Close()) })
	return f, notes
}

func rowsOf(t *testing.T, f *excelize.File, sheet string) [][]string {
	t.Helper()
	rows, err := f.GetRows(sheet)
	require.NoError(t, err)
	return rows
}

func TestXLSXKeepsNumbersAndText(t *testing.T) {
	sizes := New("a/b", []Column{{Name: "us", Decimals: 2}}, [][]Cell{{Float(1234.5678)}, {Text("_x0041_ <b>")}})
	f, notes := reopen(t, excelLimits, Sheet{Table: sample, Keys: 1}, Sheet{Table: sizes}, Sheet{Table: New("A_B", nil, nil)})
	assert.Empty(t, notes)
	assert.Equal(t, []string{"sample", "a_b", "A_B (2)"}, f.GetSheetList())
	assert.Equal(t, [][]string{{"name", "n", "share"}, {"=1+1", "-3", "12.3%"}, {"a,\"b\"\ufffd"}}, rowsOf(t, f, "sample"))
	assert.Equal(t, [][]string{{"us"}, {"1,234.57"}, {"_x0041_ <b>"}}, rowsOf(t, f, "a_b"))

	formula, err := f.GetCellFormula("sample", "A2")
	require.NoError(t, err)
	assert.Empty(t, formula)
	raw, err := f.GetCellValue("a_b", "A2", excelize.Options{RawCellValue: true})
	require.NoError(t, err)
	assert.Equal(t, "1234.5678", raw)
	panes, err := f.GetPanes("sample")
	require.NoError(t, err)
	assert.Equal(t, "B2", panes.TopLeftCell)
	assert.Equal(t, "'sample'!$A$1:$C$3", f.GetDefinedName()[0].RefersTo, "the filter")
}

func TestXLSXSplitsAndSaysSo(t *testing.T) {
	wide := New("t", []Column{{Name: "key"}, {Name: "a"}, {Name: "b"}, {Name: "c"}}, [][]Cell{
		{Int(1), Int(11), Int(12), Int(13)},
		{Int(2), Text("😀😀😀😀"), Text("😀😀😀😀!"), Int(23)},
		{Int(3), Int(31)},
	})
	f, notes := reopen(t, limits{rows: 3, columns: 3, text: 8}, Sheet{Table: wide, Keys: 1})
	assert.Equal(t, [][]string{{"key", "a", "b"}, {"1", "11", "12"}, {"2", "😀😀😀😀", "😀[cut]"}}, rowsOf(t, f, "t"))
	assert.Equal(t, [][]string{{"key", "a", "b"}, {"3", "31"}}, rowsOf(t, f, "t (2)"))
	assert.Equal(t, [][]string{{"key", "c"}, {"1", "13"}, {"2", "23"}}, rowsOf(t, f, "t (3)"))
	assert.Equal(t, [][]string{{"key", "c"}, {"3"}}, rowsOf(t, f, "t (4)"))
	require.Len(t, notes, 2)
	assert.Contains(t, notes[0], `"t (4)"`)
	assert.Contains(t, notes[1], "cells cut: 1")
}

func TestXLSXAtExcelsOwnLimits(t *testing.T) {
	columns, row := make([]Column, 16385), make([]Cell, 16385)
	row[0], row[16384] = Text(strings.Repeat("x", 32768)), Int(7)
	f, notes := reopen(t, excelLimits, Sheet{Table: New("t", columns, [][]Cell{row})})
	assert.Len(t, notes, 2)
	assert.Equal(t, strings.Repeat("x", 32762)+"[cut]", rowsOf(t, f, "t")[1][0])
	assert.Equal(t, []string{"7"}, rowsOf(t, f, "t (2)")[1])
}

func TestXLSXCharts(t *testing.T) {
	var b bytes.Buffer
	_, err := WriteXLSX(&b, Sheet{Table: sample, Charts: []Chart{{X: "name", Y: []string{"n", "share"}}, {X: "n", Y: []string{"share"}}}})
	require.NoError(t, err)
	archive, err := zip.NewReader(bytes.NewReader(b.Bytes()), int64(b.Len()))
	require.NoError(t, err)
	_, err = archive.Open("xl/charts/chart2.xml")
	assert.NoError(t, err)

	_, err = WriteXLSX(&b, Sheet{Table: sample, Charts: []Chart{{X: "name", Y: []string{"absent"}}}})
	assert.ErrorContains(t, err, `no column "absent"`)
}
