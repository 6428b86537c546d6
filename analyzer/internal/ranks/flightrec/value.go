package flightrec

import (
	"strconv"

	"github.com/nccltune/nccltune/analyzer/internal/input/jsonscan"
)

type kind uint8

const (
	kindOther kind = iota // null, or a type that no field has
	kindInt               // booleans too
	kindText
	kindList
	kindDict // items are keys and values in turn
)

// A value is plain data from either form of dump. A nil one is absent. A
// pickle may share values and form cycles, so none is walked to its bottom.
type value struct {
	kind  kind
	n     int64
	text  string
	items []*value
	hash  uint64 // of a stack frame, once it is known
}

func (v *value) get(key string) *value {
	if v == nil || v.kind != kindDict {
		return nil
	}
	for i := 0; i+1 < len(v.items); i += 2 {
		if v.items[i].text == key {
			return v.items[i+1]
		}
	}
	return nil
}

func (v *value) of(k kind) []*value {
	if v == nil || v.kind != k {
		return nil
	}
	return v.items
}

func (v *value) at(i int) *value {
	if list := v.of(kindList); i < len(list) {
		return list[i]
	}
	return nil
}

func (v *value) string() string {
	switch {
	case v == nil:
		return ""
	case v.kind == kindInt:
		return strconv.FormatInt(v.n, 10)
	}
	return v.text
}

// int reads a number, which JSON dumps may give as text.
func (v *value) int(absent int64) int64 {
	if v == nil {
		return absent
	}
	if v.kind == kindInt {
		return v.n
	}
	if n, err := strconv.ParseInt(v.text, 10, 64); err == nil {
		return n
	}
	return absent
}

// An arena allocates values in blocks, and counts them.
type arena struct {
	block       []value
	count, most int
}

func (a *arena) new(v value) *value {
	if len(a.block) == 0 {
		a.block = make([]value, 256)
	}
	p := &a.block[0]
	*p = v
	a.block = a.block[1:]
	a.count++
	return p
}

func (a *arena) full() bool { return a.count > a.most }

// jsonDepth is deeper than any field of a dump.
const jsonDepth = 6

type jsonTree struct {
	arena
	objects [jsonDepth]jsonscan.Object
	texts   map[string]*value
}

func parseJSON(data []byte, most int) (*value, error) {
	v, err := new(jsonscan.Document).Parse(data)
	if err != nil {
		return nil, err
	}
	t := jsonTree{arena: arena{most: most}, texts: map[string]*value{}}
	root := t.build(v, 0)
	if t.full() {
		return nil, errTooManyValues
	}
	return root, nil
}

func (t *jsonTree) build(v jsonscan.Value, depth int) *value {
	if v[0] == '"' {
		return t.text(v.Bytes())
	}
	built := t.new(value{})
	switch {
	case depth == jsonDepth:
	case v[0] == '{':
		built.kind = kindDict
		o := &t.objects[depth]
		v.Split(o)
		built.items = make([]*value, 0, 2*o.Len())
		for i := 0; i < o.Len() && !t.full(); i++ {
			built.items = append(built.items, t.text(o.Key(i)), t.build(o.Value(i), depth+1))
		}
	case v[0] == '[':
		built.kind = kindList
		for item := range v.Elements() {
			built.items = append(built.items, t.build(item, depth+1))
			if t.full() {
				break
			}
		}
	case v[0] == 't':
		built.kind = kindInt
		built.n = 1
	default:
		if n, ok := v.Int(); ok {
			built.kind = kindInt
			built.n = n
		}
	}
	return built
}

func (t *jsonTree) text(text []byte) *value {
	v := t.texts[string(text)]
	if v == nil {
		v = t.new(value{kind: kindText, text: string(text)})
		t.texts[v.text] = v
	} else {
		t.count++
	}
	return v
}
