package flightrec

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/maphash"
	"math/bits"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nccltune/nccltune/analyzer/internal/rankset"
)

// An extractor turns plain data into a Dump. A small pickle can refer to one
// large value a great many times, so all that is looked at is counted.
type extractor struct {
	*Reader
	budget int
	calls  map[string]*Call
	key    []byte
}

func (r *Reader) extract(root *value, pickle bool) (*Dump, error) {
	x := extractor{Reader: r, budget: 8 * r.mostValues(), calls: map[string]*Call{}}
	d := &Dump{
		Version: x.text(root.get("version")), Pickle: pickle, Groups: map[string]Group{}, Status: map[int64]Status{},
	}
	for pair := range slices.Chunk(root.get("pg_config").of(kindDict), 2) {
		name := x.text(pair[0])
		config := x.dict(pair[1])
		d.Groups[name] = Group{name, description(x.text(config.get("desc"))), x.members(config.get("ranks"))}
	}
	for pair := range slices.Chunk(root.get("pg_status").of(kindDict), 2) {
		status := x.dict(pair[1])
		d.Status[pair[0].int(-1)] = Status{
			status.get("last_enqueued_collective").int(-1), status.get("last_completed_collective").int(-1),
		}
	}
	entries := root.get("entries").of(kindList)
	if len(entries) > r.mostValues()/32 {
		return nil, errTooManyValues
	}
	d.Entries = make([]Entry, 0, len(entries))
	for i, v := range entries {
		e, ok := x.entry(x.dict(v), i)
		if x.budget < 0 {
			break
		}
		if !ok {
			return nil, fmt.Errorf("%w: its entry %d names no operation", ErrNotDump, i)
		}
		d.Entries = append(d.Entries, e)
	}
	if x.budget < 0 {
		return nil, errTooManyValues
	}
	slices.SortStableFunc(d.Entries, func(a, b Entry) int { return cmp.Compare(a.Record, b.Record) })
	return d, nil
}

// spend reports whether n more steps may be taken.
func (x *extractor) spend(n int) bool {
	x.budget -= n
	return x.budget >= 0
}

func (x *extractor) list(v *value) []*value {
	if items := v.of(kindList); x.spend(len(items)) {
		return items
	}
	return nil
}

func (x *extractor) dict(v *value) *value {
	if x.spend(len(v.of(kindDict)) / 2) {
		return v
	}
	return nil
}

func (x *extractor) text(v *value) string {
	const longest = 1 << 10
	text := v.string()
	x.spend(min(len(text), longest) / 64)
	return text[:min(len(text), longest)]
}

func description(text string) string {
	if text == "undefined" {
		return ""
	}
	return text
}

// members reads "[0, 1, 2]", or a real list.
func (x *extractor) members(v *value) []int {
	text := v.string()
	if list := x.list(v); list != nil {
		parts := make([]string, len(list))
		for i, item := range list {
			parts[i] = strconv.FormatInt(item.int(-1), 10)
		}
		text = strings.Join(parts, ",")
	}
	if !x.spend(len(text)) {
		return nil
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

func (x *extractor) entry(v *value, position int) (Entry, bool) {
	if v.get("profiling_name").string() == "" {
		return Entry{}, false
	}
	state := v.get("state").string()
	return Entry{
		Call:      x.call(v),
		Record:    v.get("record_id").int(int64(position)),
		Seq:       cmp.Or(v.get("collective_seq_id"), v.get("seq_id")).int(0),
		P2PSeq:    v.get("p2p_seq_id").int(0),
		Created:   v.get("time_created_ns").int(0),
		Started:   state == "started" || state == "completed",
		Completed: state == "completed",
		Retired:   v.get("retired").int(0) != 0,
		Stack:     x.stack(v.get("frames")),
	}, true
}

func (x *extractor) call(v *value) *Call {
	group := v.get("process_group")
	name := x.text(v.get("profiling_name"))
	c := Call{
		GroupID: v.get("pg_id").int(0), Group: x.text(group.at(0)), Description: description(x.text(group.at(1))),
		P2P: v.get("is_p2p").int(0) != 0, Peer: -1,
		Timeout: time.Duration(v.get("timeout_ms").int(0)) * time.Millisecond,
	}
	x.key = append(append(append(append(x.key[:0], name...), 0), c.Group...), 0)
	x.key = strconv.AppendBool(binary.AppendVarint(x.key, c.GroupID), c.P2P)
	for _, field := range [...]string{"input_sizes", "input_dtypes", "output_sizes", "output_dtypes"} {
		for _, item := range x.list(v.get(field)) {
			x.key = append(append(x.key, x.text(item)...), ';')
			for _, size := range x.list(item) {
				x.key = append(strconv.AppendInt(x.key, size.int(0), 10), ',')
			}
		}
		x.key = append(x.key, 0)
	}
	if known := x.calls[string(x.key)]; known != nil {
		return known
	}
	x.spend(4 * len(x.key)) // since it is kept
	if c.Group == "" {      // early versions give groups no name
		c.Group = strconv.FormatInt(c.GroupID, 10)
	}
	c.parseName(name)
	c.Inputs = x.tensors(v.get("input_sizes"), v.get("input_dtypes"))
	c.Outputs = x.tensors(v.get("output_sizes"), v.get("output_dtypes"))
	kept := new(c)
	x.calls[string(x.key)] = kept
	return kept
}

// parseName reads "nccl:all_reduce", "nccl:send 0->3" or "nccl:recv 2<-3".
func (c *Call) parseName(name string) {
	c.Name = name
	if backend, rest, ok := strings.Cut(name, ":"); ok {
		c.Backend = backend
		name = rest
	}
	var ends string
	c.Op, ends, _ = strings.Cut(name, " ")
	if c.Op != "send" && c.Op != "recv" {
		return
	}
	c.P2P = true
	if arrow := strings.LastIndexAny(ends, "->"); arrow > 0 {
		if peer, err := strconv.Atoi(ends[arrow+1:]); err == nil && peer >= 0 && peer <= rankset.MaxRank {
			c.Peer = peer
		}
	}
}

func (x *extractor) tensors(shapes, dtypes *value) []Tensor {
	var tensors []Tensor
	for i, shape := range x.list(shapes) {
		t := Tensor{Dtype: x.text(dtypes.at(i))}
		for _, size := range x.list(shape) {
			t.Shape = append(t.Shape, size.int(0))
		}
		tensors = append(tensors, t)
	}
	return tensors
}

var stackSeed = maphash.MakeSeed()

// stack is known by a hash, since a job has few stacks and each has millions of
// uses. A pickle shares its frames, so each is hashed once.
func (x *extractor) stack(v *value) []Frame {
	const deepest = 256
	items := x.list(v)
	items = items[:min(len(items), deepest)]
	if len(items) == 0 {
		return nil
	}
	var sum uint64
	for _, item := range items {
		if item.hash == 0 {
			item.hash = maphash.Comparable(stackSeed, x.frame(item))
		}
		sum = bits.RotateLeft64(sum*0x9e3779b97f4a7c15, 29) ^ item.hash
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.stacks == nil {
		x.stacks = map[uint64][]Frame{}
	}
	stack := x.stacks[sum]
	if stack == nil && x.spend(8*len(items)) { // since they are kept
		for _, item := range items {
			stack = append(stack, x.frame(item))
		}
		x.stacks[sum] = stack
	}
	return stack
}

func (x *extractor) frame(v *value) Frame {
	v = x.dict(v)
	return Frame{x.text(v.get("name")), x.text(v.get("filename")), v.get("line").int(0)}
}
