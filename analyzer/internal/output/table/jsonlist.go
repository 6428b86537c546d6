package table

import (
	"encoding/json"
	"io"
)

// EncodeJSON writes a value as every command does: indented, with <, > and & as they are.
func EncodeJSON[T any](w io.Writer, value T) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// Map converts each item. The result is never nil, so that in JSON no items are
// written as [] and not as null.
func Map[From, To any](items []From, convert func(From) To) []To {
	list := make([]To, len(items))
	for i, item := range items {
		list[i] = convert(item)
	}
	return list
}
