package rankset

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParseAndPrint(t *testing.T) {
	for text, want := range map[string]string{
		"3":            "rank 3",
		"6, 5":         "ranks 5, 6",
		"7,0-3,2":      "ranks 0-3, 7",
		"0,2,4,5,6":    "ranks 0, 2, 4-6",
		"1-511:8":      "ranks 1, 9, ..., 505",
		"0-99:7,1-9:7": "ranks 0, 1, 7, 8, 14, 21, ..., 98",

		"0-99:9,2-99:9": "ranks 0, 2, 9, 11, 18, 20, 27, 29 and 15 more",
	} {
		s, err := Parse(text)
		require.NoError(t, err)
		assert.Equal(t, want, s.String())
	}
	for _, text := range []string{"", "a", "3-1", "-1", "1,", "0-4:0", "0-99999999999"} {
		_, err := Parse(text)
		assert.ErrorContains(t, err, "not a set of ranks", text)
	}
}

func FuzzParse(f *testing.F) {
	f.Add("0-3,8, 10-30:4")
	f.Fuzz(func(t *testing.T, text string) {
		if s, err := Parse(text); err == nil {
			require.True(t, slices.IsSorted(s))
			require.LessOrEqual(t, s[len(s)-1], MaxRank)
			require.Empty(t, s.Without(s))
		}
	})
}
