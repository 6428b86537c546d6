package flightrec

import (
	"encoding/binary"
	"strconv"
	"strings"
	"time"

	"github.com/nccltune/nccltune/analyzer/internal/rankset"
	"github.com/nccltune/nccltune/internal/lists"
)

// callKey is equal for entries that have the same Call.
func (x *extractor) callKey(f fields, stackHash uint64) []byte {
	key := binary.LittleEndian.AppendUint64(x.key[:0], stackHash)
	key = x.appendLabel(key, f.get(fieldName))
	for _, number := range [...]field{fieldGroupID, fieldIsP2P, fieldTimeout} {
		key = binary.LittleEndian.AppendUint64(key, uint64(x.int(f.get(number), 0)))
	}
	for _, labels := range [...]field{fieldGroup, fieldInputDtypes, fieldOutputDtypes} {
		for _, item := range x.list(f.get(labels)) {
			key = append(x.appendLabel(key, item), 0)
		}
		key = append(key, 1)
	}
	for _, shapes := range [...]field{fieldInputSizes, fieldOutputSizes} {
		for _, shape := range x.list(f.get(shapes)) {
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

func (x *extractor) call(f fields) *Call {
	const deepest = 256
	frames := x.list(f.get(fieldFrames))
	frames = lists.First(frames, deepest)
	stackHash := x.hashStack(frames)
	key := x.callKey(f, stackHash)
	if known := x.knownCall(key); known != nil {
		return known
	}
	x.spend(len(key)) // since it is kept
	c := &Call{
		GroupID: x.int(f.get(fieldGroupID), 0), Group: x.label(x.at(f.get(fieldGroup), 0)),
		Description: description(x.label(x.at(f.get(fieldGroup), 1))), P2P: x.int(f.get(fieldIsP2P), 0) != 0, Peer: -1,
		Inputs:  x.tensors(f.get(fieldInputSizes), f.get(fieldInputDtypes)),
		Outputs: x.tensors(f.get(fieldOutputSizes), f.get(fieldOutputDtypes)),
		Timeout: time.Duration(x.int(f.get(fieldTimeout), 0)) * time.Millisecond,
		Stack:   x.sharedStack(stackHash, frames),
	}
	if c.Group == "" { // early versions give groups no name
		c.Group = strconv.FormatInt(c.GroupID, 10)
	}
	c.parseName(x.label(f.get(fieldName)))
	if x.budget >= 0 { // or lists were left out of it
		x.keepCall(key, c)
	}
	return c
}

func (r *Reader) knownCall(key []byte) *Call {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.calls[string(key)]
}

func (r *Reader) keepCall(key []byte, c *Call) {
	const mostKept = 1 << 16
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.calls == nil || len(r.calls) > mostKept {
		r.calls = map[string]*Call{}
	}
	r.calls[string(key)] = c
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
