package matrix

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var saved = map[string]struct {
	text    string
	skipped int
}{
	"bare":             {"0,1200,3\n4,0,6\n7,8,0\n", 0},
	"European":         {"\ufeff0;1.200;3,0\r\n4;0;6\r\n\r\n7;8;0\r\n;;\r\n", 0},
	"tabs":             {"0\t1,200\t3\n4\t0\t6\n7\t8\t0", 0},
	"numpy":            {"# counts\n0.000000000000000000e+00,1.200000000000000000e+03,3.000000000000000000e+00\n4,0,6\n7,8,0\n", 0},
	"pandas":           {",0,1,2\n0,0,1200,3\n1,4,0,6\n2,7,8,0\n", 0},
	"pandas, no index": {"0,1,2\n0,1200,3\n4,0,6\n7,8,0\n", 0},
	"index only":       {"0,0,1200,3\n1,4,0,6\n2,7,8,0\n", 0},
	"from one":         {"src\\dst,1,2,3\n1,0,1200,3\n2,4,0,6\n3,7,8,0\n", 0},
	"header":           {"to0,to1,to2\n0,1200,3\n4,0,6\n7,8,0\n", 0},
	"R":                {"V1,V3,V2\nr1,0,3,1200\nr2,4,6,0\nr3,7,0,8\n", 0},
	"sorted":           {"from,GPU 2,GPU 0,GPU 1\nGPU 1,6,4,0\nGPU 2,0,7,8\nGPU 0,3,0,1200\n", 0},
	"sorted numbers":   {",2,0,1\n1,6,4,0\n2,0,7,8\n0,3,0,1200\n", 0},
	"names":            {",c,a,b\na,3,0,1200\nb,6,4,0\nc,0,7,8\n", 0},
	"blank diagonal":   {",1200,3\n4,-,6\n7,8,\n", 1},
	"report":           {"Tokens per expert,,\nExported,2026\n\n,gpu0,gpu1,gpu2,Total,Note\ngpu0,0,1200,3,1203,hot\ngpu1,4,0,6,10\ngpu2,7,8,0,15\nTotal,11,1208,9,1228\nSource: job 7\n", 6},
	"odd names":        {"from,a,b,c\n1st,0,1200,3\nb,4,0,6\nc,7,8,0\n", 0},
	"indented":         {",,0,1200,3\n,,4,0,6\n,,7,8,0\n", 0},
}

func TestMatricesAsPeopleSaveThem(t *testing.T) {
	for name, c := range saved {
		counts, skipped, err := Read("m.csv", strings.NewReader(c.text))
		require.NoError(t, err, name)
		assert.Equal(t, [][]int{{0, 1200, 3}, {4, 0, 6}, {7, 8, 0}}, counts, name)
		assert.Len(t, skipped, c.skipped, name)
	}
}

func TestCountsThatLookLikeLabelsStayCounts(t *testing.T) {
	counts, _, err := Read("m.csv", strings.NewReader("0,1,2\n1,0,1\n2,1,0\n"))
	require.NoError(t, err)
	assert.Equal(t, [][]int{{0, 1, 2}, {1, 0, 1}, {2, 1, 0}}, counts)
}

func TestWhatCannotBeReadIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		"":                                "m.csv: the file has no rows of counts",
		"5,5,5\n5,5,5\n":                  "m.csv: the matrix has 2 rows and 3 columns",
		"5,5,5\n5,5,5\n5,5,5,5\n":         "m.csv:3: the matrix has 3 rows and 4 columns",
		"5,5,5\n5,5\n5,5,5\n":             "m.csv:2: cell 3, the count from rank 1 to rank 2, is empty",
		"5,5\n5,-5\n":                     "m.csv:2: cell 2 is -5",
		"5,5\n5,2.5\n":                    `m.csv:2: cell 2 "2.5" is not a whole number`,
		"5,5\n5,n/a\n":                    `m.csv:2: cell 2 "n/a" is not a number`,
		"5,5\n5,1.05E+06\n":               "has lost its last digits",
		"5,5\n#REF!,5\n":                  `m.csv:2: cell 1 "#REF!" is not a number`,
		"5 5\n5 5\n":                      "m.csv:1: the counts are separated by spaces",
		strings.Repeat("5,5\n", 2000):     "larger than the limit of 1024 ranks",
		strings.Repeat("5,", 2000) + "\n": "larger than the limit of 1024 ranks",
	} {
		_, _, err := Read("m.csv", strings.NewReader(text))
		assert.ErrorContains(t, err, want)
	}
}

func FuzzRead(f *testing.F) {
	for _, c := range saved {
		f.Add(c.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		counts, _, err := Read("m.csv", strings.NewReader(text))
		if err != nil {
			assert.True(t, strings.HasPrefix(err.Error(), "m.csv"), err)
		}
		for _, row := range counts {
			assert.Len(t, row, len(counts))
		}
	})
}
