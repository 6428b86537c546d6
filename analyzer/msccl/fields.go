package msccl

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
)

// fields turns the attributes of the current tag into values. An attribute is
// named by its place in the element's list, and the first error sticks.
type fields struct {
	reader *reader
	names  []string
	values [maxAttributes][]byte
	err    error
}

func (f *fields) load(r *reader, names []string) origin {
	f.reader, f.names = r, names
	clear(f.values[:len(names)])
	var unknown []pair
	for i, a := range r.attributes {
		if i >= len(names) || string(a.name) != names[i] { // not the customary order
			i = slices.Index(names, string(a.name))
		}
		switch {
		case i < 0:
			unknown = append(unknown, pair{string(a.name), string(a.value)})
			f.warnOfCase(string(a.name))
		case f.has(i):
			f.reject(fmt.Sprintf("<%s> has two attributes named %s", r.name, a.name), "remove one")
		case a.slot >= maxAttributes:
			r.quirk("an attribute beyond the 16 that they keep, where each surplus space counts as one; remove spaces or unknown attributes")
			fallthrough
		default:
			f.values[i] = a.value
		}
	}
	o := origin{line: r.start}
	if unknown != nil || r.pending != nil {
		o.aside, r.pending = &aside{r.pending, unknown}, nil
	}
	return o
}

func (f *fields) warnOfCase(name string) {
	if i := slices.IndexFunc(f.names, func(n string) bool { return strings.EqualFold(n, name) }); i >= 0 {
		f.reader.warn(fmt.Sprintf("the runtimes ignore the attribute %s; write %s", name, f.names[i]))
	}
}

func (f *fields) has(i int) bool { return f.values[i] != nil }

func (f *fields) reject(cause, cure string) {
	if f.err == nil {
		f.err = f.reader.fail(cause, cure)
	}
}

func (f *fields) required(i int) []byte {
	if !f.has(i) {
		f.reject(fmt.Sprintf("<%s> has no attribute %s", f.reader.name, f.names[i]), "add it, in this letter case: every runtime demands it")
	}
	return f.values[i]
}

func oneOf[T ~string](f *fields, i int, choices []T) T {
	value := f.required(i)
	for _, choice := range choices {
		if string(value) == string(choice) {
			return choice
		}
	}
	f.reject(fmt.Sprintf("unknown %s %s", f.names[i], diag.Quote(string(value))), "use one of "+list(choices))
	return ""
}

func list[T ~string](items []T) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = string(item)
	}
	return strings.Join(texts, ", ")
}

func (f *fields) int(i int) int { return int(f.number(i, 32)) }

// cInteger is the part of a text that C's strtol reads.
var cInteger = regexp.MustCompile(`^[-+]?(?:0[xX][0-9a-fA-F]+|0[0-7]*|[0-9]+)`)

func (f *fields) number(i, bits int) int64 {
	value := f.required(i)
	if n, ok := shortDecimal(value); ok {
		return n
	}
	text := strings.TrimSpace(string(value))
	n, err := strconv.ParseInt(cInteger.FindString(text), 0, bits)
	if err != nil {
		f.reject(fmt.Sprintf("%s is %s", f.names[i], diag.Quote(text)), fmt.Sprintf("write a whole number that fits %d bits", bits))
		return 0
	}
	if decimal, err := strconv.ParseInt(text, 10, bits); err != nil || decimal != n {
		f.reader.warn(fmt.Sprintf("the runtimes read %s=%s as %d; write plain decimal digits", f.names[i], diag.Quote(text), n))
	}
	return n
}

// shortDecimal reads nearly every number of a file, and without allocating.
func shortDecimal(text []byte) (n int64, ok bool) {
	if string(text) == "-1" {
		return -1, true
	}
	if len(text) == 0 || len(text) > 9 || text[0] == '0' && len(text) > 1 {
		return 0, false
	}
	for _, c := range text {
		if c < '0' || c > '9' {
			return 0, false
		}
		n = n*10 + int64(c-'0')
	}
	return n, true
}
