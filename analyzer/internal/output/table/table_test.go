package table

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/diag"
)

var sample = New("sample", []Column{{Name: "name"}, {Name: "n"}, {Name: "share", Show: diag.Percent}}, [][]Cell{
	{Text("=1+1"), Int(-3), Float(0.12345)},
	{Text("a,\"b\"\x1b"), Float(math.NaN())},
})

func TestCSVKeepsDigitsAndText(t *testing.T) {
	var b strings.Builder
	require.NoError(t, WriteCSV(&b, sample))
	assert.Equal(t, "name,n,share\n'=1+1,-3,0.12345\n\"a,\"\"b\"\"\x1b\",,\n", b.String())
}

func TestCSVKeepsTheColumnsOfEmptyCells(t *testing.T) {
	var b strings.Builder
	require.NoError(t, WriteCSV(&b, New("", make([]Column, 5), [][]Cell{
		{{}, Int(1), {}, {}, Text("a,b")}, {Int(1), Int(2), {}, Text("")}, {},
	})))
	assert.Equal(t, ",,,,\n,1,,,\"a,b\"\n1,2,,,\n,,,,\n", b.String())
}

func TestTerminalAlignsAndDisarms(t *testing.T) {
	var b strings.Builder
	require.NoError(t, WriteTerminal(&b, sample))
	assert.Equal(t, "name     n  share\n=1+1    -3  12.3%\na,\"b\"\ufffd\n", b.String())
}
