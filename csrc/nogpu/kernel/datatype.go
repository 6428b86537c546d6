package kernel

import (
	"encoding/binary"
	"math"
)

// A Datatype is NCCL's ncclDataType_t.
type Datatype int

// A format describes a datatype. An integer has no exponent.
type format struct {
	name                       string
	bytes                      uint64
	signed                     bool
	exponentBits, fractionBits int
}

var formats = []format{
	{"int8", 1, true, 0, 0}, {"uint8", 1, false, 0, 0},
	{"int32", 4, true, 0, 0}, {"uint32", 4, false, 0, 0},
	{"int64", 8, true, 0, 0}, {"uint64", 8, false, 0, 0},
	{"float16", 2, true, 5, 10}, {"float32", 4, true, 8, 23}, {"float64", 8, true, 11, 52},
	{"bfloat16", 2, true, 8, 7}, {"fp8e4m3", 1, true, 4, 3}, {"fp8e5m2", 1, true, 5, 2},
}

func (d Datatype) String() string { return formats[d].name }

// Bytes is the size of an element.
func (d Datatype) Bytes() uint64 { return formats[d].bytes }

func (f *format) load(data []byte) uint64 {
	switch f.bytes {
	case 1:
		return uint64(data[0])
	case 2:
		return uint64(binary.LittleEndian.Uint16(data))
	case 4:
		return uint64(binary.LittleEndian.Uint32(data))
	default:
		return binary.LittleEndian.Uint64(data)
	}
}

func (f *format) store(data []byte, word uint64) {
	for i := range f.bytes {
		data[i] = byte(word >> (8 * i))
	}
}

// toFloat treats the top exponent of the small formats as a number, not as infinity.
func (f *format) toFloat(word uint64) float64 {
	switch f.bytes {
	case 4:
		return float64(math.Float32frombits(uint32(word)))
	case 8:
		return math.Float64frombits(word)
	}
	exponent := int(word>>f.fractionBits) & (1<<f.exponentBits - 1)
	significand := word & (1<<f.fractionBits - 1)
	if exponent > 0 {
		significand |= 1 << f.fractionBits
	}
	value := math.Ldexp(float64(significand), max(exponent, 1)-f.bias()-f.fractionBits)
	if word>>(f.exponentBits+f.fractionBits)&1 != 0 {
		return -value
	}
	return value
}

// fromFloat rounds to the nearest value, and saturates in the small formats.
func (f *format) fromFloat(value float64) uint64 {
	switch f.bytes {
	case 4:
		return uint64(math.Float32bits(float32(value)))
	case 8:
		return math.Float64bits(value)
	}
	signBit := uint64(1) << (f.exponentBits + f.fractionBits)
	exponent := max(math.Ilogb(value)+f.bias(), 1)
	significand := math.RoundToEven(math.Ldexp(math.Abs(value), f.bias()+f.fractionBits-exponent))
	// The significand's leading bit carries into the exponent.
	word := min(uint64(exponent-1)<<f.fractionBits+uint64(significand), signBit-1)
	if math.Signbit(value) {
		return word | signBit
	}
	return word
}

func (f *format) bias() int { return 1<<(f.exponentBits-1) - 1 }
