package measure

import (
	"bufio"
	"cmp"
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
	// The buffers are nil, or serve one file after another.
	opener  input.Opener
	buffers *textfile.Buffers
}

// forManyFiles gives the counter buffers of its own.
func (c rowCounter) forManyFiles() rowCounter {
	c.opener.Buffer = bufio.NewReaderSize(nil, input.BufferSize)
	c.buffers = new(textfile.Buffers)
	return c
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
	_, isFile := statFile(name)
	isOpen := len(set.Files) > 0 && set.Files[len(set.Files)-1] == name // and name is no mere label
	if !isFile || !isOpen {
		var held textfile.Blocks
		found, err := counter.inText(name, io.TeeReader(io.LimitReader(r, mostHeld), &held), len(set.Samples))
		return held.Drain(r), found.rows, err
	}
	found, err := counter.inFile(name, len(set.Samples))
	return r, found.rows, err
}

// countTogether is countAhead for many files that are each within the limit. It makes room for their samples.
func (set *Set) countTogether(items []item) error {
	const (
		leastBytes     = 32 << 20 // fewer hold too few rows to matter
		gzipCompresses = 300      // rows that repeat
	)
	var files []item
	var size int64
	var counted input.Walker // a file that is named twice is read once
	for _, i := range items {
		info, isFile := statFile(i.path)
		if isFile && !set.isStdin(i.path) && !set.walker.Visited(i.path) && counted.FirstVisit(i.path) {
			files = append(files, i)
			size += info.Size()
			if strings.HasSuffix(i.path, ".gz") {
				size += gzipCompresses * info.Size()
			}
		}
	}
	if len(files) < 2 || size < leastBytes {
		return nil
	}
	total := 0
	logs := logRows.forManyFiles()
	for _, file := range files {
		counter := logs
		if extension(file.path) == ".csv" && !file.isLoose {
			counter = tableRows
		}
		found, err := counter.inFile(file.path, len(set.Samples)+total)
		if isPastLimit(err) { // any other fault is met again when the file is read
			return err
		}
		total += found.rows
	}
	set.Samples = slices.Grow(set.Samples, total)
	return nil
}

// statFile reports whether a path can be read twice.
func statFile(path string) (info os.FileInfo, isFile bool) {
	info, err := os.Stat(path)
	return info, err == nil && info.Mode().IsRegular() && !strings.HasPrefix(path, "/dev/")
}

// counts are what a rowCounter finds. Only a log has tests and lines for ranks.
type counts struct{ rows, tests, ranks int }

func (c rowCounter) inFile(path string, before int) (found counts, err error) {
	file, err := c.opener.Open(path)
	if err != nil {
		return found, err
	}
	defer file.Close()
	return c.inText(path, file, before)
}

// inText fails once its rows, and so many before them, are past the limit.
func (c rowCounter) inText(name string, r io.Reader, before int) (found counts, err error) {
	const (
		notData   = 100      // a header, and titles
		leastRead = 16 << 20 // NCCL's lines from many ranks come before the first row
	)
	if c.isTable {
		r = &boundedTable{Reader: r}
	}
	buffers := cmp.Or(c.buffers, new(textfile.Buffers))
	lines := buffers.Lines(name, buffers.Decode(r), csvfile.MaxLine)
	for read := 0; read < leastRead+(found.rows+found.ranks)*c.mostBytesEach && lines.Scan(); {
		read += len(lines.Bytes()) + 1
		found.rows += c.inLine(lines.Bytes())
		if !c.isTable {
			tests, ranks := nccltests.CountHeadings(lines.Bytes())
			found.tests += tests
			found.ranks += ranks
		}
		if before+found.rows > MaxSamples+notData || found.rows+found.ranks > nccltests.MaxRows+notData {
			return counts{}, diag.At(name, lines.Number(), errTooMany)
		}
		if found.tests > nccltests.MaxTests {
			return counts{}, diag.At(name, lines.Number(), nccltests.ErrTooManyTests)
		}
	}
	if errors.Is(lines.Scanner.Err(), errTooLarge) {
		return counts{}, lines.Err()
	}
	return found, nil // the parser meets any other fault again
}
