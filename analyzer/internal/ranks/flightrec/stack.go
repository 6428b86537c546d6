package flightrec

import (
	"encoding/binary"
	"hash/maphash"
	"math/bits"
)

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
