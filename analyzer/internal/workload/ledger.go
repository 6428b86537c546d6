package workload

import (
	"cmp"
	"maps"
	"math"
	"math/bits"
	"slices"

	"github.com/nccltune/nccltune/internal/nccl"
)

const (
	// maxExactSizes bounds the memory of a job whose sizes never repeat. Sizes
	// first seen after so many are rounded to roundedBits, by 1.6% at most.
	maxExactSizes = 1 << 14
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
	byKey map[Key]*account
	sizes int
	hints [1 << 14]uint64
}

// An account is the evidence of one Key.
type account struct {
	key     Key
	entries map[uint64]*entry
	rounded bool
	steps   *[(64 - roundedBits + 2) << roundedBits]*entry // the entries of rounded sizes
	// perRow is the calls that one row of a view stands for, if not one.
	perRow  [numViews]float64
	offered pairSet
	members []*member // of the tuner's recordings
}

// An entry is the evidence of one size.
type entry struct {
	bytes     uint64
	rounded   bool
	rows      [numViews]uint64
	measured  mean
	predicted mean
	decisions []decision
	last      *decision // the one that was last added to
	ran       []execution
}

type mean struct {
	sum float64
	n   uint64
}

func (m *mean) add(sum float64, n uint64) {
	if sum > 0 {
		m.sum, m.n = m.sum+sum, m.n+n
	}
}

func (m mean) value() float64 { return m.sum / float64(max(m.n, 1)) }

type execution struct {
	setting  nccl.Setting
	rows     uint64
	measured mean
}

func (l *ledger) account(key Key) *account {
	a := l.byKey[key]
	if a == nil {
		if l.byKey == nil {
			l.byKey = map[Key]*account{}
		}
		a = &account{key: key, entries: map[uint64]*entry{}}
		l.byKey[key] = a
	}
	return a
}

// accounts are in a fixed order, so that results do not depend on a map's.
func (l *ledger) accounts() []*account {
	return slices.SortedFunc(maps.Values(l.byKey), func(a, b *account) int { return a.key.compare(b.key) })
}

func (a *account) sorted() []*entry {
	return slices.SortedFunc(maps.Values(a.entries), func(e, f *entry) int { return cmp.Compare(e.bytes, f.bytes) })
}

func (l *ledger) entry(a *account, bytes uint64) *entry {
	full := l.sizes >= maxExactSizes
	if word, bit := l.hint(bytes); !full || *word&bit != 0 {
		if e := a.entries[bytes]; e != nil {
			return e
		}
	}
	if !full {
		return l.open(a, bytes)
	}
	shift := max(bits.Len64(bytes)-roundedBits, 0)
	top := bytes >> shift
	if shift > 0 && bytes < 1<<63 {
		top += bytes >> (shift - 1) & 1
	}
	if a.steps == nil {
		a.steps = new([(64 - roundedBits + 2) << roundedBits]*entry)
	}
	step := &a.steps[uint64(shift)<<roundedBits+top]
	if *step == nil {
		if *step = a.entries[top<<shift]; *step == nil {
			*step = l.open(a, top<<shift)
		}
	}
	if !(*step).rounded && top<<shift != bytes {
		(*step).rounded, a.rounded = true, true
	}
	return *step
}

// hint is a bit that is set if any account has the size. It spares a job whose
// sizes never repeat a search of the exact ones for every row.
func (l *ledger) hint(bytes uint64) (word *uint64, bit uint64) {
	hash := bytes * 0x9e3779b97f4a7c15 >> 32
	return &l.hints[hash>>18%uint64(len(l.hints))], 1 << (hash >> 12 % 64)
}

func (l *ledger) open(a *account, bytes uint64) *entry {
	e := &entry{bytes: bytes}
	word, bit := l.hint(bytes)
	a.entries[bytes], *word = e, *word|bit
	l.sizes++
	return e
}

// run notes how n calls ran, and their time in all if it is known.
func (e *entry) run(setting nccl.Setting, n uint64, micros float64) {
	e.measured.add(micros, n)
	if setting == nccl.DefaultSetting {
		return
	}
	i := slices.IndexFunc(e.ran, func(x execution) bool { return x.setting == setting })
	if i < 0 {
		i, e.ran = len(e.ran), append(e.ran, execution{setting: setting})
	}
	e.ran[i].rows += n
	e.ran[i].measured.add(micros, n)
}

// An observation is calls of one size that have been matched across ranks
// already. It is the way in for a new kind of input.
type observation struct {
	Key
	Bytes   uint64 // as a tuner counts them
	Calls   uint64
	Micros  float64      // measured, of all the calls; or 0
	Setting nccl.Setting // that ran; or nccl.DefaultSetting
}

func (l *ledger) observe(o observation) {
	l.entry(l.account(o.Key), o.Bytes).complete(o.Setting, o.Calls, o.Micros)
}

func (e *entry) complete(setting nccl.Setting, calls uint64, micros float64) {
	e.rows[completed] += calls
	e.run(setting, calls, micros)
}

// scale turns rows into calls. A size that any rank saw has at least one.
func (a *account) scale(v view, rows uint64) uint64 {
	return uint64(max(math.Round(float64(rows)*cmp.Or(a.perRow[v], 1)), min(float64(rows), 1)))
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

func bit(p nccl.Pair) pairSet { return 1 << (int(p.Algorithm)*nccl.NumProtocols + int(p.Protocol)) }

func (s pairSet) pairs() (all []nccl.Pair) {
	for ; s != 0; s &= s - 1 {
		cell := bits.TrailingZeros32(uint32(s))
		all = append(all, nccl.Pair{Algorithm: nccl.Algorithm(cell / nccl.NumProtocols), Protocol: nccl.Protocol(cell % nccl.NumProtocols)})
	}
	return all
}
