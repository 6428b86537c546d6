// Package policy declares what passes between the two halves of the plugin.
// The table's types mirror those of csrc/lookup.h field for field.
package policy

import "github.com/nccltune/nccltune/internal/nccl"

// Settings are a communicator's shape and the variables as C read them: Go's
// own copy of the environment is from before NCCL applied nccl.conf.
type Settings struct {
	ConfigFile   string
	Digest       string
	Baseline     string // the file of the tuner that is chained to, or empty
	Strict       bool
	Recording    bool
	Nodes, Ranks uint64
	// Getenv gives any other variable, or nothing if it is not set.
	Getenv func(name string) string
}

// A Policy is everything that a communicator needs from Go.
type Policy struct {
	Table    Table
	Digest   string
	Greeting string   // the INFO line
	Warnings []string // new to this process
	Refusal  string   // if set, why init must fail
}

// NumOctaves counts the possible bit lengths of a size, 0 included.
const NumOctaves = 65

// A Table finds the rules for a call in a few loads, however many there are.
//
// The sizes of each collective are cut into segments over which the matching
// rules do not change. A size's bit length picks an octave and its next bits a
// bucket, which names the segment that the bucket starts in; the octave's
// Steps of binary search, usually one, finish the job.
type Table struct {
	Octaves   [nccl.NumTunable][NumOctaves]Octave
	Buckets   []uint32   // indexes into Ends
	Ends      []uint64   // the last size of each segment, with padding for the search
	Shortcuts []Shortcut // for each segment
	First     []Choice   // for each segment, its first rule
	Later     []Choice   // the fallbacks that Next leads to; Later[0] is unused
}

// An Octave holds the sizes of one bit length. A size's bucket is
// Buckets[Base + size>>Shift], wrapping.
type Octave struct {
	Base  uint32
	Shift uint8
	Steps uint8
}

// A Shortcut is a segment's first rule, if that is unconditional and names one
// cell: all that the usual call needs, in a form that stays in the cache.
type Shortcut struct {
	Cell     int8 // or one of the constants below
	Channels int8
}

// What a Shortcut holds in place of a cell.
const (
	NoRule     = -1
	NoShortcut = -2
)

// A Choice is a rule that matches a segment. Line 0 means that none does.
type Choice struct {
	Line      uint32
	Next      uint32 // index into Later, or 0
	PipeOps   int32
	RegBuff   int8
	Algorithm int8
	Protocol  int8
	Channels  int8
}
