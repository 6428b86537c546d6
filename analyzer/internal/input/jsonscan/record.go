package jsonscan

import (
	"encoding/binary"
	"slices"
	"strings"
)

// A Record holds chosen members of one object after another.
//
// A program writes millions of objects from a few format strings, so a Record
// learns those: the literal text between the values, keys and layout included.
// An object that follows a known format is checked by comparing the literals
// and skipping the values, which is twice as fast as the grammar. Since any
// value may stand for any other, what matches is valid JSON.
type Record struct {
	names  []string
	paths  []path // of the names that are inside a member
	text   []byte
	starts [maxLiterals]int32 // of each literal, in text
	places []place            // of each name's value

	formats *literal
	learnt  int // literals

	object, inner Object
	plain         []place // the places in an object that no format matched
}

// A place is a value's extent, as offsets from the starts of two literals.
type place struct {
	from, to             uint8
	fromOffset, toOffset int32
}

// A literal is a node of the tree of formats.
type literal struct {
	head, mask  [2]uint64 // its first 16 bytes
	text        string
	next, other *literal // after the value that follows it; in its stead
	depth       int      // of that value, in the object
	places      []place  // set if it ends a format
}

// Past these, objects take the grammar's time, and that is all.
const (
	maxLiterals = 64 // of a format
	maxLearnt   = 4096
	maxOthers   = 16
	maxLiteral  = 256
)

// A path is where to find names[index].
type path struct {
	index        int
	outer, inner string
}

// NewRecord chooses the members. The first is one that every object has. The
// name "a/b" is that of the member b of the member a.
func NewRecord(names ...string) *Record {
	r := &Record{names: names, plain: make([]place, len(names))}
	for i, name := range names {
		if outer, inner, nested := strings.Cut(name, "/"); nested {
			r.paths = append(r.paths, path{i, outer, inner})
		}
	}
	return r
}

// Value is that of names[i], or empty if the object has no such member.
func (r *Record) Value(i int) Value {
	p := r.places[i]
	return r.text[r.starts[p.from%maxLiterals]+p.fromOffset : r.starts[p.to%maxLiterals]+p.toOffset]
}

// match returns the index after the object at b[i], or -1 if no format fits.
func (r *Record) match(b []byte, i, depth int) int {
	l := r.formats
	for n := 0; ; n++ {
		head := (*[16]byte)(b[i:])
		low := binary.LittleEndian.Uint64(head[:])
		high := binary.LittleEndian.Uint64(head[8:])
		for ; ; l = l.other {
			if l == nil {
				return -1
			}
			if low&l.mask[0] == l.head[0] && high&l.mask[1] == l.head[1] && (len(l.text) <= 16 || l.tailAt(b[i:])) {
				break
			}
		}
		r.starts[n%maxLiterals] = int32(i)
		i += len(l.text)
		if l.next == nil {
			r.text = b
			r.places = l.places
			return i
		}
		switch c, value := b[i], i; {
		case c == '"':
			i = skipPlain(b, i+1)
			if b[i] == '"' {
				i++
			} else {
				i = finishString(b, i)
			}
		case c-'1' <= 8:
			i = skipDigits(b, i)
			if b[i] == '.' || b[i]|0x20 == 'e' {
				i = skipNumber(b, value)
			}
		default:
			i = skipValue(b, i, depth+l.depth)
		}
		if i < 0 {
			return -1
		}
		l = l.next
	}
}

// tailAt compares by words, the last of which may overlap the one before.
func (l *literal) tailAt(b []byte) bool {
	text := l.text
	if len(b) < len(text) {
		return false
	}
	for i := 16; i+8 < len(text); i += 8 {
		if string(b[i:i+8]) != text[i:i+8] {
			return false
		}
	}
	last := len(text) - 8
	return string(b[last:last+8]) == text[last:last+8]
}

// choose takes the members from r.object.
func (r *Record) choose() {
	o := &r.object
	r.text = o.text
	r.places = r.plain
	r.starts[0] = 0
	clear(r.plain)
	for i, m := range o.members {
		if n := slices.Index(r.names, string(o.Key(i))); n >= 0 && !strings.Contains(r.names[n], "/") {
			r.plain[n] = place{fromOffset: m.value, toOffset: m.valueEnd}
		}
		if r.looksInside(o.Key(i)) {
			r.chooseInside(string(o.Key(i)), m)
		}
	}
}

func (r *Record) looksInside(key []byte) bool {
	return slices.ContainsFunc(r.paths, func(p path) bool { return p.outer == string(key) })
}

func (r *Record) chooseInside(key string, outer member) {
	r.inner.members = r.inner.members[:0]
	if r.text[outer.value] == '{' {
		r.inner.split(r.text, int(outer.value), 0)
	}
	for _, p := range r.paths {
		if p.outer != key {
			continue
		}
		r.plain[p.index] = place{}
		for i, m := range r.inner.members {
			if string(r.inner.Key(i)) == p.inner {
				r.plain[p.index] = place{fromOffset: m.value, toOffset: m.valueEnd}
			}
		}
	}
}

// learn adds the format of the object just chosen, which is b[start:end]. The
// members of its members are values of the format too; all deeper is within one.
func (r *Record) learn(b []byte, start, end int) {
	if r.learnt >= maxLearnt {
		return
	}
	type piece struct {
		from, to int32
		depth    int
	}
	pieces := make([]piece, 0, maxLiterals)
	from := int32(start)
	for i, m := range r.object.members {
		if b[m.value] != '{' && r.looksInside(r.object.Key(i)) {
			return // an object could stand for this value, and its members would be missed
		}
		values := []member{m}
		depth := 1
		if b[m.value] == '{' {
			r.inner.split(b, int(m.value), 0)
			values = r.inner.members
			depth = 2
		}
		for _, v := range values {
			pieces = append(pieces, piece{from, v.value, depth})
			from = v.valueEnd
		}
	}
	pieces = append(pieces, piece{from, int32(end), 0})
	tooLong := func(p piece) bool { return p.to-p.from > maxLiteral }
	if len(pieces) > maxLiterals || slices.ContainsFunc(pieces, tooLong) {
		return
	}
	locate := func(i int32) (uint8, int32) {
		n := slices.IndexFunc(pieces, func(p piece) bool { return p.to >= i })
		return uint8(n), i - pieces[n].from
	}
	places := make([]place, len(r.names))
	for i, p := range r.plain {
		if p.toOffset > 0 {
			places[i].from, places[i].fromOffset = locate(p.fromOffset)
			places[i].to, places[i].toOffset = locate(p.toOffset)
		}
	}

	// A branch is linked in whole, so that every path ends in a format.
	link := &r.formats
	for n, p := range pieces {
		others := 0
		for ; *link != nil && (*link).text != string(b[p.from:p.to]); link = &(*link).other {
			others++
		}
		if *link != nil {
			link = &(*link).next
			continue
		}
		if others >= maxOthers {
			return
		}
		for _, p := range pieces[n:] {
			*link = newLiteral(b[p.from:p.to], p.depth)
			if p.depth == 0 {
				(*link).places = places
			}
			link = &(*link).next
			r.learnt++
		}
		return
	}
}

func newLiteral(text []byte, depth int) *literal {
	l := &literal{text: string(text), depth: depth}
	for i, c := range text[:min(len(text), 16)] {
		l.head[i/8] |= uint64(c) << (i % 8 * 8)
		l.mask[i/8] |= 0xff << (i % 8 * 8)
	}
	return l
}
