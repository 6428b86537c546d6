package measure

import (
	"errors"
	"fmt"
	"io"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/nccltests"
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

// isPastLimit tells too many measurements or runs, which skipping a file does not cure.
func isPastLimit(err error) bool {
	p, isProblem := errors.AsType[diag.Problem](err)
	return isProblem && (p.Cause == errTooMany.Cause || p.Cause == nccltests.ErrTooManyTests.Cause)
}
