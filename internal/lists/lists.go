// Package lists has the operations on slices that package slices lacks. None changes its arguments.
package lists

import (
	"cmp"
	"iter"
	"slices"
)

// First is the first most items, or all if there are fewer. It shares their memory.
func First[S ~[]T, T any](items S, most int) S { return items[:min(len(items), most)] }

// Distinct has each item once, in ascending order.
func Distinct[T cmp.Ordered](items []T) []T {
	return slices.Compact(slices.Sorted(slices.Values(items)))
}

// Without is the items that are not among the unwanted, in their order.
func Without[S ~[]T, T comparable](items, unwanted S) S {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return slices.Contains(unwanted, item) })
}

// Count is how many items pass a test.
func Count[T any](items []T, test func(T) bool) (n int) {
	for _, item := range items {
		if test(item) {
			n++
		}
	}
	return n
}

// SplitBy cuts the items wherever their key changes. The parts share their memory.
func SplitBy[T any, Key comparable](items []T, key func(T) Key) (parts [][]T) {
	from := 0
	for i, item := range items {
		if i+1 == len(items) || key(items[i+1]) != key(item) {
			parts = append(parts, items[from:i+1])
			from = i + 1
		}
	}
	return parts
}

// GroupBy gathers the items that have the same key. The groups are in the order of their first items.
func GroupBy[T any, Key comparable](items []T, key func(T) Key) [][]T {
	return GroupSeqBy(slices.Values(items), key)
}

// GroupSeqBy is GroupBy for a sequence.
func GroupSeqBy[T any, Key comparable](items iter.Seq[T], key func(T) Key) (groups [][]T) {
	index := map[Key]int{}
	for item := range items {
		k := key(item)
		i, found := index[k]
		if !found {
			i = len(groups)
			index[k] = i
			groups = append(groups, nil)
		}
		groups[i] = append(groups[i], item)
	}
	return groups
}

// Push is append that doubles a full list. append's smaller steps would copy a long one five times over.
func Push[T any](items []T, item T) []T {
	if len(items) == cap(items) {
		items = slices.Grow(items, len(items))
	}
	return append(items, item)
}
