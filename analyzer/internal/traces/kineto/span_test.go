package kineto

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestUnionsAgreeWithCountingEachInstant(t *testing.T) {
	const length = 60
	random := rand.New(rand.NewPCG(1, 1))
	randomSpan := func() Span {
		start := random.Int64N(length - 10)
		return Span{start, start + random.Int64N(10)}
	}
	randomUnion := func() (u Union, covers [length]bool) {
		var spans []Span
		for range random.IntN(12) {
			s := randomSpan()
			spans = append(spans, s)
			for at := s.Start; at < s.End; at++ {
				covers[at] = true
			}
		}
		return UnionOf(spans), covers
	}
	for range 500 {
		a, inA := randomUnion()
		b, inB := randomUnion()
		c, inC := randomUnion()
		bounds := randomSpan().Including(randomSpan())
		var want int64
		for at := bounds.Start; at < bounds.End; at++ {
			if inA[at] && !inB[at] && !inC[at] {
				want++
			}
		}
		require.Equal(t, want, a.Without(b, c).Inside(bounds))
	}
}
