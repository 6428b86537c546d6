package kernel

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
)

const (
	typeInt8, typeUint8, typeUint32        Datatype = 0, 1, 3
	typeFloat16, typeFloat32, typeBfloat16 Datatype = 6, 7, 9
)

func TestReduce(t *testing.T) {
	one, half := uint64(math.Float32bits(1)), uint64(math.Float32bits(0.5))
	for name, c := range map[string]struct {
		operator            Operator
		datatype            Datatype
		a, b, operand, want uint64
	}{
		"a sum wraps":              {Sum, typeUint8, 200, 100, 0, 44},
		"a product":                {Product, typeUint32, 6, 7, 0, 42},
		"the unsigned minimum":     {Extreme, typeUint8, 0xff, 1, 0, 1},
		"the signed minimum":       {Extreme, typeUint8, 0xff, 1, 0x80, 0xff},
		"the signed maximum":       {Extreme, typeUint8, 0xff, 1, 0x7f, 1},
		"an unsigned average":      {DividedSum, typeUint8, 0xfa, 2, 2 << 1, 0x7e},
		"a signed average":         {DividedSum, typeUint8, 0xfa, 2, 2<<1 | 1, 0xfe},
		"the same in NCCL 2.22":    {DividedSum, typeInt8, 0xfa, 2, 2, 0xfe},
		"the maximum of floats":    {Extreme, typeFloat32, half, one, 0xffffffff, one},
		"an average of floats":     {ScaledSum, typeFloat32, one, one, half, one},
		"1.5 - 4 in float16":       {Sum, typeFloat16, 0x3e00, 0xc400, 0, 0xc100},
		"256 + 1 ties to even":     {Sum, typeBfloat16, 0x4380, 0x3f80, 0, 0x4380},
		"subnormals carry upwards": {Sum, typeFloat16, 0x0200, 0x0200, 0, 0x0400},
	} {
		f := &formats[c.datatype]
		inputs := [][]byte{make([]byte, f.bytes), make([]byte, f.bytes)}
		f.store(inputs[0], c.a)
		f.store(inputs[1], c.b)
		result := Reduce(Function{Operator: c.operator, Datatype: c.datatype}, inputs, []uint64{c.operand, c.operand})
		assert.Equal(t, c.want, f.load(result), name)
	}
}

func TestSmallFloatsSurviveARoundTrip(t *testing.T) {
	for _, f := range formats {
		if f.exponentBits == 0 || f.bytes > 2 {
			continue
		}
		for word := range uint64(1) << (8 * f.bytes) {
			if got := f.fromFloat(f.toFloat(word)); got != word {
				t.Fatalf("%s: %#x became %#x", f.name, word, got)
			}
		}
	}
}
