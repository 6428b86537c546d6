package kineto

import "strings"

var elementSizes = map[string]int64{
	"Bool": 1, "Byte": 1, "Char": 1, "QInt8": 1, "QUInt8": 1, "QUInt4x2": 1, "QUInt2x4": 1,
	"Bits8": 1, "Bits1x8": 1, "Bits2x4": 1, "Bits4x2": 1, "Float4_e2m1fn_x2": 1,
	"Short": 2, "UInt16": 2, "Half": 2, "BFloat16": 2, "Bits16": 2,
	"Int": 4, "UInt32": 4, "Float": 4, "ComplexHalf": 4, "QInt32": 4,
	"Long": 8, "UInt64": 8, "Double": 8, "ComplexFloat": 8,
	"ComplexDouble": 16,
}

// Bytes is the size of that many elements of c's type, or Unknown.
func (c *Call) Bytes(elements int64) int64 {
	size := elementSizes[c.DType]
	if size == 0 && strings.HasPrefix(c.DType, "Float8") {
		size = 1
	}
	if size == 0 || elements < 0 {
		return Unknown
	}
	return elements * size
}

// cppTypes are spelt as GCC, Clang or a demangler does.
var cppTypes = map[string]string{
	"bool": "Bool", "unsigned char": "Byte", "signed char": "Char", "char": "Char",
	"short": "Short", "short int": "Short", "unsigned short": "UInt16", "short unsigned int": "UInt16",
	"int": "Int", "unsigned int": "UInt32", "float": "Float", "double": "Double",
	"long": "Long", "long int": "Long", "long long": "Long", "__int64": "Long",
	"unsigned long": "UInt64", "long unsigned int": "UInt64",
	"c10::complex<c10::Half>": "ComplexHalf", "c10::complex<float>": "ComplexFloat",
	"c10::complex<double>": "ComplexDouble",
}

// scalarType turns an operator's "Input type" into the name that PyTorch's
// collectives record. It is empty for an input that is no tensor.
func scalarType(cpp string) string {
	if name, ok := cppTypes[cpp]; ok {
		return name
	}
	if name, ok := strings.CutPrefix(cpp, "c10::"); ok {
		return name
	}
	return ""
}
