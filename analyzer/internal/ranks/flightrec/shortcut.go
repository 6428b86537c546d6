package flightrec

import "encoding/binary"

// pushPlain is a short cut through the opcodes that only push a number or a
// remembered value, which are most of a dump. It stops at any other, at one
// that would fail, and when the stack is full; and it calls nothing, so that
// its state stays in registers. It returns the new position and stack.
func pushPlain(data []byte, pos int, memo, stack []value) (int, []value) {
	const longest = 10 // LONG1 with its length and 8 bytes
	height := len(stack)
	stack = stack[:cap(stack)]
	for ; pos+longest <= len(data) && height < len(stack); height++ {
		code := (*[longest]byte)(data[pos : pos+longest])
		v := unset
		width := 2
		switch op := code[0]; {
		case op == 'h':
			if int(code[1]) < len(memo) {
				v = memo[code[1]]
			}
		case op == 'K':
			v = integer(int64(code[1]))
		case op == ']' || op == 'e': // the commonest that end a run
		case op == 'M':
			v = integer(int64(binary.LittleEndian.Uint16(code[1:])))
			width = 3
		case op == 'J':
			v = integer(int64(int32(binary.LittleEndian.Uint32(code[1:]))))
			width = 5
		case op == 0x8a && code[1] == 8:
			v = integer(int64(binary.LittleEndian.Uint64(code[2:])))
			width = 10
		case op == 0x88 || op == 0x89:
			v = integer(int64(0x89 - op))
			width = 1
		case op == 'N':
			v = 0
			width = 1
		case op == 'j':
			if index := uint64(binary.LittleEndian.Uint32(code[1:])); index < uint64(len(memo)) {
				v = memo[index]
			}
			width = 5
		}
		if v == unset {
			break
		}
		stack[height] = v
		pos += width
	}
	return pos, stack[:height]
}

// runCommon is a short cut through plain values and the lists of them. It stops
// before any other opcode, and before any that would fail. It returns the values made.
func (u *unpickler) runCommon(most int) (made int) {
	data := u.text
	for made < most {
		height := len(u.stack)
		u.pos, u.stack = pushPlain(data, u.pos, u.memo, u.stack)
		made += len(u.stack) - height
		switch rest := data[u.pos:]; {
		case len(rest) < 2:
			return made
		case rest[0] == ']' && rest[1] == '(' && len(u.marks) < MaxDepth:
			u.push(u.add(node{kind: kindList}))
			u.marks = append(u.marks, len(u.stack))
			u.pos += 2
			made++
		case rest[0] == 'e' && len(u.marks) > 0:
			mark := u.marks[len(u.marks)-1]
			if mark < 1 || mark > len(u.stack) || u.node(u.stack[mark-1]).kind != kindList {
				return made
			}
			u.extend(u.node(u.stack[mark-1]), u.stack[mark:])
			u.stack = u.stack[:mark]
			u.marks = u.marks[:len(u.marks)-1]
			u.pos++
		default:
			return made
		}
	}
	return made
}
