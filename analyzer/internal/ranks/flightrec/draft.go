package flightrec

import "encoding/binary"

// draftTemplate parses the next dictionary into t, and returns the length of its opcodes, or
// zero if it is not plain. It leaves the position, the stack and the memo as they are.
func (u *unpickler) draftTemplate(t *template) (length int) {
	*t = template{numbers: t.numbers[:0], items: t.items[:0], values: 1}
	code := u.text[u.pos:min(u.pos+longestTemplate, len(u.text))]
	var lists [2]int // where each open one begins among the items
	depth := 0
	fixedFrom := 0     // the position after the last number
	firstPairable := 0 // a number of the template cannot go into a pair
	for pos := len("}("); ; {
		before := len(t.items)
		t.items, pos = appendRemembered(t.items, code, pos, u.memo)
		t.values += len(t.items) - before
		if pos+2 > len(code) {
			return 0
		}
		v, width := readNumber(code[pos:])
		switch op := code[pos]; {
		case width > 0 && depth == 0:
			t.numbers = append(t.numbers, number{code[fixedFrom:pos], len(t.items)})
			fixedFrom = pos + width
			firstPairable = len(t.items) + 1
		case width > 0:
		case op == ']' && code[pos+1] == '(' && depth < len(lists):
			lists[depth] = len(t.items)
			depth++
			pos += 2
			continue
		case op == 'e' && depth > 0:
			depth--
			v = t.popList(u.tree, lists[depth]) //nolint:gosec // depth stays within lists
		case op == 0x86 && depth == 0 && len(t.items)-2 >= firstPairable: // TUPLE2
			v = t.popList(u.tree, len(t.items)-2)
		case op == 'N':
			v = 0
		case op == 0x88 || op == 0x89:
			v = boolean(op)
		case op == 'u' && depth == 0 && len(t.items)%2 == 0:
			t.tail = code[fixedFrom : pos+1]
			return pos + 1
		default:
			return 0
		}
		t.items = append(t.items, v)
		t.values++
		pos += max(width, 1)
	}
}

func (t *template) popList(into *tree, from int) value {
	list := into.addContainer(kindList, t.items[from:])
	t.items = t.items[:from]
	return list
}

// appendRemembered takes a run of references to the memo, and returns the position after
// it. It stops before one that would fail.
func appendRemembered(items []value, code []byte, pos int, memo []value) ([]value, int) {
	for {
		var index uint64
		var width int
		switch {
		case pos+2 <= len(code) && code[pos] == 'h':
			index = uint64(code[pos+1])
			width = 2
		case pos+5 <= len(code) && code[pos] == 'j':
			index = uint64(binary.LittleEndian.Uint32(code[pos+1:]))
			width = 5
		}
		if width == 0 || index >= uint64(len(memo)) || memo[index] == unset {
			return items, pos
		}
		items = append(items, memo[index])
		pos += width
	}
}

// readNumber knows the forms that PyTorch writes. It has a width of zero for any other opcode.
func readNumber(code []byte) (v value, width int) {
	switch {
	case len(code) >= 2 && code[0] == 'K':
		return integer(int64(code[1])), 2
	case len(code) >= 3 && code[0] == 'M':
		return integer(int64(binary.LittleEndian.Uint16(code[1:]))), 3
	case len(code) >= 5 && code[0] == 'J':
		return integer(int64(int32(binary.LittleEndian.Uint32(code[1:])))), 5
	case len(code) >= 10 && code[0] == 0x8a && code[1] == 8: // LONG1
		return integer(int64(binary.LittleEndian.Uint64(code[2:]))), 10
	case len(code) >= 9 && code[0] == 'G': // a float, which no field that is used holds
		return 0, 9
	}
	return 0, 0
}
