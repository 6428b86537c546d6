package matrix

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/textfile"
)

func isTotal(c cell) bool {
	return slices.Contains([]string{"total", "totals", "grandtotal", "sum"}, textfile.Fold(c.text))
}

func (r row) hasNumbers() bool { return slices.ContainsFunc(r.cells, cell.isNumber) }

func (r row) hasDigits() bool {
	return slices.ContainsFunc(r.cells, func(c cell) bool { return strings.ContainsAny(c.text, "0123456789") })
}

func column(rows []row, i int) (cells []cell) {
	for _, r := range rows {
		cells = append(cells, r.at(i))
	}
	return cells
}

// holdsCounts is false of a column of labels or notes, and of an empty one.
func (g *grid) holdsCounts(i int) bool {
	var numbers, words int
	for _, c := range column(g.rows, i) {
		if c.isNumber() {
			numbers++
		} else if c.isWord() {
			words++
		}
	}
	return numbers > 0 && numbers >= words
}

// trim takes away what words give away: titles, a header, totals, notes and a
// column of labels.
func (g *grid) trim() {
	for len(g.rows) > 0 {
		r := g.rows[0]
		// A title such as "Exported,2024" is too short to be a row of counts.
		isWide := len(r.cells) > len(g.rows[len(g.rows)/2].cells)/2
		if r.hasNumbers() && (isWide || !slices.ContainsFunc(r.cells, cell.isWord)) {
			break
		}
		g.rows = g.rows[1:]
		// Of a header and a row of units, it is the header that has the digits.
		skipped := &r
		if !r.hasNumbers() && len(r.cells) > 1 && (g.header == nil || r.hasDigits() || !g.header.hasDigits()) {
			skipped = g.header
			g.header = &r
		}
		if skipped != nil {
			g.skip(skipped.line, "a row above the matrix")
		}
	}
	for n := len(g.rows) - 1; n > 0 && (!g.rows[n].hasNumbers() || isTotal(g.rows[n].at(0))); n-- {
		g.skip(g.rows[n].line, "a row below the matrix")
		g.rows = g.rows[:n]
	}
	for width := g.width(); g.first < width && !g.holdsCounts(g.first); {
		g.first++
	}
}

var labelNumber = regexp.MustCompile(`^\D*(\d{1,4})(?:[.,]0+)?\D*$`)

// ranking reads labels as ranks, if they number them all from 0 or from 1.
func ranking(labels []cell) (ranks []int) {
	for _, label := range labels {
		m := labelNumber.FindStringSubmatch(label.text)
		if m == nil {
			return nil
		}
		rank, _ := strconv.Atoi(m[1])
		ranks = append(ranks, rank)
	}
	sorted := slices.Sorted(slices.Values(ranks))
	for i := range ranks {
		if len(ranks) < 2 || sorted[0] > 1 || sorted[i] != sorted[0]+i {
			return nil
		}
		ranks[i] -= sorted[0]
	}
	return ranks
}

// inOrder puts each item at its rank. With no ranks, the order stands.
func inOrder[T any](items []T, ranks []int) []T {
	ordered := slices.Clone(items)
	for i, rank := range ranks {
		ordered[rank] = items[i]
	}
	return ordered
}

// findNumberedLabels finds labels that are bare numbers, as pandas writes them.
// They are told from counts by numbering the ranks and by making the rest square.
func (g *grid) findNumberedLabels() {
	top := g.rows[0]
	rest := g.rows[1:]
	labels := slices.DeleteFunc(slices.Clone(top.cells), func(c cell) bool { return !c.isNumber() })
	// A blank first cell is a corner above labels, or else the start of a blank diagonal.
	startsDiagonal := top.at(g.first).text == "" && ranking(column(rest, g.first)) == nil
	if len(labels) == len(rest) && ranking(labels) != nil && !startsDiagonal {
		if g.header != nil {
			g.skip(g.header.line, "a row above the matrix")
		}
		g.header = &top
		g.rows = rest
	}
	ranks := ranking(column(g.rows, g.first))
	columns, _ := g.countColumns()
	if ranks != nil && len(columns) == len(g.rows)+1 && (g.header != nil || slices.IsSorted(ranks)) {
		g.first++
	}
}

func (g *grid) width() (n int) {
	for _, r := range g.rows {
		n = max(n, len(r.cells))
	}
	return n
}

// countColumns tells the columns of counts from those of notes and totals.
func (g *grid) countColumns() (columns, others []int) {
	for i, width := g.first, g.width(); i < width; i++ {
		if g.holdsCounts(i) && (g.header == nil || !isTotal(g.header.at(i))) {
			columns = append(columns, i)
		} else {
			others = append(others, i)
		}
	}
	return columns, others
}

// receivers gives the column of each rank.
func (g *grid) receivers() ([]int, error) {
	columns, others := g.countColumns()
	switch n := len(g.rows); {
	case len(columns) != n:
		return nil, g.problem(g.oddLine(),
			fmt.Sprintf("the matrix has %s and %s", diag.Count(n, "row"), diag.Count(len(columns), "column")),
			"give it one of each for every rank, and no other numbers")
	case n > maxRanks:
		return nil, g.tooLarge(0)
	}
	for _, i := range others {
		g.skip(g.rows[0].line, fmt.Sprintf("column %d, which holds no counts", i+1))
	}
	if g.header == nil {
		return columns, nil
	}
	// R and others write no cell for the corner.
	shift := 0
	if len(g.header.cells) == len(columns) && g.width() == g.first+len(columns) {
		shift = g.first
	}
	var labels []cell
	for _, i := range columns {
		labels = append(labels, g.header.at(i-shift))
	}
	if ranks := ranking(labels); ranks != nil {
		return inOrder(columns, ranks), nil
	}
	return inOrder(columns, g.matchNames(labels)), nil
}

// oddLine is that of the first row whose length is not the usual one, or 0.
func (g *grid) oddLine() int {
	usual := len(g.rows[len(g.rows)/2].cells)
	if i := slices.IndexFunc(g.rows, func(r row) bool { return len(r.cells) != usual }); i >= 0 {
		return g.rows[i].line
	}
	return 0
}

// matchNames ranks the columns as the rows of the same names, if all have one.
func (g *grid) matchNames(labels []cell) (ranks []int) {
	if g.first == 0 {
		return nil
	}
	names := column(g.rows, g.first-1)
	for _, label := range labels {
		rank := slices.IndexFunc(names, func(c cell) bool { return strings.EqualFold(c.text, label.text) })
		if rank < 0 || slices.Contains(ranks, rank) {
			return nil
		}
		ranks = append(ranks, rank)
	}
	return ranks
}
