package flightrec

import (
	"errors"
	"fmt"
)

// An unpickler is the stack machine of the opcodes for plain data: those that
// PyTorch writes, and those that Python adds when it saves a dump again. It
// has no way to import or call anything.
type unpickler struct {
	*tree
	pos   int // in the tree's text, which is the pickle itself
	stack []value
	marks []int
	memo  []value
	err   error

	templates templates
	// noTemplates lets a test hold the two ways of reading against each other.
	noTemplates bool
}

var (
	errCutShort  = errors.New("the pickle ends too early")
	errMalformed = errors.New("the pickle is malformed")
)

// unset is a place in the memo that was skipped. No node has that index.
const unset value = -2

// parse makes at most so many values, counting each place in the memo as one.
func (u *unpickler) parse(t *tree, data []byte, most int) (value, error) {
	t.reset(data)
	*u = unpickler{
		tree: t, stack: u.stack[:0], marks: u.marks[:0], memo: u.memo[:0],
		noTemplates: u.noTemplates,
	}
	for u.err == nil {
		if !u.noTemplates && most > len(u.memo) {
			if made := u.pushByTemplate(); made > 0 {
				most -= made
				continue
			}
		}
		height := len(u.stack)
		nodes := len(u.nodes)
		switch op := byte(u.uint(1)); {
		case u.err != nil:
		case op == '.':
			root := u.top()
			return root, u.err
		case most <= len(u.memo):
			return 0, errTooManyValues
		case len(u.marks) > MaxDepth:
			return 0, errTooDeep
		case !u.scalar(op) && !u.container(op) && !u.bookkeeping(op):
			return 0, fmt.Errorf(
				"the pickle holds more than plain data (opcode %#02x at byte %d), and nothing in it was run", op, u.pos)
		}
		if len(u.stack) > height || len(u.nodes) > nodes {
			most--
		}
	}
	return 0, u.err
}

func (u *unpickler) fail(err error) {
	if u.err == nil {
		u.err = err
	}
}

func (u *unpickler) next(n uint64) []byte {
	if n > uint64(len(u.text)-u.pos) {
		u.fail(errCutShort)
		return nil
	}
	u.pos += int(n)
	return u.text[u.pos-int(n) : u.pos]
}

func (u *unpickler) uint(width uint64) (n uint64) {
	for i, b := range u.next(width) {
		n |= uint64(b) << (8 * i)
	}
	return n
}

func (u *unpickler) push(v value) { u.stack = append(u.stack, v) }

func (u *unpickler) pushText(lengthWidth uint64) {
	length := len(u.next(u.uint(lengthWidth)))
	u.push(u.add(node{kind: kindText, start: uint32(u.pos - length), length: uint32(length)}))
}

// boolean reads NEWTRUE and NEWFALSE.
func boolean(op byte) value { return integer(int64(0x89 - op)) }

func (u *unpickler) scalar(op byte) bool {
	switch op {
	case 'N':
		u.push(0)
	case 0x88, 0x89:
		u.push(boolean(op))
	case 'K':
		u.push(integer(int64(u.uint(1))))
	case 'M':
		u.push(integer(int64(u.uint(2))))
	case 'J':
		u.push(integer(int64(int32(u.uint(4)))))
	case 0x8a: // LONG1
		if width := u.uint(1); width <= 8 {
			unused := 64 - 8*width
			u.push(integer(int64(u.uint(width)<<unused) >> unused))
		} else {
			u.next(width)
			u.push(0)
		}
	case 'G': // a float, which no field that is used holds
		u.next(8)
		u.push(0)
	case 'X':
		u.pushText(4)
	case 0x8c: // SHORT_BINUNICODE
		u.pushText(1)
	default:
		return false
	}
	return true
}

func (u *unpickler) container(op byte) bool {
	switch op {
	case '}':
		u.push(u.add(node{kind: kindDict}))
	case ']', ')':
		u.push(u.add(node{kind: kindList}))
	case 't':
		u.push(u.addContainer(kindList, u.popToMark()))
	case 0x85, 0x86, 0x87: // TUPLE1 to TUPLE3
		u.push(u.addContainer(kindList, u.pop(int(op-0x84))))
	case 'a':
		u.extendTop(kindList, u.pop(1))
	case 'e':
		u.extendTop(kindList, u.popToMark())
	case 's':
		u.extendTop(kindDict, u.pop(2))
	case 'u':
		u.extendTop(kindDict, u.popToMark())
	default:
		return false
	}
	return true
}

func (u *unpickler) bookkeeping(op byte) bool {
	switch op {
	case 0x80: // PROTO
		u.next(1)
	case 0x95: // FRAME
		u.next(8)
	case '(':
		u.marks = append(u.marks, len(u.stack))
	case 'q':
		u.remember(u.uint(1))
	case 'r':
		u.remember(u.uint(4))
	case 0x94: // MEMOIZE
		u.remember(uint64(len(u.memo)))
	case 'h':
		u.recall(u.uint(1))
	case 'j':
		u.recall(u.uint(4))
	default:
		return false
	}
	return true
}

// remember expects what every writer does: that indexes count up.
func (u *unpickler) remember(index uint64) {
	const mostSkipped = 256
	if index > uint64(len(u.memo))+mostSkipped {
		u.fail(errMalformed)
		return
	}
	if index < uint64(len(u.memo)) {
		u.templates.forget()
	}
	for uint64(len(u.memo)) <= index {
		u.memo = append(u.memo, unset)
	}
	u.memo[index] = u.top()
}

func (u *unpickler) recall(index uint64) {
	if index >= uint64(len(u.memo)) || u.memo[index] == unset {
		u.fail(errMalformed)
		return
	}
	u.push(u.memo[index])
}

func (u *unpickler) top() value {
	if len(u.stack) == 0 {
		u.fail(errMalformed)
		return 0
	}
	return u.stack[len(u.stack)-1]
}

// pop returns items that are good until the next push.
func (u *unpickler) pop(n int) []value {
	if n < 0 || n > len(u.stack) {
		u.fail(errMalformed)
		return nil
	}
	items := u.stack[len(u.stack)-n:]
	u.stack = u.stack[:len(u.stack)-n]
	return items
}

func (u *unpickler) popToMark() []value {
	if len(u.marks) == 0 {
		u.fail(errMalformed)
		return nil
	}
	mark := u.marks[len(u.marks)-1]
	u.marks = u.marks[:len(u.marks)-1]
	return u.pop(len(u.stack) - mark)
}

func (u *unpickler) extendTop(k kind, items []value) {
	target := u.node(u.top())
	if target.kind != k || k == kindDict && len(items)%2 != 0 {
		u.fail(errMalformed)
		return
	}
	target.template = 0 // which it no longer fits
	u.extend(target, items)
}
