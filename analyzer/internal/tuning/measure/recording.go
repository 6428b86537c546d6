package measure

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/input"
	"github.com/nccltune/nccltune/analyzer/internal/input/recording"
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
	// Micros is the median call after the warm-up, on the rank that waited least. Calls
	// that NCCL added up before it asked the tuner are one call of that size.
	Micros float64 `json:"time_us,omitempty"`
	Calls  int     `json:"calls,omitempty"`
	// Untimed is why Micros is 0, if the recording says.
	Untimed string `json:"untimed,omitempty"`
}

// mostExactSizes is how many sizes of a shape are told apart. A job with more
// has dynamic shapes, and its sizes are put in classes of half an octave.
const mostExactSizes = 64

// A sizeKey is what one Observation is of.
type sizeKey struct {
	Shape
	bytes  uint64
	digest string
}

func (k sizeKey) compare(l sizeKey) int {
	return cmp.Or(k.Shape.Compare(l.Shape), cmp.Compare(k.bytes, l.bytes), cmp.Compare(k.digest, l.digest))
}

// A timedCall is an operation, or a group that the tuner saw as one.
type timedCall struct {
	sizeKey
	comm     string
	sequence uint64
	ran      nccl.Setting
	micros   float64
	untimed  string
}

// An observer takes what the reader of recordings hands out.
type observer struct {
	choices  map[sizeKey]*Observation
	digests  map[string]string // by communicator; 0x0 where NCCL does not name them
	origin   *calllog.Origin   // of the last call
	calls    []timedCall
	overflow bool
	// everything takes in the calls that no tuner sees, and times each call of a group by its share.
	everything bool
}

// Observe reads the calls and timings in a folder.
func Observe(dir string) (_ []Observation, warnings []diag.Problem, err error) {
	return new(observer).observeFolder(dir)
}

// ObserveAll is Observe for all of a job's communication, and not only what a rule can reach.
// Sends and receives are not joined across ranks, so their time is that of the median rank.
func ObserveAll(dir string) (_ []Observation, warnings []diag.Problem, err error) {
	return (&observer{everything: true}).observeFolder(dir)
}

func (o *observer) observeFolder(dir string) (_ []Observation, warnings []diag.Problem, err error) {
	found, err := calllog.Find(dir)
	if err != nil {
		return nil, nil, err
	}
	return o.observe(dir, found)
}

func (o *observer) observe(dir string, found calllog.Files) (_ []Observation, warnings []diag.Problem, err error) {
	o.choices = map[sizeKey]*Observation{}
	o.digests = map[string]string{}
	reader := recording.NewReader(o)
	defer reader.Close()
	for i, path := range slices.Concat(found.Calls, found.Timings) {
		text, err := input.Open(path)
		if err != nil {
			return nil, nil, err
		}
		read := reader.AddTimings
		if i < len(found.Calls) {
			read = reader.ReadCalls
		}
		if err := read(&recording.File{Path: path}, text); err != nil {
			return nil, nil, err
		}
	}
	result, err := reader.Finish()
	if o.overflow {
		err = diag.Problem{File: dir, Cause: errTooMany.Cause, Cure: "record a shorter run"}
	}
	if err != nil {
		return nil, nil, err
	}
	return o.observations(), append(result.Warnings, result.MissingRanks(dir)...), nil
}

func (o *observer) AddCall(_ string, c *calllog.Call) {
	if c.Origin != o.origin {
		o.origin = c.Origin
		o.digests[recording.CommName(c.Comm)] = c.Digest
	}
	if len(o.choices) == MaxSamples {
		o.overflow = true
		return
	}
	key := sizeKey{NewShape(c.Collective, c.Nodes, c.Ranks), c.Bytes, c.Digest}
	choice := Observation{Offered: c.Offered, Own: c.Own, Rule: c.Rule, Applied: c.Applied}
	if c.Rule == 0 { // what a baseline tuner chose is the default
		choice.Own = c.Outcome().Pair
		choice.Applied = nccl.DefaultSetting
	}
	o.choose(key, choice)
}

func (o *observer) choose(key sizeKey, choice Observation) {
	known := o.choices[key]
	if known == nil {
		known = new(choice)
		known.Asked = true
		known.Offered = slices.Clone(choice.Offered)
		o.choices[key] = known
	}
	known.Mixed = known.Mixed || choice.Mixed || known.Applied != choice.Applied
	known.Offered = slices.DeleteFunc(known.Offered, func(p nccl.Pair) bool {
		return !slices.Contains(choice.Offered, p)
	})
}

func (o *observer) AddOperation(op *recording.Operation) {
	if !op.Collective.Tunable() && !o.everything || op.Bytes == 0 {
		return
	}
	if len(o.calls) == MaxSamples {
		o.overflow = true
		return
	}
	digest := cmp.Or(o.digests[op.Peer.Comm], o.digests[recording.CommName(0)])
	shape := NewShape(op.Collective, op.Peer.Nodes, op.Peer.Ranks)
	call := timedCall{sizeKey{shape, op.Bytes, digest}, op.Peer.Comm, op.Sequence, op.Setting, op.Micros, op.Untimed}
	if o.everything {
		o.calls = append(o.calls, call)
		return
	}
	if group := op.Group; group != nil && !group.Mixed && o.mayAskAbout(sizeKey{shape, group.Bytes, digest}) {
		if op.Sequence != group.FirstSequence {
			return
		}
		call.bytes = group.Bytes
		call.micros = roundTo(12, op.Micros*float64(group.Bytes)/float64(op.Bytes))
		call.ran.Channels = 0 // its operations shared them out
	} else if group != nil && call.micros > 0 {
		call.micros = 0 // a share of the group's time, which says little of its own setting
		call.untimed = "it runs in a group with other calls, and their times overlap"
	}
	o.calls = append(o.calls, call)
}

// mayAskAbout holds for any size in a run with no tuner, so that its groups can
// be compared with those of a run with one.
func (o *observer) mayAskAbout(key sizeKey) bool { return len(o.choices) == 0 || o.choices[key] != nil }

// classes returns what maps a size to the one that stands for it.
func (o *observer) classes() func(sizeKey) sizeKey {
	sizes := map[Shape]map[uint64]bool{}
	for _, call := range o.calls {
		if sizes[call.Shape] == nil {
			sizes[call.Shape] = map[uint64]bool{}
		}
		sizes[call.Shape][call.bytes] = true
	}
	return func(key sizeKey) sizeKey {
		if len(sizes[key.Shape]) > mostExactSizes && key.bytes > 0 {
			halfOctaves := math.Round(2 * math.Log2(float64(key.bytes)))
			key.bytes = uint64(math.Round(math.Exp2(halfOctaves / 2)))
		}
		return key
	}
}

func (o *observer) observations() (all []Observation) {
	class := o.classes()
	exact := o.choices
	o.choices = map[sizeKey]*Observation{}
	for _, key := range slices.SortedFunc(maps.Keys(exact), sizeKey.compare) {
		o.choose(class(key), *exact[key])
	}
	slices.SortFunc(o.calls, func(a, b timedCall) int {
		return cmp.Or(cmp.Compare(a.sequence, b.sequence), cmp.Compare(a.comm, b.comm))
	})
	timed := map[sizeKey][]*timedCall{}
	for i := range o.calls {
		key := class(o.calls[i].sizeKey)
		timed[key] = append(timed[key], &o.calls[i])
		if o.choices[key] == nil {
			o.choices[key] = &Observation{Own: nccl.DefaultPair, Applied: nccl.DefaultSetting}
		}
	}
	for _, key := range slices.SortedFunc(maps.Keys(o.choices), sizeKey.compare) {
		seen := *o.choices[key]
		seen.Shape = key.Shape
		seen.Bytes = key.bytes
		seen.Digest = key.digest
		seen.Calls = len(timed[key])
		if recording.IsTransfer(key.Collective) { // each rank has its own rows
			seen.Calls = max(seen.Calls/max(key.Ranks, 1), 1)
		}
		call := medianCall(timed[key])
		seen.Ran = call.ran
		seen.Micros = call.micros
		seen.Untimed = call.untimed
		all = append(all, seen)
	}
	return all
}

// medianCall drops the first fifth of the calls, and at least one, as warm-up.
// If none of the rest has a time, it is the last call, with no time.
func medianCall(calls []*timedCall) timedCall {
	if len(calls) == 0 {
		return timedCall{ran: nccl.DefaultSetting}
	}
	last := calls[len(calls)-1]
	calls = slices.DeleteFunc(calls[max(len(calls)/5, 1):], func(c *timedCall) bool { return c.micros == 0 })
	if len(calls) == 0 {
		return timedCall{ran: last.ran, untimed: last.untimed}
	}
	slices.SortStableFunc(calls, func(a, b *timedCall) int { return cmp.Compare(a.micros, b.micros) })
	return *calls[len(calls)/2]
}

// readRecording makes one sample of each size: a job's calls are no more
// independent than a benchmark's iterations.
func (set *Set) readRecording(dir string, found calllog.Files) error {
	set.Files = slices.Concat(set.Files, found.Calls, found.Timings, found.Communication)
	all, warnings, err := new(observer).observe(dir, found)
	if err != nil {
		return err
	}
	set.Warnings = append(set.Warnings, warnings...)
	tuned := map[string]bool{}
	variables := map[string]string{}
	for _, o := range all {
		if _, isRead := variables[o.Digest]; !isRead {
			variables[o.Digest] = recordedVariables(dir, o.Digest)
		}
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
			s := Sample{
				Shape: o.Shape, Bytes: o.Bytes, Setting: o.Applied, Ran: o.Ran,
				Run: dir + "#" + o.Digest, Placement: InJob, Wrong: Unchecked, Variables: variables[o.Digest],
			}
			s.SetTime(o.Micros)
			s.Simulated = simulated
			samples = append(samples, s)
		}
	}
	if unclear > 0 {
		set.warn(dir, 0, "skipped "+diag.Count(unclear, "size")+
			" that ran only once, with no time, in a group with others, or under more than one rule", "")
	}
	if len(samples) == 0 {
		return diag.Problem{
			File: dir, Cause: "the recording has no timings to go by",
			Cure: "record with `nccltune run --record` on NCCL 2.27 or later",
		}
	}
	return set.add(dir, samples)
}
