package torchtrace

import (
	"bytes"
	"errors"
	"io"
	"unicode/utf8"
)

// An event is the text of a trace event on either side of its pid's value.
// It is copied, not encoded again: events are half of a log.
type event struct {
	before, after []byte
	lead          []byte // what an event with no pid needs before the value
}

func (d *decoder) event(payload []byte) (event, error) {
	text, err := d.doc.Parse(payload)
	if err != nil && !utf8.Valid(payload) {
		text, err = d.doc.Parse(bytes.ToValidUTF8(payload, []byte("\uFFFD")))
	}
	if err != nil {
		return event{}, err
	}
	if text[0] != '{' {
		return event{}, errors.New("the trace event is not a JSON object")
	}
	if pid := d.doc.Get("pid"); pid != nil {
		start := cap(text) - cap(pid) // both end where their buffer does
		return event{before: text[:start], after: text[start+len(pid):]}, nil
	}
	e := event{text[:len(text)-1], text[len(text)-1:], []byte(`, "pid": `)}
	if d.doc.Len() == 0 {
		e.lead = e.lead[len(", "):]
	}
	return e, nil
}

var separator = []byte(",\n")

func (e event) write(w io.Writer, pid []byte) error {
	if w == nil {
		return nil
	}
	for _, text := range [...][]byte{separator, e.before, e.lead, pid, e.after} {
		if _, err := w.Write(text); err != nil {
			return err
		}
	}
	return nil
}
