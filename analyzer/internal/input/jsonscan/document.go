package jsonscan

import (
	"errors"
	"fmt"
)

// ErrTooDeep is the error of a Document nested past MaxDepth.
var ErrTooDeep = fmt.Errorf("values are nested deeper than the limit of %d levels", MaxDepth)

// A Document checks JSON that is already in memory. It can be used many times.
type Document struct {
	Object // the members of the value parsed last, if that is an object
	buf    []byte
}

// Parse returns the one value in text, which is good until the next call. Its
// only repair is null for a bare word, since Python writes NaN and Infinity.
func (d *Document) Parse(text []byte) (Value, error) {
	v, err := d.parse(text)
	if err == nil || errors.Is(err, ErrTooDeep) {
		return v, err
	}
	m := mender{b: d.buf, end: len(text)}
	start := skipSpace(d.buf, 0)
	if c := d.buf[start]; c != '{' && c != '[' {
		return nil, err
	}
	end := m.container(start, 0)
	if end < 0 || skipSpace(d.buf, end) < len(text) || len(m.faults) != 1 || m.faults[0].fault != BareWord {
		return nil, err
	}
	return d.parse(m.out)
}

func (d *Document) parse(text []byte) (Value, error) {
	d.buf = append(append(d.buf[:0], text...), make([]byte, padding)...)
	d.members = d.members[:0]
	start := skipSpace(d.buf, 0)
	var end int
	if d.buf[start] == '{' {
		end = d.split(d.buf, start, 0)
	} else {
		end = skipValue(d.buf, start, 0)
	}
	if end >= 0 && skipSpace(d.buf, end) == len(text) {
		return d.buf[start:end], nil
	}
	d.members = d.members[:0]
	switch at := max(end, ^end); {
	case end == tooDeep:
		return nil, ErrTooDeep
	case at >= len(text):
		return nil, errors.New("the JSON ends too early")
	default:
		return nil, fmt.Errorf("the JSON is invalid at byte %d", at+1)
	}
}
