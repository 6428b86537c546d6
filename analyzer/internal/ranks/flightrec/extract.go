package flightrec

import (
	"bytes"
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

// An extractor turns plain data into a Dump, and keeps its memory and what it has
// met for the next. A small pickle can refer to one large value a great many
// times, so all that is looked at is counted.
type extractor struct {
	*Reader
	tree
	data      bytes.Buffer
	unpickler unpickler

	budget      int
	fields      fields
	key         []byte
	calls       map[string]*Call
	frameHashes []uint64
}

func (x *extractor) extract(root value, pickle bool) (*Dump, error) {
	const mostKept = 1 << 16
	x.budget = 8 * x.mostValues()
	if x.calls == nil || len(x.calls) > mostKept {
		x.calls = map[string]*Call{}
	}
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
	if len(entries) > x.mostValues()/32 {
		return nil, errTooManyValues
	}
	d.Entries = make([]Entry, len(entries))
	inOrder := true
	for i, v := range entries {
		ok := x.fill(&d.Entries[i], x.dict(v), i)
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

// fill reports whether v is an entry.
func (x *extractor) fill(e *Entry, v value, position int) bool {
	f := &x.fields
	f.sort(&x.tree, x.of(v, kindDict))
	if len(x.bytes(f[fieldName])) == 0 {
		return false
	}
	state := x.bytes(f[fieldState])
	e.Call = x.call(f)
	e.Record = x.int(f[fieldRecord], int64(position))
	e.Seq = x.int(cmp.Or(f[fieldSeq], f[fieldOldSeq]), 0)
	e.P2PSeq = x.int(f[fieldP2PSeq], 0)
	e.Created = x.int(f[fieldCreated], 0)
	e.Completed = string(state) == "completed"
	e.Started = e.Completed || string(state) == "started"
	e.Retired = x.int(f[fieldRetired], 0) != 0
	return true
}

// callKey is equal for entries that have the same Call.
func (x *extractor) callKey(f *fields, stackHash uint64) []byte {
	key := binary.LittleEndian.AppendUint64(x.key[:0], stackHash)
	key = x.appendLabel(key, f[fieldName])
	for _, number := range [...]field{fieldGroupID, fieldIsP2P, fieldTimeout} {
		key = binary.LittleEndian.AppendUint64(key, uint64(x.int(f[number], 0)))
	}
	for _, labels := range [...]field{fieldGroup, fieldInputDtypes, fieldOutputDtypes} {
		for _, item := range x.list(f[labels]) {
			key = append(x.appendLabel(key, item), 0)
		}
		key = append(key, 1)
	}
	for _, shapes := range [...]field{fieldInputSizes, fieldOutputSizes} {
		for _, shape := range x.list(f[shapes]) {
			sizes := x.list(shape)
			key = binary.LittleEndian.AppendUint32(key, uint32(len(sizes)+1))
			for _, size := range sizes {
				key = binary.LittleEndian.AppendUint64(key, uint64(x.int(size, 0)))
			}
		}
		key = binary.LittleEndian.AppendUint32(key, 0)
	}
	x.key = key
	return key
}

func (x *extractor) call(f *fields) *Call {
	const deepest = 256
	frames := x.list(f[fieldFrames])
	frames = frames[:min(len(frames), deepest)]
	stackHash := x.hashStack(frames)
	key := x.callKey(f, stackHash)
	if known := x.calls[string(key)]; known != nil {
		return known
	}
	x.spend(len(key)) // since it is kept
	c := &Call{
		GroupID: x.int(f[fieldGroupID], 0), Group: x.label(x.at(f[fieldGroup], 0)),
		Description: description(x.label(x.at(f[fieldGroup], 1))), P2P: x.int(f[fieldIsP2P], 0) != 0, Peer: -1,
		Inputs:  x.tensors(f[fieldInputSizes], f[fieldInputDtypes]),
		Outputs: x.tensors(f[fieldOutputSizes], f[fieldOutputDtypes]),
		Timeout: time.Duration(x.int(f[fieldTimeout], 0)) * time.Millisecond,
		Stack:   x.sharedStack(stackHash, frames),
	}
	if c.Group == "" { // early versions give groups no name
		c.Group = strconv.FormatInt(c.GroupID, 10)
	}
	c.parseName(x.label(f[fieldName]))
	if x.budget >= 0 { // or lists were left out of it
		x.calls[string(key)] = c
	}
	return c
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

func (x *extractor) tensors(shapes, dtypes value) []Tensor {
	var tensors []Tensor
	for i, shape := range x.list(shapes) {
		t := Tensor{Dtype: x.label(x.at(dtypes, i))}
		for _, size := range x.list(shape) {
			t.Shape = append(t.Shape, x.int(size, 0))
		}
		tensors = append(tensors, t)
	}
	return tensors
}

var stackSeed = maphash.MakeSeed()

// hashStack stands for a stack, since a job has few and each has millions of
// uses. A pickle shares its frames, so each is hashed once.
func (x *extractor) hashStack(frames []value) (sum uint64) {
	for _, frame := range frames {
		n := x.node(frame)
		if n.frame == 0 {
			x.frameHashes = append(x.frameHashes, x.hashFrame(frame))
			n.frame = uint32(len(x.frameHashes))
		}
		sum = bits.RotateLeft64(sum*0x9e3779b97f4a7c15, 29) ^ x.frameHashes[n.frame-1]
	}
	return sum
}

func (x *extractor) hashFrame(v value) uint64 {
	v = x.dict(v)
	x.key = append(x.appendLabel(x.key[:0], x.get(v, "name")), 0)
	x.key = append(x.appendLabel(x.key, x.get(v, "filename")), 0)
	x.key = binary.LittleEndian.AppendUint64(x.key, uint64(x.int(x.get(v, "line"), 0)))
	return maphash.Bytes(stackSeed, x.key)
}

func (x *extractor) sharedStack(sum uint64, items []value) []Frame {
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

func (x *extractor) frame(v value) Frame {
	v = x.dict(v)
	return Frame{x.label(x.get(v, "name")), x.label(x.get(v, "filename")), x.int(x.get(v, "line"), 0)}
}
