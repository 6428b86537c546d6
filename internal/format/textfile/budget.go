package textfile

import (
	"fmt"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
)

// MaxKept is how many bytes of one file a streaming reader may hold on to.
const MaxKept = 512 << 20

// A Budget counts what a reader keeps of a file. A limit on rows or on the length
// of a line alone is not enough: a small gzip can hold thousands of the longest lines.
type Budget struct{ kept int }

// Spend counts the bytes of something that is kept.
func (b *Budget) Spend(bytes int) { b.kept += bytes }

// Err is nil until the limit is passed.
func (b *Budget) Err() error {
	if b.kept <= MaxKept {
		return nil
	}
	return diag.Problem{
		Cause: fmt.Sprintf("the different names and messages in the file are past the limit of %d MiB", MaxKept>>20),
		Cure:  "check that this is the right file, or give a part of it",
	}
}

// Shorten copies a name or a message out of its line, which may be long, and cuts it to a sane length.
func Shorten(text string) string {
	const longest = 1024 // NCCL's longest message
	return strings.Clone(diag.Cut(text, longest, "..."))
}
