package flightrec

import (
	"bytes"
	"slices"
)

// A job makes the same calls step after step, and PyTorch spells out each one's stack,
// sizes and types every time. So a dictionary of plain values is parsed once, into a
// template. One that differs from it only in its numbers is read by comparing bytes.
type template struct {
	id      uint32 // counts from 1 in a pickle
	numbers []number
	tail    []byte  // the opcodes after the last number
	items   []value // keys and values in turn
	values  int     // that its opcodes make, those of its lists included
	// next has the templates that last came after this one, the latest first.
	next [2]*template
}

// A number is a place in a template where the dictionaries may differ.
type number struct {
	before []byte // the opcodes since the last number
	item   int
}

// templates are those of one pickle.
type templates struct {
	count     uint32
	byOpcodes map[string]*template
	last      *template
	reused    int
	key       []byte
	draft     template
}

const (
	longestTemplate = 64 << 10
	mostTemplates   = 1 << 12
)

// forget is for a change of the memo that templates refer to.
func (all *templates) forget() {
	all.byOpcodes = nil
	all.last = nil
}

// pushByTemplate takes a dictionary of plain values and lists of them, and returns the
// number of values made. For any other opcodes it does nothing, and returns zero.
func (u *unpickler) pushByTemplate() (values int) {
	if !bytes.HasPrefix(u.text[u.pos:], []byte("}(")) {
		return 0
	}
	all := &u.templates
	if all.last != nil {
		for _, t := range all.last.next {
			if t != nil && u.pushLike(t) {
				all.reused++
				all.last = t
				return t.values
			}
		}
	}
	nodes := len(u.nodes)
	items := len(u.items)
	dropDraft := func() {
		u.nodes = u.nodes[:nodes]
		u.items = u.items[:items]
	}
	length := u.draftTemplate(&all.draft)
	if length == 0 {
		dropDraft()
		return 0
	}
	if known := all.noteDraft(); known != nil {
		dropDraft()
		u.pushLike(known) // which has the same opcodes, so it fits
	} else {
		u.push(u.addContainer(kindDict, all.draft.items))
		u.pos += length
	}
	return all.draft.values
}

// pushLike reports whether the next opcodes fit t. The dictionary shares t's lists, which
// nothing can change: they are neither on the stack nor in the memo.
func (u *unpickler) pushLike(t *template) bool {
	start := len(u.items)
	u.items = append(u.items, t.items...)
	length := t.match(u.text[u.pos:], u.items[start:])
	if length == 0 {
		u.items = u.items[:start]
		return false
	}
	u.pos += length
	u.push(u.add(node{kind: kindDict, start: uint32(start), length: uint32(len(t.items)), template: t.id}))
	return true
}

// match puts the numbers of a dictionary among its items, and returns the length
// of its opcodes, or zero if they do not fit t.
func (t *template) match(code []byte, items []value) (length int) {
	for i := range t.numbers {
		n := &t.numbers[i]
		if !bytes.HasPrefix(code[length:], n.before) {
			return 0
		}
		length += len(n.before)
		v, width := readNumber(code[length:])
		if width == 0 {
			return 0
		}
		items[n.item] = v
		length += width
	}
	if !bytes.HasPrefix(code[length:], t.tail) {
		return 0
	}
	return length + len(t.tail)
}

func (t *template) appendOpcodes(to []byte) []byte {
	for _, n := range t.numbers {
		to = append(append(to, n.before...), "K\x00"...)
	}
	return append(to, t.tail...)
}

// noteDraft returns the known template that the draft equals, or nil. It keeps new
// ones only as long as that pays, since the sizes of some jobs never repeat.
func (all *templates) noteDraft() (known *template) {
	const keptOnTrust = 256
	all.key = all.draft.appendOpcodes(all.key[:0])
	known = all.byOpcodes[string(all.key)]
	t := known
	switch {
	case known != nil:
		all.reused++
	case int(all.count) < min(keptOnTrust+all.reused, mostTemplates):
		t = all.keepDraft()
	}
	if t != nil && all.last != nil {
		all.last.next = [2]*template{t, all.last.next[0]}
	}
	all.last = t
	return known
}

func (all *templates) keepDraft() *template {
	all.count++
	kept := all.draft
	kept.id = all.count
	kept.numbers = slices.Clone(kept.numbers)
	kept.items = slices.Clone(kept.items)
	if all.byOpcodes == nil {
		all.byOpcodes = map[string]*template{}
	}
	all.byOpcodes[string(all.key)] = &kept
	return &kept
}
