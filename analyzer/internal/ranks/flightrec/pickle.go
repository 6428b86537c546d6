package flightrec

import (
	"errors"
	"fmt"
	"strings"
)

// An unpickler is the stack machine of the opcodes for plain data: those that
// PyTorch writes, and those that Python adds when it saves a dump again. It
// has no way to import or call anything.
type unpickler struct {
	arena
	data  []byte
	pos   int
	stack []*value
	marks []int
	memo  []*value
	err   error
}

var (
	errCutShort  = errors.New("the pickle ends too early")
	errMalformed = errors.New("the pickle is malformed")
)

func parsePickle(data []byte, most int) (*value, error) {
	u := unpickler{arena: arena{most: most}, data: data}
	for u.err == nil {
		switch op := byte(u.uint(1)); {
		case u.err != nil:
		case op == '.':
			root := u.top()
			return root, u.err
		case u.full():
			return nil, errTooManyValues
		case len(u.marks) > MaxDepth:
			return nil, errTooDeep
		case !u.scalar(op) && !u.container(op) && !u.bookkeeping(op):
			return nil, fmt.Errorf(
				"the pickle holds more than plain data (opcode %#02x at byte %d), and nothing in it was run", op, u.pos)
		}
	}
	return nil, u.err
}

func (u *unpickler) fail(err error) {
	if u.err == nil {
		u.err = err
	}
}

func (u *unpickler) bytes(n uint64) []byte {
	if n > uint64(len(u.data)-u.pos) {
		u.fail(errCutShort)
		return nil
	}
	u.pos += int(n)
	return u.data[u.pos-int(n) : u.pos]
}

func (u *unpickler) uint(width uint64) (n uint64) {
	for i, b := range u.bytes(width) {
		n |= uint64(b) << (8 * i)
	}
	return n
}

func (u *unpickler) push(v value) { u.stack = append(u.stack, u.new(v)) }

func (u *unpickler) pushInt(n int64) { u.push(value{kind: kindInt, n: n}) }

func (u *unpickler) pushText(lengthWidth uint64) {
	u.push(value{kind: kindText, text: strings.ToValidUTF8(string(u.bytes(u.uint(lengthWidth))), "\uFFFD")})
}

func (u *unpickler) scalar(op byte) bool {
	switch op {
	case 'N':
		u.push(value{})
	case 0x88, 0x89: // NEWTRUE, NEWFALSE
		u.pushInt(int64(0x89 - op))
	case 'K':
		u.pushInt(int64(u.uint(1)))
	case 'M':
		u.pushInt(int64(u.uint(2)))
	case 'J':
		u.pushInt(int64(int32(u.uint(4))))
	case 0x8a: // LONG1
		if width := u.uint(1); width <= 8 {
			unused := 64 - 8*width
			u.pushInt(int64(u.uint(width)<<unused) >> unused)
		} else {
			u.bytes(width)
			u.push(value{})
		}
	case 'G': // a float, which no field that is used holds
		u.bytes(8)
		u.push(value{})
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
		u.push(value{kind: kindDict})
	case ']', ')':
		u.push(value{kind: kindList})
	case 't':
		u.push(value{kind: kindList, items: append([]*value{}, u.popToMark()...)})
	case 0x85, 0x86, 0x87: // TUPLE1 to TUPLE3
		u.push(value{kind: kindList, items: append([]*value{}, u.pop(int(op-0x84))...)})
	case 'a':
		u.extend(kindList, u.pop(1))
	case 'e':
		u.extend(kindList, u.popToMark())
	case 's':
		u.extend(kindDict, u.pop(2))
	case 'u':
		u.extend(kindDict, u.popToMark())
	default:
		return false
	}
	return true
}

func (u *unpickler) bookkeeping(op byte) bool {
	switch op {
	case 0x80: // PROTO
		u.bytes(1)
	case 0x95: // FRAME
		u.bytes(8)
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
	for uint64(len(u.memo)) <= index {
		u.memo = append(u.memo, nil)
		u.count++
	}
	u.memo[index] = u.top()
}

func (u *unpickler) recall(index uint64) {
	if index >= uint64(len(u.memo)) || u.memo[index] == nil {
		u.fail(errMalformed)
		return
	}
	u.count++
	u.stack = append(u.stack, u.memo[index])
}

func (u *unpickler) top() *value {
	if len(u.stack) == 0 {
		u.fail(errMalformed)
		return new(value)
	}
	return u.stack[len(u.stack)-1]
}

// pop returns items that are good until the next push.
func (u *unpickler) pop(n int) []*value {
	if n < 0 || n > len(u.stack) {
		u.fail(errMalformed)
		return nil
	}
	items := u.stack[len(u.stack)-n:]
	u.stack = u.stack[:len(u.stack)-n]
	return items
}

func (u *unpickler) popToMark() []*value {
	if len(u.marks) == 0 {
		u.fail(errMalformed)
		return nil
	}
	mark := u.marks[len(u.marks)-1]
	u.marks = u.marks[:len(u.marks)-1]
	return u.pop(len(u.stack) - mark)
}

func (u *unpickler) extend(k kind, items []*value) {
	target := u.top()
	if target.kind != k || k == kindDict && len(items)%2 != 0 {
		u.fail(errMalformed)
		return
	}
	target.items = append(target.items, items...)
}
