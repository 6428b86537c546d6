package nccltests

import (
	"bytes"
	"slices"

	"github.com/nccltune/nccltune/internal/diag"
)

// A Parser is Read for a caller that reads the lines itself, from a log that may
// be long and hold no test. It spends little on lines before the first sign of one.
type Parser struct {
	reader *textReader
	begun  bool
}

// NewParser is for a text that messages call name.
func NewParser(name string) *Parser { return &Parser{reader: newTextReader(name)} }

// Add takes a line. NCCL's own may be left out, unless they follow a piece of a row.
// Past a limit it takes no more.
func (p *Parser) Add(number int, line []byte) {
	p.begun = p.begun || mayBeginTest(line)
	if p.begun && p.reader.err == nil {
		p.reader.readLine(number, string(line))
	}
}

// AddHost stands in for the lines of NCCL's that were left out. A host's name may begin with
// digits, which must be told from the cell that it follows.
func (p *Parser) AddHost(name string) { p.reader.hosts.add(name) }

// Size counts the results and the tests so far.
func (p *Parser) Size() int { return p.reader.kept + len(p.reader.test.Rows) + len(p.reader.tests) }

// Finish returns the tests, and what had to be skipped.
func (p *Parser) Finish() ([]Test, []diag.Problem) {
	p.reader.finish()
	skipped := p.reader.skipped.Problems()
	if p.reader.err != nil {
		skipped = slices.Insert(skipped, 0, diag.At(p.reader.name, 0, p.reader.err))
	}
	return p.reader.tests, skipped
}

func mayBeginTest(line []byte) bool {
	if _, comment, found := bytes.Cut(line, []byte("#")); found {
		comment = bytes.TrimLeft(comment, " ")
		for _, start := range [...]string{"nccl-tests version ", "Collective test ", "nThread ", "Rank ", "size ", "bytes "} {
			if bytes.HasPrefix(comment, []byte(start)) {
				return true
			}
		}
	}
	// A row may have been pasted with no heading.
	cells := bytes.TrimLeft(line, " ")
	if len(cells) > 0 && '0' <= cells[0] && cells[0] <= '9' && bytes.Contains(cells, []byte("  ")) {
		return leadingCells.Match(cells)
	}
	return bytes.Contains(line, []byte("Test NCCL failure")) || bytes.Contains(line, []byte("Test CUDA failure"))
}

// IsJSON reports whether a file that begins so is the JSON of nccl-tests, and no log that has lines of JSON.
func IsJSON(head []byte) bool {
	return jsonStart.Match(head) && bytes.Contains(head, []byte(`"start_time"`)) &&
		bytes.Contains(head, []byte(`"args"`))
}
