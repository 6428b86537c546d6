package nccltests

import (
	"cmp"
	"io"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/csvfile"
	"github.com/nccltune/nccltune/internal/format/textfile"
)

// rcclTable reads the CSV. It finds the columns itself, since the rows of
// an MPI build have the nodes before the ranks, and the header has not.
type rcclTable struct {
	*csvfile.Reader
	header  []string // folded
	columns []string // of the current row
	err     error
}

func readRCCLTable(name string, r io.Reader) ([]Test, error) {
	text, err := readWhole(name, r, "\n")
	if err != nil {
		return nil, err
	}
	rows, err := csvfile.NewReader(name, text.Drain(), csvfile.Layout{})
	if err != nil {
		return nil, err
	}
	var all rcclTests
	table := rcclTable{Reader: rows}
	for table.Next() {
		if err := table.Fault(); err != nil {
			return nil, err
		}
		if table.takeHeader() || table.header == nil {
			all.first = nil
			continue
		}
		record, err := table.record()
		if err == nil {
			err = all.add(record, table.Line())
		}
		if err != nil {
			return nil, table.Problem(err)
		}
	}
	return all.finish(), table.Err()
}

func (t *rcclTable) takeHeader() bool {
	names := make([]string, t.Len())
	for i := range names {
		names[i] = textfile.Fold(t.Text(i))
	}
	if !slices.Contains(names, "busbw") {
		return false
	}
	t.header = names
	return true
}

func (t *rcclTable) record() (rcclRecord, error) {
	t.columns = t.header
	ranks := slices.Index(t.header, "ranks")
	if _, err := t.Size(max(slices.Index(t.header, "type"), 0)); err == nil && ranks >= 0 {
		t.columns = slices.Insert(slices.Clone(t.header), ranks, "nodes")
	}
	if t.Len() > len(t.columns) || t.Len() <= slices.Index(t.columns, "time") {
		return rcclRecord{}, diag.Problem{Cause: "the row's cells do not fit the header", Cure: rcclCure}
	}
	r := rcclRecord{
		Name: t.text("collective"), Type: strings.ToLower(t.text("type")), Reduction: t.text("redop"),
		Nodes: t.count("nodes"), Processes: t.count("ranks"), GPUsEach: t.count("gpusperrank"), GPUs: t.count("gpus"),
		InPlace: t.count("inplace"), Wrong: t.count("wrong"),
		Time: t.number("time"), AlgBW: t.number("algbw"), BusBW: t.number("busbw"),
	}
	size := slices.Index(t.columns, "size")
	if size < 0 || !slices.Contains(t.columns, "time") {
		return r, diag.Problem{Cause: "the header has no column named size, or none named time", Cure: rcclCure}
	}
	var err error
	r.Size, err = t.Size(size)
	return r, cmp.Or(t.err, err)
}

func (t *rcclTable) text(name string) string {
	if i := slices.Index(t.columns, name); i >= 0 {
		return t.Text(i)
	}
	return ""
}

func (t *rcclTable) isBlank(name string) bool {
	return slices.Contains([]string{"", "na", "nan", "inf"}, textfile.Fold(t.text(name)))
}

func (t *rcclTable) number(name string) loose {
	if t.isBlank(name) {
		return loose{}
	}
	value, err := t.Float(slices.Index(t.columns, name))
	t.err = cmp.Or(t.err, err)
	return loose{value, true}
}

func (t *rcclTable) count(name string) loose {
	if t.isBlank(name) {
		return loose{}
	}
	value, err := t.Int(slices.Index(t.columns, name))
	t.err = cmp.Or(t.err, err)
	return loose{float64(value), value >= 0}
}
