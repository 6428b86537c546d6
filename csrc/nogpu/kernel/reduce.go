package kernel

import (
	"encoding/binary"
	"math"
)

// An Operator is NCCL's ncclDevRedOp_t.
type Operator int

// An average is a ScaledSum of floats, or a DividedSum of integers.
const (
	Sum Operator = iota
	Product
	Extreme // the minimum or the maximum, by the operand
	ScaledSum
	DividedSum
	numOperators
)

func (o Operator) String() string {
	return [...]string{"sum", "product", "minimum or maximum", "scaled sum", "average"}[o]
}

// Reduce combines the ranks' inputs, given each rank's operand, into the first input.
// Floats are combined in double precision and rounded once, so their last bits are not a GPU's.
func Reduce(function Function, inputs [][]byte, operands []uint64) []byte {
	f := &formats[function.Datatype]
	if f.name == "float32" && function.Operator == Sum {
		return sumFloats(inputs)
	}
	combine := f.combineIntegers
	if f.exponentBits > 0 {
		combine = f.combineFloats
	}
	elements := make([]uint64, len(inputs))
	result := inputs[0]
	for offset := uint64(0); offset < uint64(len(result)); offset += f.bytes {
		for rank, input := range inputs {
			elements[rank] = f.load(input[offset:])
		}
		f.store(result[offset:], combine(function.Operator, elements, operands))
	}
	return result
}

// sumFloats is the usual case, many times as fast.
func sumFloats(inputs [][]byte) []byte {
	result := inputs[0]
	for offset := 0; offset < len(result); offset += 4 {
		sum := 0.0
		for _, input := range inputs {
			sum += float64(math.Float32frombits(binary.LittleEndian.Uint32(input[offset:])))
		}
		binary.LittleEndian.PutUint32(result[offset:], math.Float32bits(float32(sum)))
	}
	return result
}

func (f *format) combineFloats(operator Operator, elements, operands []uint64) uint64 {
	var result float64
	for rank, element := range elements {
		value := f.toFloat(element)
		if operator == ScaledSum {
			value *= f.toFloat(operands[rank])
		}
		switch {
		case rank == 0:
			result = value
		case operator == Product:
			result *= value
		case operator == Extreme && operands[rank]&1 != 0:
			result = max(result, value)
		case operator == Extreme:
			result = min(result, value)
		default:
			result += value
		}
	}
	return f.fromFloat(result)
}

func (f *format) combineIntegers(operator Operator, elements, operands []uint64) uint64 {
	unused := 64 - 8*f.bytes
	var result uint64
	for rank, value := range elements {
		operand := operands[rank]
		if operator == ScaledSum {
			value *= operand
		}
		switch {
		case rank == 0:
			result = value
		case operator == Product:
			result *= value
		case operator != Extreme:
			result += value
		case (value^operand)<<unused < (result^operand)<<unused: // the operand flips the bits that set the order
			result = value
		}
	}
	if operator != DividedSum {
		return result
	}
	// Where signed integers share the unsigned function, the operand is twice the ranks, plus one.
	ranks := uint64(len(elements))
	if f.signed || operands[0] == 2*ranks+1 {
		return uint64(int64(result<<unused) >> unused / int64(ranks))
	}
	return result << unused >> unused / ranks
}
