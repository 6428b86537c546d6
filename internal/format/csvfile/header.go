package csvfile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/textfile"
)

// maxTitleRows is how many rows may stand above a header.
const maxTitleRows = 50

// followHeader changes the separator if only another one gives a header. Lists and
// decimal commas in the cells, as in "n1,n2;48,5", can outvote the true one.
func (t *Reader) followHeader() {
	if t.layout.Positional || len(t.layout.Columns) == 0 {
		return
	}
	for _, separator := range append([]byte{t.records.separator}, separators...) {
		isHeader := func(line string) bool {
			cells, _ := split(nil, line, separator, false)
			_, missing := t.match(cells)
			return len(missing) == 0
		}
		if slices.ContainsFunc(t.records.ahead[:min(len(t.records.ahead), maxTitleRows+1)], isHeader) {
			t.records.separator = separator
			return
		}
	}
}

func (t *Reader) findHeader() error {
	_, required := t.match(nil)
	var (
		titles  []int
		nearest diag.Problem
		fewest  = len(required) + 1
	)
	for i, text := range t.records.ahead {
		cells, _ := split(nil, text, t.records.separator, t.layout.Positional)
		if len(cells) == 0 || isComment(cells) {
			continue
		}
		at, missing := t.match(cells)
		if len(missing) == 0 {
			for _, line := range titles {
				t.skip(line, "a row above the header")
			}
			t.records.ahead = t.records.ahead[i+1:]
			t.records.line = i + 1
			return t.adopt(cells, at, i+1)
		}
		if len(missing) < fewest {
			fewest = len(missing)
			cause := "the header has no column named " + strings.Join(missing, ", ")
			nearest = diag.Problem{File: t.name, Line: i + 1, Cause: cause}
		}
		titles = append(titles, i+1)
		isData := t.layout.Positional && len(cells) >= len(required) && slices.ContainsFunc(cells, looksNumeric)
		if isData || len(titles) > maxTitleRows {
			break
		}
	}
	if t.layout.Positional {
		return nil
	}
	if len(titles) == 0 {
		nearest = diag.Problem{File: t.name, Cause: "the file is empty"}
	}
	nearest.Cure = "start the table with a row that names at least " + strings.Join(required, ",")
	return nearest
}

// match reads cells as a header, and lists the required columns it lacks. A
// column's own name goes before its aliases.
func (t *Reader) match(cells []string) (at []int, missing []string) {
	folded := make([]string, len(cells))
	for i, cell := range cells {
		folded[i] = textfile.Fold(cell)
	}
	for _, c := range t.layout.Columns {
		i := slices.Index(folded, textfile.Fold(c.Name))
		for _, alias := range c.Aliases {
			if i < 0 {
				i = slices.Index(folded, textfile.Fold(alias))
			}
		}
		at = append(at, i)
		if i < 0 && c.Required {
			missing = append(missing, c.Name)
		}
	}
	return at, missing
}

func (t *Reader) adopt(cells []string, at []int, line int) error {
	for column, i := range at {
		sameName := func(c string) bool { return textfile.Fold(c) == textfile.Fold(cells[i]) }
		if i >= 0 && slices.ContainsFunc(cells[i+1:], sameName) {
			cause := "two columns are named " + t.layout.Columns[column].Name
			return diag.Problem{File: t.name, Line: line, Cause: cause, Cure: "rename or remove one"}
		}
	}
	for column, c := range t.layout.Columns {
		if c.Stem == "" || at[column] >= 0 {
			continue
		}
		i := slices.IndexFunc(cells, func(cell string) bool { return strings.Contains(textfile.Fold(cell), c.Stem) })
		if i >= 0 {
			cause := fmt.Sprintf("the column %s looks like a misspelt %s", diag.Quote(cells[i]), c.Name)
			return diag.Problem{File: t.name, Line: line, Cause: cause, Cure: "rename it"}
		}
	}
	t.at = at
	t.width = len(cells)
	t.header = line
	// In a leading column of notes, "#2" may not be meant as a comment.
	t.records.showComments = !t.layout.Positional && !slices.Contains(at, 0)
	return nil
}
