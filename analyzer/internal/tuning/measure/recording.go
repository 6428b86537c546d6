package measure

import (
	"cmp"
	"io"
	"maps"
	"math"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/input"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/calllog"
	"github.com/nccltune/nccltune/internal/nccl"
)

// An Observation is what a recording shows of one size under one set of rules.
type Observation struct {
	Shape
	Bytes  uint64 `json:"bytes"`
	Digest string `json:"digest,omitempty"`
	// Asked says that the tuner was asked about it, and the next four are known.
	Asked bool `json:"asked"`
	// Offered is what every call was offered.
	Offered []nccl.Pair  `json:"offered,omitempty"`
	Own     nccl.Pair    `json:"own"`
	Rule    int          `json:"rule,omitempty"` // its line
	Applied nccl.Setting `json:"applied"`
	// Mixed says that calls of this size were decided in different ways.
	Mixed bool `json:"mixed,omitempty"`
	// Ran is the default setting, and Micros 0, if there are no timings.
	Ran nccl.Setting `json:"ran"`
	// Micros is the median call after the warm-up, on the rank that waited least.
	Micros float64 `json:"time_us,omitempty"`
	Calls  int     `json:"calls,omitempty"`
}

// mostExactSizes is how many sizes of a shape are told apart. A job with more
// has dynamic shapes, and its sizes are put in classes of half an octave.
const mostExactSizes = 64

type (
	observed struct {
		Shape
		bytes  uint64
		digest string
	}
	operation struct {
		comm       uint64
		collective nccl.Collective
		sequence   uint64
	}
	fastest struct {
		shape  Shape
		bytes  uint64
		ran    nccl.Setting
		micros float64
	}
)

// A recording is a folder being read.
type recording struct {
	choices    map[observed]*Observation
	digests    map[uint64]string // by communicator; 0 where NCCL does not name them
	operations map[operation]fastest
	skipped    []diag.Problem
}

// Observe reads the calls and timings in a folder.
func Observe(dir string) (_ []Observation, skipped []diag.Problem, err error) {
	found, err := calllog.Find(dir)
	if err != nil {
		return nil, nil, err
	}
	return observe(found)
}

func observe(found calllog.Files) (_ []Observation, skipped []diag.Problem, err error) {
	r := recording{choices: map[observed]*Observation{}, digests: map[uint64]string{}, operations: map[operation]fastest{}}
	if err := eachFile(found.Calls, r.readCalls); err != nil {
		return nil, nil, err
	}
	if err := eachFile(found.Timings, r.readTimings); err != nil {
		return nil, nil, err
	}
	return r.observations(), r.skipped, nil
}

func eachFile(paths []string, read func(string, io.Reader) error) error {
	for _, path := range paths {
		f, err := input.Open(path)
		if err != nil {
			return err
		}
		if err := cmp.Or(read(path, f), f.Close()); err != nil {
			return err
		}
	}
	return nil
}

func (r *recording) readCalls(name string, in io.Reader) error {
	calls, err := calllog.NewCalls(name, in)
	if err != nil {
		return err
	}
	for calls.Next() {
		c := calls.Call()
		r.digests[c.Comm] = c.Digest
		if !c.Decides() {
			continue
		}
		key := observed{NewShape(c.Collective, c.Nodes, c.Ranks), c.Bytes, c.Digest}
		r.choose(key, Observation{Offered: c.Offered, Own: c.Own, Rule: c.Rule, Applied: c.Applied})
		if len(r.choices) > MaxSamples {
			return diag.At(name, calls.Line(), errTooMany)
		}
	}
	r.skipped = append(r.skipped, calls.Skipped()...)
	return calls.Err()
}

func (r *recording) choose(key observed, c Observation) {
	o := r.choices[key]
	if o == nil {
		first := c
		first.Asked, first.Offered = true, slices.Clone(c.Offered)
		r.choices[key] = &first
		return
	}
	o.Mixed = o.Mixed || c.Mixed || o.Applied != c.Applied
	o.Offered = slices.DeleteFunc(o.Offered, func(p nccl.Pair) bool { return !slices.Contains(c.Offered, p) })
}

func (r *recording) readTimings(name string, in io.Reader) error {
	timings, err := calllog.NewTimings(name, in)
	if err != nil {
		return err
	}
	for timings.Next() {
		t := timings.Timing()
		if !t.Collective.Tunable() || !t.HasSequence || t.Bytes == 0 {
			continue
		}
		key := operation{t.Comm, t.Collective, t.Sequence}
		if before, seen := r.operations[key]; !seen || t.Micros > 0 && (t.Micros < before.micros || before.micros == 0) {
			r.operations[key] = fastest{NewShape(t.Collective, t.Nodes, t.Ranks), t.Bytes, t.Setting, t.Micros}
		}
		if len(r.operations) > MaxSamples {
			return diag.At(name, timings.Line(), diag.Problem{Cause: errTooMany.Cause, Cure: "record a shorter run"})
		}
	}
	r.skipped = append(r.skipped, timings.Skipped()...)
	return timings.Err()
}

// classes returns what maps a size to the one that stands for it.
func (r *recording) classes() func(Shape, uint64) uint64 {
	sizes := map[Shape]map[uint64]bool{}
	for _, op := range r.operations {
		if sizes[op.shape] == nil {
			sizes[op.shape] = map[uint64]bool{}
		}
		sizes[op.shape][op.bytes] = true
	}
	return func(shape Shape, bytes uint64) uint64 {
		if len(sizes[shape]) <= mostExactSizes || bytes == 0 {
			return bytes
		}
		return uint64(math.Round(math.Exp2(math.Round(2*math.Log2(float64(bytes))) / 2)))
	}
}

func (r *recording) observations() []Observation {
	class, exact := r.classes(), r.choices
	r.choices = map[observed]*Observation{}
	for _, key := range slices.SortedFunc(maps.Keys(exact), observed.compare) {
		r.choose(observed{key.Shape, class(key.Shape, key.bytes), key.digest}, *exact[key])
	}
	inOrder := slices.SortedFunc(maps.Keys(r.operations), func(a, b operation) int {
		return cmp.Or(cmp.Compare(a.sequence, b.sequence), cmp.Compare(a.comm, b.comm))
	})
	timed := map[observed][]fastest{}
	for _, id := range inOrder {
		op := r.operations[id]
		key := observed{op.shape, class(op.shape, op.bytes), cmp.Or(r.digests[id.comm], r.digests[0])}
		if timed[key] = append(timed[key], op); r.choices[key] == nil {
			r.choices[key] = &Observation{Own: nccl.DefaultPair, Applied: nccl.DefaultSetting}
		}
	}
	var all []Observation
	for _, key := range slices.SortedFunc(maps.Keys(r.choices), observed.compare) {
		o := *r.choices[key]
		o.Shape, o.Bytes, o.Digest, o.Calls = key.Shape, key.bytes, key.digest, len(timed[key])
		o.Ran, o.Micros = typical(timed[key])
		all = append(all, o)
	}
	return all
}

func (a observed) compare(b observed) int {
	return cmp.Or(a.Shape.Compare(b.Shape), cmp.Compare(a.bytes, b.bytes), cmp.Compare(a.digest, b.digest))
}

// typical drops the first fifth of the calls, and at least one, as warm-up.
func typical(calls []fastest) (ran nccl.Setting, micros float64) {
	if len(calls) == 0 {
		return nccl.DefaultSetting, 0
	}
	ran = calls[len(calls)-1].ran
	calls = slices.DeleteFunc(slices.Clone(calls[max(len(calls)/5, 1):]), func(c fastest) bool { return c.micros == 0 })
	if len(calls) == 0 {
		return ran, 0
	}
	slices.SortStableFunc(calls, func(a, b fastest) int { return cmp.Compare(a.micros, b.micros) })
	return calls[len(calls)/2].ran, calls[len(calls)/2].micros
}

// readRecording makes one sample of each size: a job's calls are no more
// independent than a benchmark's iterations.
func (set *Set) readRecording(dir string, found calllog.Files) error {
	set.Files = slices.Concat(set.Files, found.Calls, found.Timings, found.Communication)
	all, skipped, err := observe(found)
	if err != nil {
		return err
	}
	set.Warnings = append(set.Warnings, skipped...)
	tuned := map[string]bool{}
	for _, o := range all {
		tuned[o.Digest] = tuned[o.Digest] || o.Rule > 0
	}
	var samples []Sample
	unclear, simulated := 0, calllog.IsSimulated(dir)
	for _, o := range all {
		switch {
		case o.Calls == 0:
		case o.Micros == 0 || o.Mixed || !o.Asked && tuned[o.Digest]:
			unclear++
		default:
			s := Sample{Shape: o.Shape, Bytes: o.Bytes, Setting: o.Applied, Ran: o.Ran, Run: dir + "#" + o.Digest, Placement: InJob, Wrong: Unchecked}
			s.SetTime(o.Micros)
			s.Simulated = simulated
			samples = append(samples, s)
		}
	}
	if unclear > 0 {
		set.warn(dir, 0, "skipped "+diag.Count(unclear, "size")+" that ran only once, in a group with others, or under more than one rule", "")
	}
	if len(samples) == 0 {
		return diag.Problem{File: dir, Cause: "the recording has no timings to go by", Cure: "record with `nccltune run --record` on NCCL 2.27 or later"}
	}
	return set.add(dir, samples)
}
