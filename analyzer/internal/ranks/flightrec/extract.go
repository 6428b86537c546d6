package flightrec

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/rankset"
)

// An extractor turns plain data into a Dump, and keeps its memory and what it has
// met for the next. A small pickle can refer to one large value a great many
// times, so all that is looked at is counted.
type extractor struct {
	*Reader
	tree
	data      bytes.Buffer
	unpickler unpickler

	budget      int
	key         []byte
	layouts     []layout // by the id of a template
	frameHashes []uint64
}

func (x *extractor) extract(root value, pickle bool, mostValues int) (*Dump, error) {
	x.budget = 8 * mostValues
	x.layouts = x.layouts[:0]
	x.frameHashes = x.frameHashes[:0]
	d := &Dump{
		Version: x.label(x.get(root, "version")), Pickle: pickle,
		Groups: map[string]Group{}, Status: map[int64]Status{},
	}
	for pair := range slices.Chunk(x.of(x.get(root, "pg_config"), kindDict), 2) {
		name := x.label(pair[0])
		config := x.dict(pair[1])
		d.Groups[name] = Group{name, description(x.label(x.get(config, "desc"))), x.members(x.get(config, "ranks"))}
	}
	for pair := range slices.Chunk(x.of(x.get(root, "pg_status"), kindDict), 2) {
		status := x.dict(pair[1])
		d.Status[x.int(pair[0], -1)] = Status{
			x.int(x.get(status, "last_enqueued_collective"), -1), x.int(x.get(status, "last_completed_collective"), -1),
		}
	}
	entries := x.of(x.get(root, "entries"), kindList)
	if len(entries) > mostValues/32 {
		return nil, errTooManyValues
	}
	d.Entries = make([]Entry, len(entries))
	inOrder := true
	for i, v := range entries {
		ok := x.readEntry(&d.Entries[i], x.dict(v), i)
		if x.budget < 0 {
			break
		}
		if !ok {
			return nil, fmt.Errorf("%w: its entry %d names no operation", ErrNotDump, i)
		}
		inOrder = inOrder && (i == 0 || d.Entries[i-1].Record <= d.Entries[i].Record)
	}
	if x.budget < 0 {
		return nil, errTooManyValues
	}
	if !inOrder {
		slices.SortStableFunc(d.Entries, func(a, b Entry) int { return cmp.Compare(a.Record, b.Record) })
	}
	return d, nil
}

// spend reports whether n more steps may be taken.
func (x *extractor) spend(n int) bool {
	x.budget -= n
	return x.budget >= 0
}

func (x *extractor) list(v value) []value {
	if items := x.of(v, kindList); x.spend(len(items)) {
		return items
	}
	return nil
}

func (x *extractor) dict(v value) value {
	if x.spend(len(x.of(v, kindDict)) / 2) {
		return v
	}
	return 0
}

// longestLabel is as much of a text as is kept.
const longestLabel = 1 << 10

// label is a text, or a number as text.
func (x *extractor) label(v value) string {
	return strings.ToValidUTF8(string(x.appendLabel(nil, v)), "\uFFFD")
}

func (x *extractor) appendLabel(to []byte, v value) []byte {
	if v.isInteger() {
		return strconv.AppendInt(to, x.int(v, 0), 10)
	}
	text := x.bytes(v)
	text = text[:min(len(text), longestLabel)]
	x.spend(len(text) / 64)
	return append(to, text...)
}

func description(text string) string {
	if text == "undefined" {
		return ""
	}
	return text
}

// members reads "[0, 1, 2]", or a real list.
func (x *extractor) members(v value) []int {
	if !x.spend(len(x.bytes(v))) {
		return nil
	}
	text := x.string(v)
	if list := x.list(v); list != nil {
		parts := make([]string, len(list))
		for i, item := range list {
			parts[i] = strconv.FormatInt(x.int(item, -1), 10)
		}
		text = strings.Join(parts, ",")
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if ranks, ok := x.ranks[text]; ok {
		return ranks
	}
	var ranks []int
	for part := range strings.SplitSeq(strings.Trim(text, "[] "), ",") {
		rank, err := strconv.Atoi(strings.TrimSpace(part))
		if err != nil || rank < 0 || rank > rankset.MaxRank {
			return nil
		}
		ranks = append(ranks, rank)
	}
	if x.ranks == nil {
		x.ranks = map[string][]int{}
	}
	x.ranks[text] = ranks
	return ranks
}
