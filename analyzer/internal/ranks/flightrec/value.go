package flightrec

import (
	"math/bits"
	"strconv"
	"strings"
)

type kind uint8

const (
	kindOther kind = iota // null, or a type that no field has
	kindText
	kindList
	kindDict // items are keys and values in turn
)

// A value is plain data from either form of dump: an integer or a boolean, shifted
// left over a set bit; or else twice the index of a node. The zero value is absent.
// A job's dumps have hundreds of millions, so they hold nothing for the collector.
type value int64

// integer is absent for a number beyond 63 bits, which no field holds.
func integer(n int64) value {
	if n<<1>>1 != n {
		return 0
	}
	return value(n<<1 | 1)
}

func (v value) isInteger() bool { return v&1 != 0 }

// A node is a stretch of its tree's text or items.
type node struct {
	start, length uint32
	frame         uint32 // of a stack frame, one more than the index of its hash, once that is known
	template      uint32 // of a dictionary that was read by one, its id
	kind          kind
	field         field // of a text that is a key, once it is known
	grown         bool  // the items have room up to the next power of two
}

// A tree holds the values of one dump, and keeps its memory for the next. A pickle
// may share values and form cycles, so none is walked to its bottom.
type tree struct {
	nodes []node
	items []value
	text  []byte
}

func (t *tree) reset(text []byte) {
	t.nodes = append(t.nodes[:0], node{})
	t.items = t.items[:0]
	t.text = text
}

func (t *tree) add(n node) value {
	t.nodes = append(t.nodes, n)
	return value(len(t.nodes)-1) << 1
}

// node is that of the absent value for an integer.
func (t *tree) node(v value) *node {
	if v.isInteger() {
		v = 0
	}
	return &t.nodes[v>>1]
}

func (t *tree) addContainer(k kind, items []value) value {
	n := node{kind: k}
	t.extend(&n, items)
	return t.add(n)
}

// extend is quick for a container that is filled at once, as nearly all are.
func (t *tree) extend(n *node, items []value) {
	if n.length > 0 {
		t.grow(n, items)
		return
	}
	n.start = uint32(len(t.items))
	n.length = uint32(len(items))
	if len(items) == 1 {
		t.items = append(t.items, items[0])
	} else {
		t.items = append(t.items, items...)
	}
}

// grow moves a container that has outgrown its place to the end.
func (t *tree) grow(n *node, items []value) {
	room := func(length uint32) uint32 { return 1 << bits.Len32(length) }
	length := n.length + uint32(len(items))
	if !n.grown || length >= room(n.length) {
		old := t.items[n.start : n.start+n.length]
		n.start = uint32(len(t.items))
		n.grown = true
		t.items = append(t.items, old...)
		t.items = append(t.items, make([]value, room(length)-n.length)...)
	}
	copy(t.items[n.start+n.length:], items)
	n.length = length
}

// of returns a container's items, or none for a value of another kind.
func (t *tree) of(v value, k kind) []value {
	if n := t.node(v); n.kind == k {
		return t.items[n.start : n.start+n.length]
	}
	return nil
}

func (t *tree) at(v value, i int) value {
	if list := t.of(v, kindList); i < len(list) {
		return list[i]
	}
	return 0
}

func (t *tree) get(v value, key string) value {
	items := t.of(v, kindDict)
	for i := 0; i+1 < len(items); i += 2 {
		if string(t.bytes(items[i])) == key {
			return items[i+1]
		}
	}
	return 0
}

// bytes is empty for what is not text.
func (t *tree) bytes(v value) []byte {
	if n := t.node(v); n.kind == kindText {
		return t.text[n.start : n.start+n.length]
	}
	return nil
}

func (t *tree) string(v value) string {
	if v.isInteger() {
		return strconv.FormatInt(int64(v>>1), 10)
	}
	return strings.ToValidUTF8(string(t.bytes(v)), "\uFFFD")
}

// int reads a number, which JSON dumps may give as text.
func (t *tree) int(v value, absent int64) int64 {
	if v.isInteger() {
		return int64(v >> 1)
	}
	return t.parseInt(v, absent)
}

func (t *tree) parseInt(v value, absent int64) int64 {
	const longest = 20
	if text := t.bytes(v); len(text) > 0 && len(text) <= longest {
		if n, err := strconv.ParseInt(string(text), 10, 64); err == nil {
			return n
		}
	}
	return absent
}
