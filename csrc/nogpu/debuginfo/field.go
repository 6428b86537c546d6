package debuginfo

import (
	"debug/dwarf"
	"encoding/binary"
	"strings"
)

// A Field is a place in a little-endian struct. The zero Field is one that does not exist.
type Field struct {
	Offset uint64 // in bytes
	Size   uint64 // in bytes; of one element, for an array
	shift  uint64 // of a bit field, within its first byte
	bits   uint64
}

// Exists reports whether the field was found.
func (f Field) Exists() bool { return f.Size > 0 }

// In reads the field from the bytes of its struct. A field that does not exist reads as 0.
func (f Field) In(record []byte) uint64 {
	var word [8]byte
	copy(word[:], record[f.Offset:f.Offset+f.Size])
	value := binary.LittleEndian.Uint64(word[:])
	if f.bits == 0 {
		return value
	}
	return value >> f.shift & (1<<f.bits - 1)
}

// FindField follows a path such as "cbd.countLo" through a struct and its anonymous members.
// Of an array it takes the first element.
func FindField(t dwarf.Type, path string) Field {
	record, isStruct := t.(*dwarf.StructType)
	if !isStruct {
		return Field{}
	}
	name, rest, nested := strings.Cut(path, ".")
	for _, member := range record.Field {
		var inner Field
		switch {
		case member.Name == "":
			inner = FindField(element(member.Type), path)
		case member.Name == name && nested:
			inner = FindField(element(member.Type), rest)
		case member.Name == name:
			return place(member)
		}
		if inner.Exists() {
			inner.Offset += uint64(member.ByteOffset)
			return inner
		}
	}
	return Field{}
}

func element(t dwarf.Type) dwarf.Type {
	if array, isArray := Bare(t).(*dwarf.ArrayType); isArray {
		return Bare(array.Type)
	}
	return Bare(t)
}

func place(member *dwarf.StructField) Field {
	if member.BitSize == 0 {
		return Field{Offset: uint64(member.ByteOffset), Size: uint64(element(member.Type).Size())}
	}
	first := member.DataBitOffset
	if member.ByteSize != 0 { // DWARF 4 counts from the top of the word
		first = 8*(member.ByteOffset+member.ByteSize) - member.BitOffset - member.BitSize
	}
	shift := uint64(first % 8)
	bits := uint64(member.BitSize)
	return Field{Offset: uint64(first / 8), Size: (shift + bits + 7) / 8, shift: shift, bits: bits}
}
