package measure

import (
	"errors"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/input"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/csvfile"
	"github.com/nccltune/nccltune/internal/format/nccltests"
	"github.com/nccltune/nccltune/internal/format/textfile"
)

// A rowCounter tells how to count the measurements of one kind of file.
type rowCounter struct {
	inLine func(line []byte) int
	// mostBytesEach ends the count of a text that has too few for its length to pass the limit soon.
	mostBytesEach int
	isTable       bool
}

var (
	tableRows = rowCounter{inLine: rowsInTableLine, mostBytesEach: csvfile.MaxLine, isTable: true}
	logRows   = rowCounter{inLine: nccltests.CountResults, mostBytesEach: 1 << 10}
)

func rowsInTableLine(line []byte) int {
	if len(line) > 0 && line[0] != '#' && slices.ContainsFunc(line, isDigit) {
		return 1
	}
	return 0
}

func isDigit(b byte) bool { return '0' <= b && b <= '9' }

// countAhead runs through a text before it is parsed, which takes a small part of the time, so that
// one past a limit is refused at once. A file is opened again for that, and a pipe's text is held.
// It returns the text to parse in place of r.
func (set *Set) countAhead(name string, r io.Reader, counter rowCounter) (text io.Reader, rows int, err error) {
	const mostHeld = 384 << 20
	if !set.canReopen(name) {
		var held textfile.Blocks
		rows, err = set.countRows(name, io.TeeReader(io.LimitReader(r, mostHeld), &held), counter)
		return held.Drain(r), rows, err
	}
	file, err := input.Open(name)
	if err != nil {
		return nil, 0, err
	}
	defer file.Close()
	rows, err = set.countRows(name, file, counter)
	return r, rows, err
}

func (set *Set) canReopen(path string) bool {
	info, err := os.Stat(path)
	isFile := err == nil && info.Mode().IsRegular() && !strings.HasPrefix(path, "/dev/")
	return isFile && len(set.Files) > 0 && set.Files[len(set.Files)-1] == path
}

func (set *Set) countRows(name string, r io.Reader, counter rowCounter) (rows int, err error) {
	const (
		notData   = 100      // a header, and titles
		leastRead = 16 << 20 // NCCL's lines from many ranks come before the first row
	)
	if counter.isTable {
		r = &boundedTable{Reader: r}
	}
	lines := textfile.NewLines(name, r, csvfile.MaxLine)
	for read := 0; read < leastRead+rows*counter.mostBytesEach && lines.Scan(); read += len(lines.Bytes()) + 1 {
		rows += counter.inLine(lines.Bytes())
		if len(set.Samples)+rows > MaxSamples+notData {
			return 0, diag.At(name, lines.Number(), errTooMany)
		}
	}
	if errors.Is(lines.Scanner.Err(), errTooLarge) {
		return 0, lines.Err()
	}
	return rows, nil // the parser meets any other fault again
}
