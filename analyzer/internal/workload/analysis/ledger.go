package analysis

import (
	"cmp"
	"maps"
	"math"
	"math/bits"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/input/recording"
	"github.com/nccltune/nccltune/analyzer/internal/workload"
	"github.com/nccltune/nccltune/internal/nccl"
)

const (
	// MaxExactSizes bounds the memory of a job whose sizes never repeat. Sizes
	// first seen after so many are rounded to roundedBits, by 1.6% at most.
	MaxExactSizes = 1 << 14
	roundedBits   = 6
)

// A view is a kind of evidence of a call. Several may show the same call.
type view int

const (
	asked     view = iota // of the tuner, on each rank
	logged                // in a COLL line, on each rank
	unjoined              // timed, on each rank, but not matched across ranks
	listed                // in a communication CSV, on each rank
	selected              // in a TUNING line, once
	completed             // timed, once
	numViews
)

// A ledger adds up evidence while inputs are read.
type ledger struct {
	byKey  map[workload.Key]*account
	last   *account
	sizes  int
	filter bloomFilter
}

// An account is the evidence of one Key.
type account struct {
	key     workload.Key
	entries map[uint64]*entry
	rounded bool
	steps   []*entry // the entries of rounded sizes
	// perRow is the calls that one row of a view stands for, if not one.
	perRow    [numViews]float64
	offered   pairSet
	datatypes []datatypeUse
	members   []*member // of the tuner's recordings
	// transferPeers are the ranks that were timed in sends or receives.
	transferPeers map[*recording.Peer]bool
	hosts         int // as logs show
}

// An entry is the evidence of one size.
type entry struct {
	bytes     uint64
	rounded   bool
	grouped   bool // some call of it was launched with others
	rows      [numViews]uint64
	repeats   uint64 // asked rows that are like the one before
	measured  mean
	predicted mean
	decisions []*decision
	ran       []execution
}

type mean struct {
	sum float64
	n   uint64
}

func (m *mean) add(sum float64, n uint64) {
	if sum > 0 {
		m.sum += sum
		m.n += n
	}
}

func (m mean) value() float64 { return m.sum / float64(max(m.n, 1)) }

type execution struct {
	setting  nccl.Setting
	rows     uint64
	measured mean
}

func (l *ledger) account(key workload.Key) *account {
	if l.last != nil && l.last.key == key {
		return l.last
	}
	a := l.byKey[key]
	if a == nil {
		if l.byKey == nil {
			l.byKey = map[workload.Key]*account{}
		}
		a = &account{key: key, entries: map[uint64]*entry{}}
		l.byKey[key] = a
	}
	l.last = a
	return a
}

// accounts are in a fixed order, so that results do not depend on a map's.
func (l *ledger) accounts() []*account {
	return slices.SortedFunc(maps.Values(l.byKey), func(a, b *account) int {
		return cmp.Or(cmp.Compare(a.key.Ranks, b.key.Ranks), cmp.Compare(a.key.Nodes, b.key.Nodes),
			cmp.Compare(a.key.Collective, b.key.Collective), cmp.Compare(a.key.Bypass, b.key.Bypass))
	})
}

func (a *account) sorted() []*entry {
	return slices.SortedFunc(maps.Values(a.entries), func(e, f *entry) int { return cmp.Compare(e.bytes, f.bytes) })
}

func (l *ledger) entry(a *account, bytes uint64) *entry {
	if l.sizes < MaxExactSizes || l.filter.mayHold(bytes) && a.entries[bytes] != nil {
		return l.exactEntry(a, bytes)
	}
	shift := max(bits.Len64(bytes)-roundedBits, 0)
	top := bytes >> shift
	if shift > 0 && bytes < 1<<63 {
		top += bytes >> (shift - 1) & 1
	}
	if a.steps == nil {
		a.steps = make([]*entry, (64-roundedBits+2)<<roundedBits)
	}
	step := uint64(shift)<<roundedBits + top
	if a.steps[step] == nil {
		a.steps[step] = l.exactEntry(a, top<<shift)
	}
	e := a.steps[step]
	if e.bytes != bytes {
		e.rounded = true
		a.rounded = true
	}
	return e
}

func (l *ledger) exactEntry(a *account, bytes uint64) *entry {
	e := a.entries[bytes]
	if e == nil {
		e = &entry{bytes: bytes}
		a.entries[bytes] = e
		l.filter.add(bytes)
		l.sizes++
	}
	return e
}

// A bloomFilter of the sizes saves a job whose sizes never repeat a search for
// each row. Without it, such a job's timings are read more slowly than by awk.
type bloomFilter [1 << 14]uint64

func (f *bloomFilter) place(bytes uint64) (word *uint64, bit uint64) {
	hash := bytes * 0x9e3779b97f4a7c15 >> 44
	return &f[hash/64], 1 << (hash % 64)
}

func (f *bloomFilter) add(bytes uint64) {
	word, bit := f.place(bytes)
	*word |= bit
}

func (f *bloomFilter) mayHold(bytes uint64) bool {
	word, bit := f.place(bytes)
	return *word&bit != 0
}

// run notes how n calls ran, and their time in all if it is known.
func (e *entry) run(setting nccl.Setting, n uint64, micros float64) {
	e.measured.add(micros, n)
	if setting == nccl.DefaultSetting {
		return
	}
	i := slices.IndexFunc(e.ran, func(x execution) bool { return x.setting == setting })
	if i < 0 {
		i = len(e.ran)
		e.ran = append(e.ran, execution{setting: setting})
	}
	e.ran[i].rows += n
	e.ran[i].measured.add(micros, n)
}

// complete books a call that has been matched across ranks already, with its
// time if that is known. It is the way in for a new kind of input.
func (e *entry) complete(setting nccl.Setting, micros float64) {
	e.rows[completed]++
	e.run(setting, 1, micros)
}

// scale turns rows into calls.
func (a *account) scale(v view, rows uint64) uint64 { return scaleRows(rows, cmp.Or(a.perRow[v], 1)) }

// scaleRows leaves at least one of any rows.
func scaleRows(rows uint64, factor float64) uint64 {
	return max(uint64(math.Round(float64(rows)*factor)), min(rows, 1))
}

func (a *account) calls(e *entry) (calls uint64) {
	for v := range numViews {
		if v != selected || e.rows[logged] == 0 { // a patched NCCL prints selections on every rank
			calls = max(calls, a.scale(v, e.rows[v]))
		}
	}
	return calls
}

// pairSet has a bit for each cell of the cost table.
type pairSet uint32

func (s *pairSet) add(pairs []nccl.Pair) {
	for _, p := range pairs {
		*s |= 1 << (int(p.Algorithm)*nccl.NumProtocols + int(p.Protocol))
	}
}

func (s pairSet) pairs() (all []nccl.Pair) {
	for ; s != 0; s &= s - 1 {
		cell := bits.TrailingZeros32(uint32(s))
		all = append(all, nccl.Pair{
			Algorithm: nccl.Algorithm(cell / nccl.NumProtocols), Protocol: nccl.Protocol(cell % nccl.NumProtocols),
		})
	}
	return all
}
