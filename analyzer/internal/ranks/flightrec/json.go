package flightrec

import "github.com/nccltune/nccltune/analyzer/internal/input/jsonscan"

// jsonDepth is deeper than any field of a dump.
const jsonDepth = 6

type jsonBuilder struct {
	*tree
	left    int // how many more values there may be
	objects [jsonDepth]jsonscan.Object
	texts   map[string]value
	stack   []value
}

func parseJSON(t *tree, data []byte, most int) (value, error) {
	v, err := new(jsonscan.Document).Parse(data)
	if err != nil {
		return 0, err
	}
	t.reset(nil)
	b := jsonBuilder{tree: t, left: most, texts: map[string]value{}}
	root := b.build(v, 0)
	if b.left < 0 {
		return 0, errTooManyValues
	}
	return root, nil
}

func (b *jsonBuilder) build(v jsonscan.Value, depth int) value {
	if v[0] == '"' {
		return b.addText(v.Bytes())
	}
	b.left--
	base := len(b.stack)
	switch {
	case depth == jsonDepth:
	case v[0] == '{':
		o := &b.objects[depth]
		v.Split(o)
		for i := 0; i < o.Len() && b.left >= 0; i++ {
			key := b.addText(o.Key(i))
			item := b.build(o.Value(i), depth+1)
			b.stack = append(b.stack, key, item)
		}
		return b.popContainer(kindDict, base)
	case v[0] == '[':
		for element := range v.Elements() {
			item := b.build(element, depth+1)
			b.stack = append(b.stack, item)
			if b.left < 0 {
				break
			}
		}
		return b.popContainer(kindList, base)
	case v[0] == 't':
		return integer(1)
	default:
		if n, ok := v.Int(); ok {
			return integer(n)
		}
	}
	return 0
}

func (b *jsonBuilder) popContainer(k kind, base int) value {
	v := b.addContainer(k, b.stack[base:])
	b.stack = b.stack[:base]
	return v
}

func (b *jsonBuilder) addText(text []byte) value {
	b.left--
	v, ok := b.texts[string(text)]
	if !ok {
		v = b.add(node{kind: kindText, start: uint32(len(b.text)), length: uint32(len(text))})
		b.text = append(b.text, text...)
		b.texts[string(text)] = v
	}
	return v
}
