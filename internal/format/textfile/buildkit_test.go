package textfile

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

const buildLog = `#5 [2/2] RUN ./test
#5 0.123 # a comment
12:00:01 #5 12.50   indented
#5 101.5 [output clipped, log limit 2MiB reached]
#5 101.6
#5 ERROR: exit code 1
------
 > [2/2] RUN ./test:
12.50   indented
------
frame#5 0.5 stays
`

func TestBuildKitsMarksAreRemoved(t *testing.T) {
	lines := NewLogLines("f", strings.NewReader(buildLog), 1000)
	var got []string
	for lines.Scan() {
		got = append(got, lines.Text())
	}
	assert.Equal(t, []string{
		"#5 [2/2] RUN ./test", "# a comment", "12:00:01   indented", "[output clipped, log limit 2MiB reached]", "",
		"#5 ERROR: exit code 1", "------", "", "", "------", "frame#5 0.5 stays",
	}, got)
	assert.Contains(t, fmt.Sprint(lines.Clipped()), "f:4: BuildKit has clipped")
}

func FuzzLogLines(f *testing.F) {
	f.Add(buildLog)
	f.Fuzz(func(t *testing.T, text string) {
		plain := NewLines("f", strings.NewReader(text), 1000)
		log := NewLogLines("f", strings.NewReader(text), 1000)
		for plain.Scan() {
			assert.True(t, log.Scan())
			assert.LessOrEqual(t, len(log.Bytes()), len(plain.Bytes()))
		}
	})
}
