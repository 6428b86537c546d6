package measure

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/input"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/csvfile"
	"github.com/nccltune/nccltune/internal/format/textfile"
)

const (
	// MaxSamples is the most that one command reads.
	MaxSamples = 2_000_000
	// MaxTable is the most text in one table, once it is decompressed.
	MaxTable = 1 << 30
	// maxFailures bounds the rows that name a failed setting, each of which is compared with the others.
	maxFailures = 10_000
)

var (
	errTooMany = diag.Problem{
		Cause: fmt.Sprintf("there are more than the limit of %d measurements", MaxSamples),
		Cure:  "give one cluster shape at a time",
	}
	errTooLarge = diag.Problem{
		Cause: fmt.Sprintf("the table is over the limit of %d GiB", MaxTable>>30),
		Cure:  "remove the columns that are not needed, or give one cluster shape at a time",
	}
	errTooManyFailures = diag.Problem{
		Cause: fmt.Sprintf("there are more than the limit of %d failed settings", maxFailures),
		Cure:  "give one cluster shape at a time",
	}
)

// A boundedTable fails after MaxTable bytes.
type boundedTable struct {
	io.Reader
	read int
}

func (b *boundedTable) Read(p []byte) (int, error) {
	if b.read > MaxTable {
		return 0, errTooLarge
	}
	n, err := b.Reader.Read(p)
	b.read += n
	return n, err
}

// countRows runs through a table before it is parsed, which takes a small part of the time and
// no memory, so that one past a limit is refused at once. It gives 0 for what cannot be read twice.
func (set *Set) countRows(path string) (rows int, err error) {
	const notData = 100 // the header, and titles
	info, statErr := os.Stat(path)
	isReopenable := statErr == nil && info.Mode().IsRegular() && !strings.HasPrefix(path, "/dev/")
	if !isReopenable || !slices.Contains(set.Files, path) {
		return 0, nil
	}
	file, err := input.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	lines := textfile.NewLines(path, &boundedTable{Reader: file}, csvfile.MaxLine)
	for lines.Scan() {
		if line := lines.Bytes(); len(line) > 0 && line[0] != '#' && slices.ContainsFunc(line, isDigit) {
			rows++
		}
		if len(set.Samples)+rows > MaxSamples+notData {
			return 0, diag.At(path, lines.Number(), errTooMany)
		}
	}
	return rows, lines.Err()
}

func isDigit(b byte) bool { return '0' <= b && b <= '9' }
