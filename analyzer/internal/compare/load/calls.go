package load

import (
	"math/rand/v2"

	"github.com/nccltune/nccltune/analyzer/internal/compare"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/internal/nccl"
)

// A callKey is what the calls of one Timing have in common.
type callKey struct {
	compare.Series
	bytes uint64
	ran   nccl.Setting
}

// callTimes keeps the times of one run's calls, in memory that does not grow with their number.
// Its zero value is empty.
type callTimes struct {
	keys   []callKey // in order of first call
	byKey  map[callKey]*reservoir
	random rand.PCG // never seeded, so that the result repeats
}

// A reservoir is a uniform sample of some values. Every n-th would be the same call of each step.
type reservoir struct {
	values []float64
	seen   int
}

// mostKeptCalls is enough to know a median to 3% of the calls' own deviation.
const mostKeptCalls = 2048

func (c *callTimes) add(key callKey, micros float64) {
	if !isTime(micros) {
		return
	}
	if c.byKey == nil {
		c.byKey = map[callKey]*reservoir{}
	}
	r := c.byKey[key]
	if r == nil {
		r = &reservoir{}
		c.byKey[key] = r
		c.keys = append(c.keys, key)
	}
	r.seen++
	if len(r.values) < mostKeptCalls {
		r.values = append(r.values, micros)
	} else if i := c.random.Uint64() % uint64(r.seen); i < mostKeptCalls {
		r.values[i] = micros
	}
}

func (c *callTimes) timings(run int) (all []compare.Timing) {
	for _, key := range c.keys {
		all = append(all, compare.Timing{
			Series: key.Series, Bytes: key.bytes, Run: run, Placement: measure.InJob,
			Micros: c.byKey[key].values, Ran: key.ran,
		})
	}
	return all
}
