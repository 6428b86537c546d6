package table

// JSONList converts each item to a command's JSON type. The result is never
// nil, so that no items are written as [] and not as null.
func JSONList[From, To any](items []From, convert func(From) To) []To {
	list := make([]To, len(items))
	for i, item := range items {
		list[i] = convert(item)
	}
	return list
}
