package errlog

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/input"
	"github.com/nccltune/nccltune/internal/format/textfile"
)

func TestPythonFrames(t *testing.T) {
	for text, want := range map[string]string{
		`  File "/a b/c.py", line 3, in <module>`:          "<module>|/a b/c.py|3",
		`File "a.py", line 31, in f and more`:              "f|a.py|31",
		`File "cut.py", line 1  File "b.py", line 2, in g`: "g|b.py|2",
		`File "cut  File "b.py", line 2, in g`:             "g|b.py|2",
		`File "a.py", line 3`:                              "||",
		`Note "a.py", line 3, in f`:                        "||",
		`", line 3, in f`:                                  "||",
	} {
		function, file, line, ok := cutPythonFrame(text)
		assert.Equal(t, want, function+"|"+file+"|"+line, text)
		assert.Equal(t, want != "||", ok, text)
	}
}

func TestTracebacksThatNeverEndSpendTheAllowance(t *testing.T) {
	const begin = "[rank1]: Traceback (most recent call last):\n"
	for _, line := range []string{begin, "[rank1]:   File \"a.py\", line 3, in f\n"} {
		text := begin + strings.Repeat(line, 200) + "[rank1]: RuntimeError: at last\n"
		for allowed, isRead := range map[int64]bool{10: false, 1000: true} {
			allowance := input.NewAllowance(allowed, 0, 1)
			log, err := Read("f", textfile.Decode(strings.NewReader(text)), allowance)
			require.NoError(t, err)
			assert.Equal(t, isRead, log.IsEvidence())
			assert.Equal(t, isRead, allowance.Spend(0))
		}
	}
}
