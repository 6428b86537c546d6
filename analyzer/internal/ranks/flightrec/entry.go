package flightrec

import "cmp"

// A layout is what the entries of one template have in common.
type layout struct {
	places  places
	call    *Call    // nil until an entry has been read
	numbers [3]value // of that entry
}

// layoutOf makes a new layout for each entry that has no template.
func (x *extractor) layoutOf(entry value) *layout {
	id := int(x.node(entry).template)
	for len(x.layouts) <= id {
		x.layouts = append(x.layouts, layout{})
	}
	l := &x.layouts[id]
	if id == 0 || l.call == nil {
		*l = layout{places: placesOf(&x.tree, x.of(entry, kindDict))}
	}
	return l
}

// readEntry reports whether v is an entry.
func (x *extractor) readEntry(e *Entry, v value, position int) bool {
	l := x.layoutOf(v)
	f := fields{x.of(v, kindDict), &l.places}
	if len(x.bytes(f.get(fieldName))) == 0 {
		return false
	}
	// A template's numbers may differ, and these are the ones that a Call is made of.
	numbers := [...]value{f.get(fieldGroupID), f.get(fieldIsP2P), f.get(fieldTimeout)}
	if l.call == nil || l.numbers != numbers {
		l.call = x.call(f)
		l.numbers = numbers
	}
	state := x.bytes(f.get(fieldState))
	e.Call = l.call
	e.Record = x.int(f.get(fieldRecord), int64(position))
	e.Seq = x.int(cmp.Or(f.get(fieldSeq), f.get(fieldOldSeq)), 0)
	e.P2PSeq = x.int(f.get(fieldP2PSeq), 0)
	e.Created = x.int(f.get(fieldCreated), 0)
	e.Completed = string(state) == "completed"
	e.Started = e.Completed || string(state) == "started"
	e.Retired = x.int(f.get(fieldRetired), 0) != 0
	return true
}
