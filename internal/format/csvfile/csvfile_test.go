package csvfile

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var layout = Layout{Columns: []Column{{Name: "name", Required: true}, {Name: "size_bytes", Aliases: []string{"size"}, Required: true}, {Name: "time_us"}}}

func read(text string, layout Layout) (rows []string, skipped int, err error) {
	t, err := NewReader("f.csv", strings.NewReader(text), layout)
	if err != nil {
		return nil, 0, err
	}
	for t.Next() {
		if err := t.Fault(); err != nil {
			return rows, 0, err
		}
		size, err := t.Size(1)
		if err != nil {
			return rows, 0, err
		}
		time, err := t.Float(2)
		if err != nil {
			return rows, 0, err
		}
		rows = append(rows, fmt.Sprint(t.Text(0), " ", size, " ", time))
	}
	return rows, len(t.Skipped()), t.Err()
}

func TestTablesAsPeopleSaveThem(t *testing.T) {
	for name, c := range map[string]struct {
		text    string
		skipped int
	}{
		"clean":       {"name,size_bytes,time_us\na,1024,12.5\nb,1048576,1234\n", 0},
		"European":    {"\ufeffsep=;\r\nName;Size (bytes);Time (µs)\r\na;1.024;12,5\r\nb;1.048.576;1.234\r\n;;\r\n", 0},
		"thousands":   {"name,size,time_us\na,\"1,024\",12.5\nb,\"1,048,576\",\"1,234\"\n", 0},
		"tabs":        {"time_us\tnote\tsize\tname\n12,5\t\"x\ny\"\t1 024\ta\n1 234\t\t1MiB\tb", 0},
		"title":       {"Results,,\n# by me, \"today\n\nname , size , time_us,\n,B,us\na, 1024.0, 1.25E+01,\nb,1.048576E+06,1234\nTotal,,1246.5", 3},
		"notes first": {"note,name,size,time_us\n,a,1024,12.5\n# a remark, 1\n#2,c,8,1\n,b,1048576,1234\n", 1},
		"joined":      {"name,size,time_us\na,1024,12.5\n\ufeffsize,name,time_us\n1048576,b,1234\n", 0},
		"fenced, bar": {"```csv\nname|size|time_us\na|1024|12.5\nb|1048576|1234\n```\n", 0},
	} {
		rows, skipped, err := read(c.text, layout)
		require.NoError(t, err, name)
		assert.Equal(t, []string{"a 1024 12.5", "b 1048576 1234"}, rows, name)
		assert.Equal(t, c.skipped, skipped, name)
	}
}

func TestWhatCannotBeReadIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		"":                                             "f.csv: the file is empty",
		"name,time_us\na,1":                            "f.csv:1: the header has no column named size_bytes",
		"name,size,size\na,1,1":                        "f.csv:1: two columns are named size_bytes",
		"name,size,time_us\na,1.05E+06,1":              `f.csv:2: size_bytes "1.05E+06" has lost its last digits`,
		"name;size;time_us\na;8;1.234":                 `f.csv:2: time_us "1.234" can be read with a decimal mark or`,
		"name,size,time_us\na,8,\"1,234\"":             `f.csv:2: time_us "1,234" can be read with a decimal mark or`,
		"name,size,time_us\n\na,8,12,5":                "f.csv:3: the row has 4 cells",
		"name\tsize\ttime_us\na\t8\t925\nb\t8\t1.451":  `f.csv:3: time_us "1.451" can be read with a decimal mark or`,
		"name,size,time_us,note\na,8,1,\nb,8,1,451.2,": "f.csv:3: the row has a cell more than the first",
		"name,size,time_us\na,8,NaN":                   `time_us "NaN" is not a number`,
		"size,name,time_us\n#REF!,a,1":                 `f.csv:2: size_bytes "#REF!" is not a size`,
		"name,size,time_us\na,8,":                      "time_us is empty",
		"name,size,time_us\na,-8,1":                    "is out of range",
		"name,size,time_us\na,8.5,1":                   "is not a whole number",
		"name,size,time_us\n\"a,8,1\nb,8,1":            "f.csv:2: a quoted cell is never closed",
		"PK\x03\x04\x14\x00\x00\x00\x08\x00":           "this is not a text file",
	} {
		_, _, err := read(text, layout)
		assert.ErrorContains(t, err, want, text)
	}
}

func TestPositionalFile(t *testing.T) {
	positional := Layout{Columns: layout.Columns, Positional: true}
	rows, _, err := read("# name,size\n\"# saved, by a spreadsheet\",,\na,\t1024,\t12.5  # why, and how\n", positional)
	require.NoError(t, err)
	assert.Equal(t, []string{"a 1024 12.5"}, rows)
}

func FuzzReader(f *testing.F) {
	f.Add("name;size;time_us\na;1.024;12,5\n", false)
	f.Add("a,\"1,024\",1e3 # c\n", true)
	f.Fuzz(func(t *testing.T, text string, positional bool) {
		if _, _, err := read(text, Layout{Columns: layout.Columns, Positional: positional}); err != nil {
			assert.True(t, strings.HasPrefix(err.Error(), "f.csv"), err)
		}
	})
}

func TestAQuotedCommaIsNoSplitNumber(t *testing.T) {
	const text = "hosts,least,most,speed\nn1,1,200,3.5\n\"n2,n3\",1,200,\n"
	table, err := NewReader("f.csv", strings.NewReader(text), Layout{Columns: []Column{{Name: "hosts"}, {Name: "speed"}}})
	require.NoError(t, err)
	var hosts []string
	for table.Next() {
		require.NoError(t, table.Fault())
		hosts = append(hosts, table.Text(0))
	}
	assert.Equal(t, []string{"n1", "n2,n3"}, hosts)
}
