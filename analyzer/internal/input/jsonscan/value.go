package jsonscan

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"iter"
	"math"
	"slices"
	"strconv"
)

// A Value is the text of a valid JSON value, or empty for one that is absent.
// It lies in its Scanner's buffer, and is good until the Scanner moves on.
type Value []byte

// An Object lists the members of a JSON object. It can be filled many times.
type Object struct {
	text        []byte
	members     []member
	escapedKeys bool
}

type member struct{ key, keyEnd, value, valueEnd int32 }

// split fills o from the object at b[i]; its result is skipObject's.
func (o *Object) split(b []byte, i, depth int) int {
	o.text = b
	o.members = o.members[:0]
	o.escapedKeys = false
	return skipObject(b, i, depth, o)
}

// Len is the number of members.
func (o *Object) Len() int { return len(o.members) }

// Key is the name of member i.
func (o *Object) Key(i int) []byte {
	if o.escapedKeys {
		return o.unescapeKey(i)
	}
	return o.text[o.members[i].key:o.members[i].keyEnd]
}

func (o *Object) unescapeKey(i int) []byte {
	return Value(o.text[o.members[i].key-1 : o.members[i].keyEnd+1]).Bytes()
}

// Value is the value of member i.
func (o *Object) Value(i int) Value { return o.text[o.members[i].value:o.members[i].valueEnd] }

// Get returns the value of the last member with that name.
func (o *Object) Get(key string) Value {
	for i := len(o.members) - 1; i >= 0; i-- {
		if string(o.Key(i)) == key {
			return o.Value(i)
		}
	}
	return nil
}

// Split lists v's members in o: none, unless v is an object.
func (v Value) Split(o *Object) {
	o.members = o.members[:0]
	if len(v) > 0 && v[0] == '{' {
		o.split(v.padded(), 0, 0)
	}
}

// padded lets the grammar look past the end of v. What is there does not
// matter, since a valid container is known to end before it.
func (v Value) padded() []byte {
	if cap(v)-len(v) >= padding {
		return v[:len(v)+padding]
	}
	return append(bytes.Clone(v), make([]byte, padding)...)
}

// IsArray reports whether v is one.
func (v Value) IsArray() bool { return len(v) > 0 && v[0] == '[' }

// Elements yields those of an array, and nothing of any other value.
func (v Value) Elements() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		if !v.IsArray() {
			return
		}
		b := v.padded()
		for i := skipSpace(b, 1); b[i] != ']'; {
			end := skipValue(b, i, 0)
			if !yield(b[i:end]) {
				return
			}
			i = skipSpace(b, end)
			if b[i] == ',' {
				i = skipSpace(b, i+1)
			}
		}
	}
}

// Bytes is the content of a string, nothing for null, and the JSON text of any
// other value.
func (v Value) Bytes() []byte {
	switch {
	case len(v) == 0 || v[0] == 'n':
		return nil
	case v[0] != '"':
		return v
	case bytes.IndexByte(v, '\\') < 0:
		return v[1 : len(v)-1]
	}
	var s string
	_ = json.Unmarshal(v, &s) // v is a valid string
	return []byte(s)
}

// String is Bytes, copied.
func (v Value) String() string { return string(v.Bytes()) }

// Int reads a whole number, whether written as 8, 8.0 or "8".
func (v Value) Int() (int64, bool) { return v.Scaled(0) }

// Scaled reads a number, quoted or not, times ten to the power of decimals. In
// plain notation it is exact for all that fits an int64, which a float64 is
// not; further digits are rounded.
func (v Value) Scaled(decimals int) (int64, bool) {
	if len(v) > 0 && v[0] == '"' {
		v = v.Bytes()
	}
	const most = (math.MaxInt64 - 10) / 10
	digits := v
	if len(v) > 0 && v[0] == '-' {
		digits = v[1:]
	}
	var n int64
	i := 0
	for ; i+8 <= min(len(digits), 16); i += 8 {
		eight, ok := eightDigits(digits[i:])
		if !ok {
			break
		}
		n = n*1e8 + eight
	}
	for ; i < len(digits) && isDigit(digits[i]) && n <= most; i++ {
		n = n*10 + int64(digits[i]-'0')
	}
	if i == 0 {
		return 0, false
	}
	fraction := digits[i:]
	if len(fraction) > 0 {
		if fraction[0] != '.' || slices.ContainsFunc(fraction[1:], func(c byte) bool { return !isDigit(c) }) {
			return scaledFloat(v, decimals)
		}
		fraction = fraction[1:]
	}
	for i := range decimals {
		if n > most {
			return 0, false
		}
		n *= 10
		if i < len(fraction) {
			n += int64(fraction[i] - '0')
		}
	}
	if decimals < len(fraction) && fraction[decimals] >= '5' {
		n++
	}
	if len(digits) < len(v) {
		n = -n
	}
	return n, true
}

// eightDigits converts them as one word, since a trace is full of long timestamps.
func eightDigits(b []byte) (n int64, ok bool) {
	const ones = 0x0101010101010101
	word := binary.LittleEndian.Uint64(b) - '0'*ones
	if (word|(word+(0x80-10)*ones))&(0x80*ones) != 0 {
		return 0, false
	}
	word = (word*10 + word>>8) & 0x00ff00ff00ff00ff
	word = (word*100 + word>>16) & 0x0000ffff0000ffff
	return int64(uint32(word*10_000 + word>>32)), true
}

func scaledFloat(v Value, decimals int) (int64, bool) {
	f, err := strconv.ParseFloat(string(v), 64)
	f = math.Round(f * math.Pow10(decimals))
	if err != nil || math.Abs(f) >= math.MaxInt64 {
		return 0, false
	}
	return int64(f), true
}
