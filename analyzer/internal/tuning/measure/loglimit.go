package measure

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/nccltune/nccltune/analyzer/internal/input"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/nccltests"
	"github.com/nccltune/nccltune/internal/format/textfile"
)

const (
	// ResultsPerProcess is how many results take the memory of a process of a log, or of a run of a benchmark.
	ResultsPerProcess = 32
	// bytesPerResult on disk allow one result beyond MaxSamples.
	bytesPerResult = 8
	// manyResults take a fraction of a second to parse.
	manyResults = 50_000
)

var errExpandsTooMuch = diag.Problem{
	Cause: fmt.Sprintf("the files are past the limit of %d results, and one more for each %d bytes on disk, "+
		"where a process or a run counts as %d", MaxSamples, bytesPerResult, ResultsPerProcess),
	Cure: "give fewer runs at a time; if the files are compressed, unpack them",
}

// A LogLimit bounds some files together, for a caller that reads jobs' logs itself. Most logs have few
// results or none, and a count would only slow them. So the files are counted ahead, once, when many
// results have been parsed. It is safe for concurrent use.
type LogLimit struct {
	// AreMeasurements also holds the files to MaxSamples together, as a Set will.
	AreMeasurements bool

	files      []input.File
	size       int64
	kept       *input.Allowance
	parsed     atomic.Int64
	countAhead func() error
}

// NewLogLimit is for files that may be of any kind.
func NewLogLimit(files []input.File) *LogLimit {
	l := &LogLimit{}
	for _, file := range files {
		if info, isFile := statFile(file.Path); isFile && file.Path != input.Stdin {
			l.files = append(l.files, file)
			l.size += info.Size()
		}
	}
	l.kept = l.newAllowance()
	l.countAhead = sync.OnceValue(l.count)
	return l
}

func (l *LogLimit) newAllowance() *input.Allowance {
	return input.NewAllowance(MaxSamples, l.size, bytesPerResult)
}

func (l *LogLimit) count() error {
	allowance := l.newAllowance()
	before := 0
	counter := logRows.forManyFiles()
	for _, file := range l.files {
		found, err := counter.inFile(file.Path, before)
		if isPastLimit(err) { // any other fault is met again when the file is read
			return err
		}
		if !allowance.Spend(found.rows + ResultsPerProcess*found.tests) {
			return diag.At(file.Path, 0, errExpandsTooMuch)
		}
		if l.AreMeasurements {
			before += found.rows
		}
	}
	return nil
}

// Feed is the parser's Add. It stops the lines once Err is not nil.
func (l *LogLimit) Feed(parser *nccltests.Parser, lines *textfile.Lines) func(number int, line []byte) {
	return func(number int, line []byte) {
		before := parser.Size()
		parser.Add(number, line)
		if added := parser.Size() - before; added > 0 {
			l.parsed.Add(int64(added))
			if l.Err() != nil {
				lines.Stop()
			}
		}
	}
}

// Err is not nil if the count ahead has found the files to be past a limit.
func (l *LogLimit) Err() error {
	if l.parsed.Load() < manyResults {
		return nil
	}
	return l.countAhead()
}

// Keep counts what was kept of a file, in results.
func (l *LogLimit) Keep(results int) { l.kept.Spend(results) }

// Begin fails if there is no room for another file.
func (l *LogLimit) Begin(path string) error {
	if !l.kept.Spend(0) {
		return diag.At(path, 0, errExpandsTooMuch)
	}
	return l.Err()
}
